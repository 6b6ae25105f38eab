#include "kernels/llvm/conv/direct.h"

#include "dialects/tensor/ops.h"
#include "kernels/llvm/algorithms.h"
#include "support/halves.h"

namespace pirogue::jit {

/// Presents the windows of a block of pixels as rows of A. The lines of the image that the block needs are copied with
/// their padding, unless there is none and they are f32.
class DirectConv::Windows {
 public:
  Windows(DType dtype, const ConvShape& shape, bool is_planar, int64_t block_rows)
      : dtype_(dtype),
        y_(shape.y),
        x_(shape.x),
        planes_(is_planar ? shape.input_channels : 1),
        pixel_(shape.input_channels / planes_) {
    const auto is_padded = [](const ConvAxis& axis) { return axis.pad > 0 || axis.span(axis.output) > axis.input; };
    is_copied_ = is_half(dtype) || is_padded(y_) || is_padded(x_);
    line_ = (is_copied_ ? std::max(x_.span(x_.output), x_.pad + x_.input) : x_.input) * pixel_;
    max_lines_ = is_copied_ ? y_.span(std::min(divide_up(block_rows - 1, x_.output) + 1, y_.output)) : y_.input;

    // Adjacent taps make one segment.
    const int64_t taps = x_.dilation == 1 ? x_.kernel : 1;
    segment_size_ = taps * pixel_;
    for (int64_t plane = 0; plane < planes_; ++plane) {
      for (int64_t y = 0; y < y_.kernel; ++y) {
        for (int64_t x = 0; x < x_.kernel; x += taps) {
          segments_.push_back((plane * max_lines_ + y * y_.dilation) * line_ + x * x_.dilation * pixel_);
        }
      }
    }
  }

  int64_t pixels_per_image() const { return y_.output * x_.output; }
  size_t scratch_bytes() const { return is_copied_ ? planes_ * max_lines_ * line_ * sizeof(float) : 0; }

  /// `pixels` are numbered within `image`. `rows` has room for an offset for each.
  ABlock block(const Call& call, int64_t image, Range pixels, int64_t* rows) const {
    for (int64_t i = 0, y = 0, x = pixels.begin % x_.output; i < pixels.size(); ++y, x = 0) {
      for (; x < x_.output && i < pixels.size(); ++x) rows[i++] = y * y_.stride * line_ + x * x_.stride * pixel_;
    }
    const int64_t top = pixels.begin / x_.output, bottom = (pixels.end - 1) / x_.output;
    const int64_t first = top * y_.stride - y_.pad;
    auto* copy = static_cast<float*>(call.scratch);
    if (is_copied_) copy_lines(call.inputs[0], image, {first, first + y_.span(bottom - top + 1)}, copy);
    return {.data = is_copied_
                        ? copy
                        : static_cast<const float*>(call.inputs[0]) + (image * planes_ * y_.input + first) * line_,
            .m = pixels.size(),
            .segment_size = segment_size_,
            .lda = 1,
            .rows = rows,
            .segments = segments_.data(),
            .segment_count = std::ssize(segments_)};
  }

 private:
  void copy_lines(const void* images, int64_t image, Range lines, float* to) const {
    const int64_t before = x_.pad * pixel_, count = x_.input * pixel_;
    for (int64_t plane = 0; plane < planes_; ++plane) {
      float* line = to + plane * max_lines_ * line_;
      for (int64_t y = lines.begin; y < lines.end; ++y, line += line_) {
        if (y < 0 || y >= y_.input) {
          std::fill_n(line, line_, 0);
          continue;
        }
        std::fill_n(line, before, 0);
        copy_to_floats(dtype_, images, ((image * planes_ + plane) * y_.input + y) * count, count, line + before);
        std::fill(line + before + count, line + line_, 0);
      }
    }
  }

  DType dtype_;
  ConvAxis y_, x_;
  int64_t planes_;
  /// In elements: one plane's pixel, and a line as A sees it.
  int64_t pixel_, line_;
  int64_t max_lines_, segment_size_;
  bool is_copied_;
  Ints segments_;
};

DirectConv::DirectConv(const Weight& filter, Epilogue epilogue, bool is_planar)
    : gemm_(filter,
            {.perm = is_planar ? Ints{} : Ints{0, 2, 3, 1},
             .k = filter.size() / filter.shape()[0],
             .n = filter.shape()[0],
             .is_transposed = true},
            std::move(epilogue)),
      is_planar_(is_planar) {}

void DirectConv::compute_block(const Call& call, const Windows& windows, Range pixels, Range panels) const {
  std::array<int64_t, kMaxBlockRows> rows;
  for_each_piece(pixels, windows.pixels_per_image(), [&](int64_t image, Range piece) {
    const int64_t first = image * windows.pixels_per_image();
    gemm_(windows.block(call, image, {piece.begin - first, piece.end - first}, rows.data()), panels,
          gemm_.result(call, piece.begin * gemm_.n()));
  });
}

Launch DirectConv::prepare(const ConvShape& shape) const {
  const Partition partition = gemm_.partition(shape.batch * shape.pixels());
  const Windows windows(gemm_.epilogue().dtype(), shape, is_planar_, partition.block_rows());
  return launch_tasks(partition, windows.scratch_bytes(),
                      [this, windows](const Call& call, const Partition::Task& task) {
                        compute_block(call, windows, task.rows, task.panels);
                      });
}

void DirectConv::compute(const Call& call, const ConvShape& shape, const std::vector<Range>& pixels) const {
  const Windows windows(gemm_.epilogue().dtype(), shape, is_planar_, kMaxBlockRows);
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
  const auto conv = std::make_shared<DirectConv>(*op.operand(1)->constant(), Epilogue(site, op), &op != &site.root());
  return [conv, &op](const Signature& s) { return conv->prepare(conv_shape(op, s)); };
}

Microkernels microkernels(const Site& site) {
  const Operation& op = conv_of(site);
  return {gemm_microkernel(register_tile_for(op.operand(1)->constant()->shape()[0]), Epilogue(site, op))};
}

}  // namespace

const Algorithm kDirectConv = {.compile = compile, .microkernels = microkernels, .packed_operand = 1};

}  // namespace pirogue::jit
