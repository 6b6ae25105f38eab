#pragma once

#include <map>

#include "executor/runtime/plan.h"
#include "kernels/kernel.h"

namespace pirogue {

/// Compiles `Dim` polynomials into the steps of a shape function. Equal ones share a register.
class ShapeCompiler {
 public:
  using Opcode = runtime::ShapeFunction::Opcode;

  /// Gives the register of the next argument.
  int64_t next_argument() { return emit(Opcode::Argument, argument_count_++); }
  /// Makes `symbol` stand for a register, unless it already stands for one.
  void bind(const Dim& symbol, int64_t to) { registers_.emplace(symbol.str(), to); }
  /// Fails on an unknown size, and on a symbol that is not bound.
  int64_t register_of(const Dim& dim);
  int64_t emit(Opcode opcode, int64_t a, int64_t b = 0);

  runtime::ShapeFunction take() && { return std::move(function_); }

 private:
  runtime::ShapeFunction function_;
  std::map<std::string, int64_t> registers_;
  int64_t argument_count_ = 0;
};

/// Gives `call` its shape function, by running the inference of the site's ops once on symbols. The function covers
/// tensors that are not empty. A site with an open rank, a size that depends on data, or a plug-in's op gets none.
void compile_shape_function(const Site& site, runtime::KernelCall& call);

}  // namespace pirogue
