// Any transposed convolution of one or two axes, without groups. The pixels of the result that are equal modulo the
// strides make a *phase*, which is a plain convolution of the input by some of the taps.

#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/conv/windows.h"

namespace pirogue::jit {
namespace {

/// Pixel `i * stride + phase` of the result gets `tap` times pixel `i + shift` of the input.
struct Term {
  int64_t phase, tap, shift;
};

std::vector<Term> terms_along(const ConvAxis& axis) {
  std::vector<Term> terms;
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    const int64_t position = tap * axis.dilation - axis.pad,
                  phase = (position % axis.stride + axis.stride) % axis.stride;
    terms.push_back({.phase = phase, .tap = tap, .shift = (phase - position) / axis.stride});
  }
  return terms;
}

/// A convolution of stride 1 whose windows hold all that any phase reads.
ConvAxis covering(const ConvAxis& axis) {
  const auto [low, high] = std::ranges::minmax(terms_along(axis), {}, &Term::shift);
  const int64_t pad = std::max<int64_t>(-low.shift, 0);
  return {.input = axis.input,
          .output = divide_up(axis.output, axis.stride),
          .kernel = pad + std::max<int64_t>(high.shift, 0) + 1,
          .pad = pad};
}

ConvShape covering(ConvShape shape) {
  shape.y = covering(shape.y);
  shape.x = covering(shape.x);
  return shape;
}

class TransposedByPhases {
 public:
  TransposedByPhases(const PackedGemm& gemm, const ConvShape& shape)
      : gemm_(gemm),
        s_(shape),
        cover_(covering(shape)),
        partition_(gemm.partition(cover_.batch * cover_.pixels())),
        windows_(gemm.epilogue().dtype(), cover_, false, partition_.block_rows()),
        phases_(s_.y.stride * s_.x.stride) {
    for (const Term& y : terms_along(s_.y)) {
      for (const Term& x : terms_along(s_.x)) {
        Phase& phase = phases_[y.phase * s_.x.stride + x.phase];
        phase.segments.push_back(windows_.offset_of(y.shift + cover_.y.pad, x.shift + cover_.x.pad));
        phase.segment_rows.push_back((y.tap * s_.x.kernel + x.tap) * s_.input_channels);
      }
    }
  }

  Launch launch() const { return launch_tasks(partition_, windows_.scratch_bytes(), *this); }

  void operator()(const Call& call, const Partition::Task& task) const {
    for_each_piece(task.rows, cover_.pixels(), [&](int64_t image, Range piece) {
      const Range pixels = {piece.begin - image * cover_.pixels(), piece.end - image * cover_.pixels()};
      std::array<int64_t, kMaxBlockRows> rows;
      const ABlock all = windows_.block(call, image, pixels, rows.data());
      const Epilogue::Target c = gemm_.result(call, image * s_.pixels() * gemm_.n());
      for (int64_t phase = 0; phase < std::ssize(phases_); ++phase) multiply(all, pixels, phase, task.panels, c);
    });
  }

 private:
  struct Phase {
    Ints segments, segment_rows;
  };

  void multiply(const ABlock& all, Range pixels, int64_t phase, Range panels, const Epilogue::Target& c) const {
    std::array<int64_t, kMaxBlockRows> rows, c_rows;
    const int64_t phase_y = phase / s_.x.stride, phase_x = phase % s_.x.stride;
    int64_t m = 0;
    for_each_piece(pixels, cover_.x.output, [&](int64_t line, Range piece) {
      const int64_t y = line * s_.y.stride + phase_y;
      for (int64_t i = piece.begin; i < piece.end && y < s_.y.output; ++i) {
        if (const int64_t x = (i - line * cover_.x.output) * s_.x.stride + phase_x; x < s_.x.output) {
          rows[m] = all.rows[i - pixels.begin];
          c_rows[m++] = y * s_.x.output + x;
        }
      }
    });
    if (m == 0) return;
    const auto& [segments, segment_rows] = phases_[phase];
    Panels b = gemm_.panels_from(panels.begin);
    b.segment_rows = segment_rows.data();
    gemm_.multiply({.data = all.data,
                    .m = m,
                    .segment_size = s_.input_channels,
                    .lda = 1,
                    .rows = rows.data(),
                    .segments = segments.data(),
                    .segment_count = std::ssize(segments),
                    .c_rows = c_rows.data()},
                   b, panels, c, gemm_.n());
  }

  const PackedGemm& gemm_;
  ConvShape s_, cover_;
  Partition partition_;
  Windows windows_;
  std::vector<Phase> phases_;
};

int64_t output_channels(const Site& site) { return site.inputs[1]->constant()->shape()[1]; }

Kernel compile(const Site& site) {
  const Operation& op = site.root();
  const Weight& filter = *op.operand(1)->constant();
  const PanelLayout layout = {
      .perm = {2, 3, 0, 1}, .k = filter.size() / output_channels(site), .n = output_channels(site)};
  return [gemm = std::make_shared<PackedGemm>(filter, layout, Epilogue(site, op)), &op](const Signature& s) {
    return TransposedByPhases(*gemm, upright(conv_shape(op, s))).launch();
  };
}

Microkernels microkernels(const Site& site) {
  return gemm_microkernels(output_channels(site), Epilogue(site, site.root()));
}

}  // namespace

const Algorithm kTransposedByPhases = {.compile = compile, .microkernels = microkernels, .packed_operands = {1}};

}  // namespace pirogue::jit
