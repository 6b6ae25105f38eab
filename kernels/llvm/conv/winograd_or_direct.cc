#include <mutex>

#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/conv/direct.h"
#include "kernels/llvm/conv/winograd.h"
#include "kernels/llvm/conv/winograd_transforms.h"
#include "support/fork.h"

namespace pirogue::jit {
namespace {

/// Each algorithm packs the filter when it is first needed, and most layers only ever need one.
class WinogradOrDirect {
 public:
  WinogradOrDirect(const Weight& filter, Epilogue epilogue)
      : filter_(filter), resident_(filter.load()), epilogue_(std::move(epilogue)) {}

  Launch prepare(const ConvShape& shape) {
    const WinogradConv* fast = WinogradConv::is_profitable(shape) ? winograd() : nullptr;
    if (!fast) return direct().prepare(shape);
    return fast->prepare(shape, [this, shape](const Call& call, const std::vector<Range>& pixels) {
      direct().compute(call, shape, pixels);
    });
  }

 private:
  /// Null if it is not safe for the filter.
  const WinogradConv* winograd() {
    const std::scoped_lock lock(mutex_);
    if (!is_filter_checked_ && WinogradConv::is_safe_for(filter_.load())) winograd_.emplace(filter_, epilogue_);
    is_filter_checked_ = true;
    return winograd_ ? &*winograd_ : nullptr;
  }

  const DirectConv& direct() {
    // It may compile in the midst of a run.
    const ForkGuard guard;
    const std::scoped_lock lock(mutex_);
    if (!direct_) direct_.emplace(filter_, epilogue_, false);
    resident_ = {};
    return *direct_;
  }

  Weight filter_;
  /// Keeps the filter in memory until the direct algorithm's panels hold it.
  Tensor resident_;
  Epilogue epilogue_;
  std::mutex mutex_;
  bool is_filter_checked_ = false;
  std::optional<WinogradConv> winograd_;
  std::optional<DirectConv> direct_;
};

Kernel compile(const Site& site) {
  const Operation& op = site.root();
  const auto conv = std::make_shared<WinogradOrDirect>(*op.operand(1)->constant(), Epilogue(site, op));
  return [conv, &op](const Signature& s) { return conv->prepare(conv_shape(op, s)); };
}

Microkernels microkernels(const Site& site) {
  const Epilogue epilogue(site, site.root());
  const RegisterTile tile = register_tile_for(site.inputs[1]->constant()->shape()[0]);
  return {input_transform_microkernel(epilogue.dtype()), gemm_microkernel(tile, Epilogue::none()),
          output_transform_microkernel(epilogue), gemm_microkernel(tile, epilogue)};
}

}  // namespace

const Algorithm kWinogradOrDirectConv = {.compile = compile, .microkernels = microkernels, .packed_operands = {1}};

}  // namespace pirogue::jit
