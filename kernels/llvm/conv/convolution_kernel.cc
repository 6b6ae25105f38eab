#include <mutex>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "kernels/llvm/conv/depthwise_kernel.h"
#include "kernels/llvm/conv/separable_kernel.h"
#include "kernels/llvm/conv/winograd.h"
#include "kernels/llvm/gemm/products.h"
#include "kernels/llvm/gemm/row_readers.h"
#include "support/fork.h"

namespace pirogue::jit {
namespace {

/// Of a picture, whose transpose is slower than its first layer.
constexpr int64_t kMaxPlanes = 4;

/// The transpose to channels-last before `conv`, if that can read the planes itself.
Operation* planes_before(const Operation& conv) {
  Operation* transpose = conv.operand(0)->producer(tensor::kTransposeOp);
  const bool fits = transpose && conv.operand(0)->sole_user() && &transpose->block() == &conv.block() &&
                    transpose->attr(kPermAttr) == Ints{0, 2, 3, 1} &&
                    conv.operand(1)->constant()->shape()[1] <= kMaxPlanes;
  return fits ? transpose : nullptr;
}

std::vector<Operation*> claim_convolution(Operation& conv) {
  if (is_depthwise(conv)) return with_pointwise_layer(Epilogue::claim(conv, 0));
  if (!is_dense_2d(conv) ||
      !suits_generated_product(conv.operand(1),
                               element_count(std::span(conv.operand(1)->constant()->shape()).subspan(1)))) {
    return {};
  }
  std::vector<Operation*> ops = Epilogue::claim(conv);
  if (Operation* transpose = planes_before(conv)) ops.insert(ops.begin(), transpose);
  return ops;
}

class Convolution {
 public:
  explicit Convolution(const Site& site)
      : is_planar_(site.root().is(tensor::kTransposeOp)),
        op_(*site.ops[is_planar_]),
        filter_(op_.operand(1)->constant()->load()),
        depth_(filter_.size() / filter_.shape()[0]),
        epilogue_(site, op_) {}

  Launch prepare(const Signature& s) {
    const tensor::Window window =
        tensor::window_of(op_, std::array{s.values.at(op_.operand(0)), s.values.at(op_.operand(1))});
    if (const Winograd* fast = winograd_for(window)) {
      return fast->prepare(window, [this, window](const Call& call, const std::vector<Range>& some) {
        convolve_some(call, window, some);
      });
    }
    const Direct& layer = direct();
    const bool is_pointwise = !is_planar_ && tensor::keeps_pixels_apart(op_);
    return is_pointwise ? multiply_dense(layer.gemm, epilogue_, layer.packed, window.batch.value() * pixels_of(window))
                        : by_windows(layer, window);
  }

 private:
  struct Direct {
    Gemm gemm;
    Tensor packed;
  };

  static int64_t pixels_of(const tensor::Window& window) {
    return (window.axes[0].output * window.axes[1].output).value();
  }

  const Winograd* winograd_for(const tensor::Window& window) {
    if (is_planar_ || !Winograd::pays(window)) return nullptr;
    const std::scoped_lock lock(mutex_);
    if (!is_filter_judged_ && Winograd::is_safe_for(filter_)) winograd_.emplace(filter_, epilogue_);
    is_filter_judged_ = true;
    return winograd_ ? &*winograd_ : nullptr;
  }

  const Direct& direct() {
    // It may compile in the midst of a run.
    const ForkGuard guard;
    const std::scoped_lock lock(mutex_);
    if (direct_) return *direct_;
    const Gemm gemm(filter_.shape()[0], epilogue_);
    return direct_.emplace(Direct{gemm, gemm.packed(filter_, WindowReader::filter_offsets(filter_.shape(), is_planar_),
                                                    multiples(filter_.shape()[0], depth_))});
  }

  /// Computes a block of pixels, numbered through the batch, in one worker's part of the scratch memory.
  auto block_kernel(const Direct& layer, const tensor::Window& window, const WindowReader& read) const {
    const int64_t image_bytes =
        (window.axes[0].input * window.axes[1].input * window.input_channels).value() * size_of(epilogue_.dtype());
    return [=, this, &layer, pixels = pixels_of(window)](const Call& call, int64_t worker, Range block, Range panels) {
      for_each_part(block, pixels, [&](int64_t image, Range part) {
        const Range own = {part.begin - image * pixels, part.end - image * pixels};
        const Rows left = read(static_cast<const std::byte*>(call.inputs[0]) + image * image_bytes, own,
                               static_cast<std::byte*>(call.scratch) + worker * read.scratch_bytes());
        layer.gemm(left, floats_of(layer.packed), panels,
                   epilogue_.advanced(epilogue_.target(call), part.begin * layer.gemm.columns()));
      });
    };
  }

  Launch by_windows(const Direct& layer, const tensor::Window& window) const {
    const GemmPartition shares(layer.gemm, window.batch.value() * pixels_of(window), depth_);
    const WindowReader read(epilogue_.dtype(), window, is_planar_, shares.block_rows());
    const auto run = [shares, compute = block_kernel(layer, window, read)](const Call& call) {
      shares.for_each_block([&](int64_t worker, Range block, Range panels) { compute(call, worker, block, panels); });
    };
    return {run, shares.workers() * read.scratch_bytes()};
  }

  /// Most layers never need it, so it packs and allocates only now.
  void convolve_some(const Call& call, const tensor::Window& window, const std::vector<Range>& pixels) {
    const Direct& layer = direct();
    const WindowReader read(epilogue_.dtype(), window, is_planar_, kMaxBlockRows);
    const auto compute = block_kernel(layer, window, read);
    const auto scratch = allocate_bytes(ThreadLimit::current() * read.scratch_bytes());
    share_tasks(std::ssize(pixels), ThreadLimit::current(), [&](int64_t worker, int64_t i) {
      for_each_part(pixels[i], kMaxBlockRows, [&](int64_t, Range block) {
        compute({call.inputs, call.outputs, scratch.get()}, worker, block, {0, layer.gemm.panel_count()});
      });
    });
  }

  bool is_planar_;
  const Operation& op_;
  Tensor filter_;
  int64_t depth_;
  Epilogue epilogue_;
  /// Each way packs the filter when it is first taken.
  std::mutex mutex_;
  bool is_filter_judged_ = false;
  std::optional<Winograd> winograd_;
  std::optional<Direct> direct_;
};

Kernel compile_convolution(const Site& site) {
  if (!site.root().is(tensor::kConvOp) || !is_depthwise(site.root())) return compile_layer<Convolution>(site);
  return is_separable(site) ? compile_separable(site) : compile_depthwise(site);
}

}  // namespace

KernelDef convolution_kernel() {
  return {tensor::kConvOp,     {DType::F32, DType::BF16, DType::F16},
          compile_convolution, {std::string(tensor::kChannelsLast)},
          claim_convolution,   true};
}

}  // namespace pirogue::jit
