#include "support/build_id.h"

#include <dlfcn.h>
#include <link.h>

#include <span>

#include "support/error.h"

namespace pirogue {

// From memory, since an upgrade may have replaced the file. AddressSanitizer pads the plug-in note, which lies among
// these, with bytes that it forbids.
[[gnu::no_sanitize_address]] std::string build_id_at(const void* address) {
  Dl_info library{};
  dladdr(address, &library);
  const auto* base = static_cast<const uint8_t*>(library.dli_fbase);
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(base);
  for (const Elf64_Phdr& segment :
       std::span(reinterpret_cast<const Elf64_Phdr*>(base + header.e_phoff), header.e_phnum)) {
    const auto padded = [](size_t bytes) { return (bytes + 3) / 4 * 4; };
    for (size_t at = segment.p_vaddr; segment.p_type == PT_NOTE && at < segment.p_vaddr + segment.p_memsz;) {
      const auto& note = *reinterpret_cast<const Elf64_Nhdr*>(base + at);
      at += sizeof note + padded(note.n_namesz);
      if (note.n_type == NT_GNU_BUILD_ID) {
        std::string id;
        for (const int byte : std::span(base + at, note.n_descsz)) id += fmt::format("{:02x}", byte);
        return id;
      }
      at += padded(note.n_descsz);
    }
  }
  fail("{} was linked without --build-id", library.dli_fname);
}

}  // namespace pirogue
