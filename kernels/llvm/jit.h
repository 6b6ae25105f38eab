#pragma once

#include <functional>
#include <memory>
#include <string>

namespace llvm {
class Function;
class Module;
}  // namespace llvm

/// Kernels generated with LLVM, for the CPU at hand.
namespace pirogue::jit {

/// Machine code, which is freed with its last owner.
struct Code {
  void* entry;
  std::shared_ptr<void> owner;
};

/// The width of this CPU's vector registers.
unsigned vector_bits();

/// Adds one function to `module`.
using Generator = std::function<llvm::Function*(llvm::Module& module)>;

/// Compiles what `generate` builds, unless code with the same `key` is still alive.
std::shared_ptr<const Code> compile(const std::string& key, const Generator& generate);
/// The same, with the text of what it builds as the key.
std::shared_ptr<const Code> compile(const Generator& generate);

}  // namespace pirogue::jit
