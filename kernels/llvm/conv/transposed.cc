// Transposed convolutions whose windows tile the result, as in upsampling. A is the input's pixels, and the filter is
// [K, output channels, height, width].

#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/gemm/gemm.h"

namespace pirogue::jit {
namespace {

struct Sizes {
  int64_t pixels, width, filter_height;
};

Sizes sizes_of(const Signature& s) {
  const Shape image = s.input_shape(0);
  return {.pixels = image[0] * image[1] * image[2], .width = image[2], .filter_height = s.input_shape(1)[2]};
}

/// The elements that one pixel makes in one line of the result.
int64_t run_of(const Site& site) {
  const Shape& filter = site.inputs[1]->constant()->shape();
  return filter[3] * filter[1];
}

/// Each line of the image, times each line of the filter, is a line of the result.
Launch prepare_by_lines(const PackedGemm& gemm, const Sizes& s) {
  const Partition partition = gemm.partition(s.pixels);
  const auto compute = [=, &gemm](const Call& call, const Partition::Task& task) {
    for_each_piece(task.rows, s.width, [&](int64_t line, Range piece) {
      const ABlock a = gemm.dense_block(call.inputs[0], piece, call.scratch);
      for (int64_t y = 0; y < s.filter_height; ++y) {
        const int64_t first = (line * s.filter_height + y) * s.width + piece.begin % s.width;
        gemm(a, task.panels, gemm.result(call, first * gemm.n()), y);
      }
    });
  };
  return launch_tasks(partition, gemm.dense_scratch_bytes(partition), compute);
}

Kernel compile_by_lines(const Site& site) {
  const Weight& filter = *site.inputs[1]->constant();
  const PanelLayout layout = {
      .perm = {2, 0, 3, 1}, .matrices = filter.shape()[2], .k = filter.shape()[0], .n = run_of(site)};
  return [gemm = std::make_shared<PackedGemm>(filter, layout, Epilogue(site, site.root()))](const Signature& s) {
    return prepare_by_lines(*gemm, sizes_of(s));
  };
}

/// One GEMM makes each pixel's whole window as a vector, which is then scattered to the lines of the result.
Launch prepare_by_windows(const PackedGemm& gemm, const Sizes& s, int64_t run) {
  const Partition partition = gemm.partition(s.pixels);
  const auto compute = [=, &gemm, lanes = gemm.n()](const Call& call, const Partition::Task& task) {
    gemm(gemm.dense_block(call.inputs[0], task.rows, nullptr), task.panels, {static_cast<std::byte*>(call.scratch)});
    for_each_piece(task.rows, s.width, [&](int64_t line, Range piece) {
      for (int64_t lane = 0; lane < s.filter_height * run; ++lane) {
        const float* from = static_cast<const float*>(call.scratch) + (piece.begin - task.rows.begin) * lanes + lane;
        float* to = static_cast<float*>(call.outputs[0]) +
                    ((line * s.filter_height + lane / run) * s.width + piece.begin % s.width) * run + lane % run;
        for (int64_t x = 0; x < piece.size(); ++x) to[x * run] = from[x * lanes];
      }
    });
  };
  return launch_tasks(partition, partition.block_rows() * gemm.n() * sizeof(float), compute);
}

Kernel compile_by_windows(const Site& site) {
  const Weight& filter = *site.inputs[1]->constant();
  const PanelLayout layout = {.perm = {0, 2, 3, 1}, .k = filter.shape()[0], .n = filter.shape()[2] * run_of(site)};
  return [gemm = std::make_shared<PackedGemm>(filter, layout, Epilogue::none(), true),
          run = run_of(site)](const Signature& s) { return prepare_by_windows(*gemm, sizes_of(s), run); };
}

Microkernels by_lines(const Site& site) { return gemm_microkernels(run_of(site), Epilogue(site, site.root())); }

Microkernels by_windows(const Site& site) {
  return gemm_microkernels(site.inputs[1]->constant()->shape()[2] * run_of(site), Epilogue::none());
}

}  // namespace

const Algorithm kTransposedConv = {.compile = compile_by_lines, .microkernels = by_lines, .packed_operands = {1}};
const Algorithm kNarrowTransposedConv = {
    .compile = compile_by_windows, .microkernels = by_windows, .packed_operands = {1}};

}  // namespace pirogue::jit
