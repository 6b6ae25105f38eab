// Transposed convolutions whose windows tile the result, as in upsampling.

#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"
#include "kernels/llvm/gemm/products.h"
#include "kernels/llvm/gemm/row_readers.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

bool all_are(const Operation& op, std::string_view name, int64_t value) {
  return std::ranges::all_of(op.attr(name).as_ints(), [&](int64_t each) { return each == value; });
}

/// Whether all that one pixel makes fits in a vector.
bool is_narrow(const Weight& filter) {
  return filter.dtype() == DType::F32 && filter.size() / filter.shape()[0] <= float_lanes();
}

std::vector<Operation*> claim(Operation& conv) {
  if (!is_dense_2d(conv)) return {};
  const Weight& filter = *conv.operand(1)->constant();
  const Shape& shape = filter.shape();
  if (!suits_generated_product(conv.operand(1), shape[0]) || conv.operands().size() > 2 ||
      conv.attr(kSamePaddingAttr) || conv.attr(kStridesAttr) != Ints{shape[2], shape[3]} || !all_are(conv, "pads", 0) ||
      !all_are(conv, "output_padding", 0) || !all_are(conv, "dilations", 1)) {
    return {};
  }
  // An epilogue would spend its time on lanes that are not stored.
  return is_narrow(filter) || shape[1] * shape[3] * 2 < float_lanes() ? std::vector{&conv} : Epilogue::claim(conv);
}

/// Where the weights for line `y` of a window are among those of one input channel, in the order of the result.
Ints columns_of_line(const Shape& filter, int64_t y) {
  Ints columns = multiples(filter[1] * filter[3], 1);
  for (int64_t& column : columns) column = (column % filter[1] * filter[2] + y) * filter[3] + column / filter[1];
  return columns;
}

Tensor pack(const Gemm& gemm, const Tensor& filter, const Ints& columns) {
  return gemm.packed(filter, multiples(filter.shape()[0], filter.size() / filter.shape()[0]), columns);
}

/// Each line of the image, times each line of the filter, is a line of the result.
class LineByLine {
 public:
  explicit LineByLine(const Site& site)
      : filter_(site.inputs[1]->constant()->shape()),
        epilogue_(site, site.root()),
        gemm_(filter_[1] * filter_[3], epilogue_) {
    for (int64_t y = 0; y < filter_[2]; ++y) {
      packed_.push_back(pack(gemm_, site.inputs[1]->constant()->load(), columns_of_line(filter_, y)));
    }
  }

  Launch prepare(const Signature& s) const {
    const Shape image = s.input_shape(0);
    const int64_t width = image[2], columns = gemm_.columns();
    const GemmPartition shares(gemm_, image[0] * image[1] * width, filter_[0]);
    const MatrixReader read(epilogue_.dtype(), filter_[0], shares.block_rows());
    const auto run = [=, this](const Call& call) {
      shares.for_each_block([&](int64_t worker, Range block, Range panels) {
        for_each_part(block, width, [&](int64_t line, Range own) {
          const Rows left =
              read(call.inputs[0], own, static_cast<std::byte*>(call.scratch) + worker * read.scratch_bytes());
          for (int64_t y = 0; y < filter_[2]; ++y) {
            const int64_t first = ((line * filter_[2] + y) * width + own.begin % width) * columns;
            gemm_(left, floats_of(packed_[y]), panels, epilogue_.advanced(epilogue_.target(call), first));
          }
        });
      });
    };
    return {run, shares.workers() * read.scratch_bytes()};
  }

 private:
  Shape filter_;
  Epilogue epilogue_;
  Gemm gemm_;
  std::vector<Tensor> packed_;
};

/// One product makes each pixel's whole window as a vector, from which the lines are then copied.
class WindowByWindow {
 public:
  explicit WindowByWindow(const Site& site) : filter_(site.inputs[1]->constant()->shape()) {
    Ints columns;
    for (int64_t y = 0; y < filter_[2]; ++y) {
      std::ranges::copy(columns_of_line(filter_, y), std::back_inserter(columns));
    }
    columns.resize(gemm_.columns());
    packed_ = pack(gemm_, site.inputs[1]->constant()->load(), columns);
  }

  Launch prepare(const Signature& s) const {
    const Shape image = s.input_shape(0);
    const GemmPartition shares(gemm_, image[0] * image[1] * image[2], filter_[0]);
    const MatrixReader read(DType::F32, filter_[0], shares.block_rows());
    const size_t own_bytes = read.scratch_bytes() + whole_cache_lines(shares.block_rows() * vector_bytes());
    const auto run = [=, this, width = image[2]](const Call& call) {
      shares.for_each_block([&](int64_t worker, Range block, Range panels) {
        std::byte *own = static_cast<std::byte*>(call.scratch) + worker * own_bytes,
                  *windows = own + read.scratch_bytes();
        gemm_(read(call.inputs[0], block, own), floats_of(packed_), panels, {windows});
        spread(reinterpret_cast<const float*>(windows), block, width, static_cast<float*>(call.outputs[0]));
      });
    };
    return {run, shares.workers() * own_bytes};
  }

 private:
  void spread(const float* windows, Range block, int64_t width, float* result) const {
    const int64_t lanes = gemm_.columns(), run = filter_[1] * filter_[3];
    for_each_part(block, width, [&](int64_t line, Range own) {
      for (int64_t lane = 0; lane < filter_[2] * run; ++lane) {
        const float* from = windows + (own.begin - block.begin) * lanes + lane;
        float* to = result + ((line * filter_[2] + lane / run) * width + own.begin % width) * run + lane % run;
        for (int64_t x = 0; x < own.size(); ++x) to[x * run] = from[x * lanes];
      }
    });
  }

  Shape filter_;
  Gemm gemm_{float_lanes(), Epilogue::none()};
  Tensor packed_;
};

Kernel compile_transposed(const Site& site) {
  return is_narrow(*site.inputs[1]->constant()) ? compile_layer<WindowByWindow>(site) : compile_layer<LineByLine>(site);
}

}  // namespace

KernelDef transposed_convolution_kernel() {
  return {tensor::kConvTransposeOp,
          {DType::F32, DType::BF16, DType::F16},
          compile_transposed,
          {std::string(tensor::kChannelsLast)},
          claim,
          true};
}

}  // namespace pirogue::jit
