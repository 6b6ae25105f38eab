#pragma once

#include <map>
#include <memory>
#include <string>

#include "support/target.h"

/// Code that is generated ahead of time, and run by a process that has no code generator.
namespace pirogue {

/// Linked functions, with their constants. It runs at any address that begins a page.
struct CodeImage {
  std::string bytes;
  /// Where each function begins, by its key.
  std::map<std::string, uint64_t> entries;
  /// Where the address of each library function that it calls must be written, by name.
  std::map<std::string, uint64_t> imports;
};

/// Links ELF objects, each of which defines one function, under their keys.
CodeImage link_objects(Architecture architecture, const std::map<std::string, std::string>& objects);

/// An image in executable memory. That is a private copy, so nothing that happens to its file changes it.
class MachineCode {
 public:
  MachineCode(CpuTarget target, const CodeImage& image);

  /// Null if there is no such function.
  void* find(const std::string& key) const;

  /// While it lives, the thread and its tasks have `code` and its target. Null changes nothing.
  class Scope {
   public:
    explicit Scope(const MachineCode* code);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const MachineCode* outer_code_;
    const CpuTarget* outer_target_;
  };
  /// Only inside a `Scope`.
  static const MachineCode& current();

 private:
  CpuTarget target_;
  std::shared_ptr<char> memory_;
  std::map<std::string, uint64_t> entries_;
};

}  // namespace pirogue
