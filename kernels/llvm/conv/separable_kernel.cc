#include "kernels/llvm/conv/separable_kernel.h"

#include "dialects/tensor/ops.h"
#include "kernels/llvm/conv/depthwise_kernel.h"
#include "kernels/llvm/gemm/products.h"

namespace pirogue::jit {
namespace {

/// Each block reads all the weights, so they must stay near the core.
constexpr int64_t kMaxWeights = 1 << 18;
constexpr int64_t kBlockBytes = 48 << 10;
/// Multiplications that are worth handing to another thread.
constexpr int64_t kWorkPerThread = 1 << 17;

const Operation* second_layer(const Site& site) {
  const auto found =
      std::find_if(site.ops.begin() + 1, site.ops.end(), [](const Operation* op) { return op->is(tensor::kConvOp); });
  return found == site.ops.end() ? nullptr : *found;
}

class Separable {
 public:
  explicit Separable(const Site& site)
      : depthwise_(site, DType::F32),
        filter_(second_layer(site)->operand(1)->constant()->load()),
        depth_(filter_.shape()[1]),
        epilogue_(site, *second_layer(site)),
        gemm_(filter_.shape()[0], epilogue_),
        packed_(gemm_.packed(filter_, multiples(depth_, 1), multiples(gemm_.columns(), depth_))),
        rows_(multiples(kMaxBlockRows, depth_)) {}

  Launch prepare(const Signature& signature) const {
    const Depthwise::Strips strips = depthwise_.strips(signature);
    const int64_t work = strips.count() * strips.most_pixels() * (strips.pixel_work() + packed_.size());
    const int64_t workers = std::min(workers_for(work, kWorkPerThread), strips.count());
    const int64_t most_strips = std::max<int64_t>(
        std::min<int64_t>(kBlockBytes / sizeof(float) / depth_, kMaxBlockRows) / strips.most_pixels(), 1);
    const int64_t blocks = std::min(ceil_div(strips.count(), most_strips * workers).value() * workers, strips.count());
    const size_t block_bytes = whole_cache_lines(most_strips * strips.most_pixels() * depth_ * sizeof(float));
    const auto run = [=, this](const Call& call) {
      share_tasks(blocks, workers, [&](int64_t worker, int64_t block) {
        compute_block(call, strips, {strips.count() * block / blocks, strips.count() * (block + 1) / blocks},
                      reinterpret_cast<float*>(static_cast<std::byte*>(call.scratch) + worker * block_bytes));
      });
    };
    return {run, workers * block_bytes};
  }

 private:
  void compute_block(const Call& call, const Depthwise::Strips& strips, Range block, float* between) const {
    std::array<int64_t, kMaxBlockRows> places;
    int64_t count = 0;
    for (int64_t i = block.begin; i < block.end; ++i) {
      const Depthwise::Strip strip = strips[i];
      strips.compute(call.inputs[0], strip, between + count * depth_, strip.columns);
      for (int64_t y = 0; y < strip.rows; ++y) {
        for (int64_t x = 0; x < strip.columns; ++x) places[count++] = strip.first + y * strips.width() + x;
      }
    }
    // A tile's spare rows are the first again.
    std::array<int64_t, kMaxBlockRows + kMaxTileRows> rows;
    std::fill_n(std::copy_n(rows_.begin(), count, rows.begin()), kMaxTileRows, 0);
    gemm_({between, rows.data(), count, &kOneSegment, 1, depth_, places.data()}, floats_of(packed_),
          {0, gemm_.panel_count()}, epilogue_.target(call));
  }

  Depthwise depthwise_;
  Tensor filter_;
  int64_t depth_;
  Epilogue epilogue_;
  Gemm gemm_;
  Tensor packed_;
  Ints rows_;
};

}  // namespace

std::vector<Operation*> with_pointwise_layer(std::vector<Operation*> depthwise) {
  const Value* between = depthwise.back()->result();
  Operation* next = between->sole_user();
  if (next && next->is(tensor::kConvOp) && next->operand(0) == between && &next->block() == &depthwise[0]->block() &&
      next->attr(kLayoutAttr) == tensor::kChannelsLast && next->operand(1)->constant() &&
      tensor::keeps_pixels_apart(*next) && next->operand(1)->constant()->size() <= kMaxWeights &&
      suits_generated_product(next->operand(1), depthwise[0]->attr(kGroupsAttr))) {
    std::ranges::copy(Epilogue::claim(*next), std::back_inserter(depthwise));
  }
  return depthwise;
}

bool is_separable(const Site& site) { return second_layer(site) != nullptr; }

Kernel compile_separable(const Site& site) { return compile_layer<Separable>(site); }

}  // namespace pirogue::jit
