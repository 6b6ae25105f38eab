#pragma once

#include <array>

#include "kernels/fused/fused_kernel.h"
#include "pir/program.h"

namespace pirogue::jit {

inline constexpr size_t kMaxResiduals = 2;

/// A `tensor::Epilogue` as the formula that a microkernel applies to each accumulator.
///
/// The formula's arguments are the accumulator, then an element of each *parameter*, which is a scalar or per-channel
/// operand, then one of each *residual*, which is a full operand. Scalars are not built into the formula, so that
/// kernels which differ only in them share their code.
class Epilogue {
 public:
  /// `root` and its epilogue. With `takes_variables`, a parameter need not be a constant, and a select may bring its
  /// comparison along.
  static std::vector<Operation*> claim(Operation& root, size_t max_residuals = kMaxResiduals,
                                       bool takes_variables = false);

  /// Of the ops of `site` after `root`, up to the next matmul or convolution.
  Epilogue(const Site& site, const Operation& root);
  /// The `Site::descriptor` of a layer: the key of each epilogue, so that a compiled file's formulas are not built
  /// again.
  static std::string descriptor_for(const Site& site);
  /// The identity, in f32.
  static const Epilogue& none();
  /// Adds one residual, in f32.
  static const Epilogue& adding();

  bool is_none() const { return key().empty(); }
  /// Of the root's result.
  DType dtype() const { return dtype_; }
  DType result_dtype() const { return result_dtype_; }
  DType residual_dtype(size_t index) const { return residuals_[index].dtype; }
  const Block& formula() const { return formula_->program->body(); }
  /// Each has one element, or one for each channel.
  const std::vector<Floats>& parameters() const { return parameters_; }
  /// A parameter that is not a constant. Its place in `parameters` holds a zero.
  struct Variable {
    int64_t parameter;
    size_t input;
    bool is_scalar;
  };
  const std::vector<Variable>& variables() const { return variables_; }
  size_t residual_count() const { return residuals_.size(); }
  /// Epilogues with equal keys generate the same code.
  const std::string& key() const { return formula_->key; }

  /// Pointers to the same element of a call's result and residuals.
  struct Target {
    std::byte* result;
    std::array<const std::byte*, kMaxResiduals> residuals;
  };
  Target target(const Call& call) const;
  Target advanced(Target target, int64_t elements) const;

 private:
  struct Formula {
    Block& begin();

    std::string key;
    /// Absent where the code was generated ahead of time.
    std::shared_ptr<Context> context = nullptr;
    std::optional<Program> program = std::nullopt;
  };

  struct Residual {
    /// An index into the site's inputs.
    size_t input = 0;
    DType dtype = DType::F32;
  };

  explicit Epilogue(bool adds);

  /// Shared by epilogues with the same key, since a legalised formula is long.
  std::shared_ptr<const Formula> formula_;
  DType dtype_ = DType::F32, result_dtype_ = DType::F32;
  std::vector<Floats> parameters_;
  std::vector<Variable> variables_;
  std::vector<Residual> residuals_;
};

}  // namespace pirogue::jit
