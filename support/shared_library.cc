#include "support/shared_library.h"

#include <dlfcn.h>
#include <elf.h>

#include "support/error.h"

namespace pirogue {

SharedLibrary::SharedLibrary(const Path& path) : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (!handle_) fail("{}", dlerror());
}

void* SharedLibrary::find_symbol(const char* name) const { return dlsym(handle_, name); }

void check_shared_library(std::string_view bytes) {
  if (!bytes.starts_with(ELFMAG)) fail("this is not a shared library");
  // The section headers come last.
  const auto header = ByteReader(bytes).take<Elf64_Ehdr>();
  ByteReader(bytes).take(header.e_shoff + size_t{header.e_shnum} * header.e_shentsize);
}

Path library_at(const void* address) {
  Dl_info library{};
  dladdr(address, &library);
  return library.dli_fname;
}

}  // namespace pirogue
