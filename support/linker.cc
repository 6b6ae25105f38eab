// A static linker for just what LLVM emits for a kernel: position-independent code, constants, and calls of libraries.

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "support/error.h"
#include "support/files.h"
#include "support/machine_code.h"

namespace pirogue {
namespace {

using namespace std::string_view_literals;

/// Each jumps to the address in the eight bytes after it: `jmp *2(%rip)`, and `ldr x16, .+8; br x16`.
constexpr auto kX86Stub = "\xFF\x25\x02\x00\x00\x00\xCC\xCC"sv, kAarch64Stub = "\x50\x00\x00\x58\x00\x02\x1F\xD6"sv;
constexpr uint64_t kStubBytes = 8, kFunctionAlignment = 64;
/// The reach of AArch64's `bl`.
constexpr uint64_t kMaxImageBytes = uint64_t{128} << 20;

class ObjectFile {
 public:
  explicit ObjectFile(std::string_view bytes) : bytes_(bytes) {
    const auto header = ByteReader(bytes).take<Elf64_Ehdr>();
    sections = table<Elf64_Shdr>(bytes.substr(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)));
    const Elf64_Shdr& symbol_table = *std::ranges::find(sections, SHT_SYMTAB, &Elf64_Shdr::sh_type);
    symbols = table<Elf64_Sym>(contents(symbol_table));
    names_ = contents(sections[symbol_table.sh_link]);
  }

  template <class Entry>
  static std::vector<Entry> table(std::string_view bytes) {
    std::vector<Entry> entries;
    for (ByteReader reader(bytes); reader.left() > 0;) entries.push_back(reader.take<Entry>());
    return entries;
  }

  std::string_view contents(const Elf64_Shdr& section) const {
    return bytes_.substr(section.sh_offset, section.sh_size);
  }
  std::string name(const Elf64_Sym& symbol) const { return &names_[symbol.st_name]; }

  std::vector<Elf64_Shdr> sections;
  std::vector<Elf64_Sym> symbols;

 private:
  std::string_view bytes_, names_;
};

class Linker {
 public:
  explicit Linker(Architecture architecture) : is_x86_(architecture == Architecture::X86_64) {}

  void add(const std::string& key, const ObjectFile& object) {
    std::map<size_t, uint64_t> starts;
    for (size_t i = 0; i < object.sections.size(); ++i) {
      const Elf64_Shdr& section = object.sections[i];
      if (!(section.sh_flags & SHF_ALLOC)) continue;
      if (section.sh_flags & SHF_WRITE) fail("generated code has a variable");
      const uint64_t alignment =
          std::max(section.sh_addralign, section.sh_flags & SHF_EXECINSTR ? kFunctionAlignment : 1);
      starts[i] = append(object.contents(section), alignment);
    }
    const auto address_of = [&](const Elf64_Sym& symbol) {
      return symbol.st_shndx == SHN_UNDEF ? stub_for(object.name(symbol))
                                          : starts.at(symbol.st_shndx) + symbol.st_value;
    };
    for (const Elf64_Shdr& section : object.sections) {
      if (section.sh_type != SHT_RELA || !starts.contains(section.sh_info)) continue;
      for (const Elf64_Rela& entry : ObjectFile::table<Elf64_Rela>(object.contents(section))) {
        const uint64_t place = starts.at(section.sh_info) + entry.r_offset;
        const uint64_t target = address_of(object.symbols[ELF64_R_SYM(entry.r_info)]) + entry.r_addend;
        const auto type = static_cast<uint32_t>(ELF64_R_TYPE(entry.r_info));
        is_x86_ ? relocate_x86(type, place, target) : relocate_aarch64(type, place, target);
      }
    }
    for (const Elf64_Sym& symbol : object.symbols) {
      if (symbol.st_info == ELF64_ST_INFO(STB_GLOBAL, STT_FUNC)) image.entries[key] = address_of(symbol);
    }
  }

  CodeImage image;

 private:
  uint64_t append(std::string_view bytes, uint64_t alignment) {
    const uint64_t start = (image.bytes.size() + alignment - 1) / alignment * alignment;
    if (start + bytes.size() > kMaxImageBytes) fail("the generated code is larger than {} bytes", kMaxImageBytes);
    image.bytes.resize(start);
    image.bytes += bytes;
    return start;
  }

  uint64_t stub_for(const std::string& name) {
    if (!image.imports.contains(name)) {
      append(is_x86_ ? kX86Stub : kAarch64Stub, 2 * kStubBytes);
      image.imports[name] = append(std::string(sizeof(uint64_t), 0), 1);
    }
    return image.imports.at(name) - kStubBytes;
  }

  /// Sets `count` bits, from bit `first` of the 32 at `place`, to the low ones of `value`.
  void patch(uint64_t place, int first, int count, uint64_t value) {
    uint32_t word = 0;
    std::memcpy(&word, &image.bytes[place], sizeof word);
    const auto mask = static_cast<uint32_t>(((uint64_t{1} << count) - 1) << first);
    word = (word & ~mask) | (static_cast<uint32_t>(value << first) & mask);
    std::memcpy(&image.bytes[place], &word, sizeof word);
  }

  void relocate_x86(uint32_t type, uint64_t place, uint64_t target) {
    // A stub's address slot serves as the symbol's entry in the global offset table.
    const bool is_got = type == R_X86_64_GOTPCREL || type == R_X86_64_GOTPCRELX || type == R_X86_64_REX_GOTPCRELX;
    if (!is_got && type != R_X86_64_PC32 && type != R_X86_64_PLT32) fail("cannot link x86-64 relocation {}", type);
    patch(place, 0, 32, target + (is_got ? kStubBytes : 0) - place);
  }

  void relocate_aarch64(uint32_t type, uint64_t place, uint64_t target) {
    constexpr int kPageBits = 12;
    const auto low_bits = [&](int scale) { patch(place, 10, kPageBits, target % (1 << kPageBits) >> scale); };
    const uint64_t pages = (target >> kPageBits) - (place >> kPageBits);
    // clang-format off
    switch (type) {
      case R_AARCH64_CALL26:
      case R_AARCH64_JUMP26:              return patch(place, 0, 26, (target - place) >> 2);
      case R_AARCH64_PREL32:              return patch(place, 0, 32, target - place);
      case R_AARCH64_ADR_PREL_PG_HI21:    patch(place, 29, 2, pages); return patch(place, 5, 19, pages >> 2);
      case R_AARCH64_ADD_ABS_LO12_NC:
      case R_AARCH64_LDST8_ABS_LO12_NC:   return low_bits(0);
      case R_AARCH64_LDST16_ABS_LO12_NC:  return low_bits(1);
      case R_AARCH64_LDST32_ABS_LO12_NC:  return low_bits(2);
      case R_AARCH64_LDST64_ABS_LO12_NC:  return low_bits(3);
      case R_AARCH64_LDST128_ABS_LO12_NC: return low_bits(4);
      default:                            fail("cannot link AArch64 relocation {}", type);
    }
    // clang-format on
  }

  bool is_x86_;
};

}  // namespace

CodeImage link_objects(Architecture architecture, const std::map<std::string, std::string>& objects) {
  Linker linker(architecture);
  for (const auto& [key, object] : objects) linker.add(key, ObjectFile(object));
  return std::move(linker.image);
}

}  // namespace pirogue
