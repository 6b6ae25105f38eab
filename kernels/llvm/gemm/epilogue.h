#pragma once

#include <array>

#include "kernels/fused/fused_kernel.h"
#include "pir/program.h"

namespace pirogue::jit {

inline constexpr size_t kMaxResiduals = 2;

/// The element-wise ops after a convolution or a matmul, as one formula that its kernel applies to each sum.
///
/// The formula's arguments are the sum, a number for each channel for each *parameter*, and an element of each
/// *residual*, which is a tensor of the result's shape. Lone numbers are parameters too, so that layers which differ
/// only in them share their code.
class Epilogue {
 public:
  /// `layer`, and as many ops after it as give one result and need no more residuals. With `takes_variables`, a
  /// parameter may be a list that is not a constant.
  static std::vector<Operation*> claim(Operation& layer, size_t most_residuals = kMaxResiduals,
                                       bool takes_variables = false);

  /// Of the ops of `site` after `layer`, up to any next layer.
  Epilogue(const Site& site, const Operation& layer);
  /// Leaves each sum as it is, in f32.
  static const Epilogue& none();
  /// Adds one residual, in f32.
  static const Epilogue& adding();

  /// Of the result and the residuals.
  DType dtype() const { return dtype_; }
  const Block& formula() const { return formula_->program.body(); }
  /// Each has a number for each channel, or one for all.
  const std::vector<Floats>& parameters() const { return parameters_; }
  /// The place among those, and among the site's inputs, of each that is not a constant. There it stands as a zero.
  const std::vector<std::pair<int64_t, size_t>>& variables() const { return variables_; }
  size_t residual_count() const { return residuals_.size(); }
  /// What decides its code.
  const std::string& key() const { return formula_->key; }

  /// Where a call's result and residuals are, from one element on.
  struct Target {
    std::byte* result;
    std::array<const std::byte*, kMaxResiduals> residuals;
  };
  Target target(const Call& call) const;
  Target advanced(Target target, int64_t elements) const;

 private:
  struct Formula {
    std::shared_ptr<Context> context = fused::loop_context();
    Program program{*context};
    std::string key;
  };

  explicit Epilogue(bool adds);

  /// Shared by all epilogues that are alike, since it is long once it is legal.
  std::shared_ptr<const Formula> formula_;
  DType dtype_ = DType::F32;
  std::vector<Floats> parameters_;
  std::vector<std::pair<int64_t, size_t>> variables_;
  /// Places among the site's inputs.
  std::vector<size_t> residuals_;
};

}  // namespace pirogue::jit
