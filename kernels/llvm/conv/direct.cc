#include "kernels/llvm/conv/direct.h"

#include "dialects/tensor/ops.h"
#include "kernels/llvm/algorithms.h"

namespace pirogue::jit {

DirectConv::DirectConv(const Weight& filter, const Epilogue& epilogue, bool is_planar, int64_t groups)
    : gemm_(filter,
            {.perm = is_planar ? Ints{} : Ints{0, 2, 3, 1},
             .matrices = groups,
             .k = filter.size() / filter.shape()[0],
             .n = filter.shape()[0] / groups,
             .is_transposed = true},
            epilogue),
      is_planar_(is_planar),
      groups_(groups) {}

Windows DirectConv::windows_of(const ConvShape& shape, int64_t block_rows) const {
  return {gemm_.epilogue().dtype(), upright(shape), is_planar_, block_rows, groups_};
}

void DirectConv::compute_block(const Call& call, const Windows& windows, Range pixels, Range panels) const {
  std::array<int64_t, kMaxBlockRows> rows;
  const int64_t n = gemm_.n(), ldc = groups_ * n;
  for_each_piece(pixels, windows.pixels_per_image(), [&](int64_t image, Range piece) {
    const int64_t first = image * windows.pixels_per_image();
    ABlock a = windows.block(call, image, {piece.begin - first, piece.end - first}, rows.data());
    for (int64_t group = 0; group < groups_; ++group) {
      Panels b = gemm_.panels_from(panels.begin, group);
      b.first_channel = group * n;
      gemm_.multiply(a, b, panels, gemm_.result(call, piece.begin * ldc + group * n), ldc);
      a.data = static_cast<const float*>(a.data) + a.segment_size;
    }
  });
}

Launch DirectConv::prepare(const ConvShape& shape) const {
  const Partition partition = gemm_.partition(shape.batch * shape.pixels());
  const Windows windows = windows_of(shape, partition.block_rows());
  return launch_tasks(partition, windows.scratch_bytes(),
                      [this, windows](const Call& call, const Partition::Task& task) {
                        compute_block(call, windows, task.rows, task.panels);
                      });
}

void DirectConv::compute(const Call& call, const ConvShape& shape, const std::vector<Range>& pixels) const {
  const Windows windows = windows_of(shape, kMaxBlockRows);
  int64_t count = 0;
  for (const Range& range : pixels) count += range.size();
  const Launch launch =
      launch_tasks(Partition({.rows = std::ssize(pixels), .work = gemm_.work(count, gemm_.k())}),
                   windows.scratch_bytes(), [&](const Call& own, const Partition::Task& task) {
                     for_each_piece(pixels[task.rows.begin], kMaxBlockRows,
                                    [&](int64_t, Range block) { compute_block(own, windows, block, gemm_.panels()); });
                   });
  const auto scratch = allocate_bytes(launch.scratch_bytes);
  launch.run({call.inputs, call.outputs, scratch.get()});
}

namespace {

const Operation& conv_of(const Site& site) { return *site.ops[site.root().is(tensor::kTransposeOp)]; }

Kernel compile(const Site& site) {
  const Operation& op = conv_of(site);
  const auto conv = std::make_shared<DirectConv>(*op.operand(1)->constant(), Epilogue(site, op), &op != &site.root(),
                                                 op.attr(kGroupsAttr));
  return [conv, &op](const Signature& s) { return conv->prepare(conv_shape(op, s)); };
}

Microkernels microkernels(const Site& site) {
  const Operation& op = conv_of(site);
  return gemm_microkernels(op.operand(1)->constant()->shape()[0] / op.attr(kGroupsAttr), Epilogue(site, op));
}

}  // namespace

const Algorithm kDirectConv = {.compile = compile, .microkernels = microkernels, .packed_operands = {1}};

}  // namespace pirogue::jit
