#pragma once

#include <functional>
#include <memory>
#include <string>

namespace llvm {
class Function;
class Module;
}  // namespace llvm

/// Kernels generated with LLVM, for `cpu_target()`.
namespace pirogue::jit {

/// Machine code, which is freed with its last owner.
struct Code {
  void* entry;
  std::shared_ptr<void> owner;
};

/// Adds one function to `module`.
using Generator = std::function<llvm::Function*(llvm::Module& module)>;

/// Compiles what `generate` builds, unless code with the same `key` is still alive, was built with Pirogue, or was kept
/// on disk. Fails if this CPU cannot run it.
std::shared_ptr<const Code> compile(const std::string& key, const Generator& generate);
/// A position-independent ELF object for `cpu_target()`, whose function is named `kernel`. It has no unwind tables and
/// no writable data, and calls only C's maths library.
std::string portable_object(const Generator& generate);

enum class Language : uint8_t { Ir, Assembly };

/// The text of the functions that `generate` adds to a module.
std::string show(Language language, const std::function<void(llvm::Module&)>& generate);
void set_name(llvm::Function* function, const std::string& name);

}  // namespace pirogue::jit
