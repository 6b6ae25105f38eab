#include "dialects/tensor/ops.h"
#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/attention/head_views.h"
#include "kernels/llvm/jit/kernel_builder.h"
#include "kernels/partition.h"

namespace pirogue::jit {
namespace {

enum Operand : uint8_t { kX, kCos, kSin, kResult, kOperands };

struct RopeSizes {
  int64_t rows, width;
  int64_t x_stride, cos_stride, sin_stride, result_stride;
};

void build_rope(KernelBuilder& b, DType dtype, bool is_interleaved) {
  const Values buffers = {b.buffer("x", dtype), b.buffer("cos", dtype), b.buffer("sin", dtype),
                          b.buffer("result", dtype)};
  const Scalars strides = {b.size(&RopeSizes::x_stride), b.size(&RopeSizes::cos_stride), b.size(&RopeSizes::sin_stride),
                           b.size(&RopeSizes::result_stride)};
  const Scalar width = b.size(&RopeSizes::width), end = is_interleaved ? width : width >> 1;
  b.loop(0, b.size(&RopeSizes::rows), 1, [&](Scalar row) {
    b.loop(0, end, b.lanes(), [&](Scalar column) {
      b.whole_or_masked(end - column, [&](const ActiveLanes& active) {
        const auto load = [&](Operand operand, Scalar at) {
          return b.load_vector(buffers[operand], row * strides[operand] + at, active);
        };
        const auto store = [&](Scalar at, Scalar x, Scalar rotated) {
          b.store_vector(buffers[kResult], row * strides[kResult] + at, x * load(kCos, at) + rotated * load(kSin, at),
                         active);
        };
        const Scalar x = load(kX, column), partner = is_interleaved ? b.exchange(x, 1) : load(kX, column + end);
        store(column, x, is_interleaved ? select(b.lanes_without_bit(1), -partner, partner) : -partner);
        if (!is_interleaved) store(column + end, partner, x);
        return Scalars();
      });
    });
  });
}

const Operation& rope_in(const Site& site) { return **std::ranges::find(site.ops, tensor::kRopeOp, &Operation::name); }

Microkernels microkernels(const Site& site) {
  const DType dtype = rope_in(site).result()->dtype();
  const bool is_interleaved = rope_in(site).attr(kInterleavedAttr);
  return {{.name = fmt::format("{}rope_{}", is_interleaved ? "interleaved_" : "", dtype),
           .build = [=](KernelBuilder& b) { build_rope(b, dtype, is_interleaved); }}};
}

Kernel compile(const Site& site) {
  return [site, microkernel = CompiledMicrokernel(microkernels(site)[0])](const Signature& s) -> Launch {
    const Operation& op = rope_in(site);
    const View result = view_of_result(site, s, op);
    const size_t rank = std::max<size_t>(result.shape.size(), 2), element_size = size_of(s.output_dtype());
    std::array<View, kOperands> views;
    for (const Operand i : {kX, kCos, kSin}) views[i] = view_of_operand(site, s, op.operand(i)).broadcast(rank);
    views[kResult] = result.broadcast(rank);
    const Shape &shape = views[kResult].shape, batch(shape.begin(), shape.end() - 2);
    const auto stride = [&](Operand operand) { return views[operand].strides[rank - 2]; };
    const RopeSizes sizes = {shape[rank - 2], shape.back(), stride(kX), stride(kCos), stride(kSin), stride(kResult)};
    return {[=, &microkernel](const Call& call) {
      constexpr int64_t kWorkPerElement = 4;
      parallel_for(
          element_count(batch), grain_for(sizes.rows * sizes.width * kWorkPerElement), [&](int64_t begin, int64_t end) {
            for (int64_t matrix = begin; matrix < end; ++matrix) {
              std::array<const void*, kOperands> buffers;
              for (size_t i = 0; i < buffers.size(); ++i) {
                const void* data = i == kResult ? call.outputs[0] : call.inputs[views[i].input];
                buffers[i] =
                    static_cast<const std::byte*>(data) + views[i].offset_of(batch, matrix, call) * element_size;
              }
              microkernel(buffers, sizes);
            }
          });
    }};
  };
}

}  // namespace

const Algorithm kRope = {.compile = compile, .microkernels = microkernels};

}  // namespace pirogue::jit
