#pragma once

#include <vector>

#include "kernels/llvm/jit/jit.h"

namespace pirogue {
class Block;
class Program;
}  // namespace pirogue

namespace pirogue::jit {

class KernelBuilder;

/// The recipe for an `expr` program that computes one block of a layer, and that a driver in C++ calls. It takes a
/// struct of pointers, in the order in which it declares its buffers, and a struct of `int64_t` sizes.
struct Microkernel {
  /// An identifier: `gemm_8x3`.
  std::string name;
  /// With the name, all that the program depends on. The code cache is asked by these, and only a miss builds it.
  std::string key;
  std::function<void(KernelBuilder&)> build;
  /// An optional pass over the finished program.
  void (*optimize)(Block&) = nullptr;

  std::string full_key() const { return name + ' ' + key; }
  /// Fills an empty program.
  void build_into(Program& program) const;
  llvm::Function* generate(llvm::Module& module) const;
};

using Microkernels = std::vector<Microkernel>;

inline Microkernels operator+(Microkernels first, const Microkernels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class CompiledMicrokernel {
 public:
  /// The back end generates the code. The runtime, which links `precompiled/` in place of `jit/`, looks it up, and
  /// throws `Declined` if the file has none.
  explicit CompiledMicrokernel(const Microkernel& microkernel);

  template <class Buffers, class Sizes>
  void operator()(const Buffers& buffers, const Sizes& sizes) const {
    reinterpret_cast<void (*)(const void*, const void*)>(code_->entry)(&buffers, &sizes);
  }

 private:
  std::shared_ptr<const Code> code_;
};

}  // namespace pirogue::jit
