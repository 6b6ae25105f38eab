#include <algorithm>
#include <cstring>
#include <utility>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/slice_range.h"
#include "dialects/tensor/tensor.h"
#include "kernels/combiner.h"
#include "kernels/reference/kernels.h"
#include "kernels/slice_region.h"

namespace pirogue::reference {
namespace {

Run slice(const Operation& op, const Signature& s) {
  return [region = SliceRegion(op, s), dtype = s.output_dtype(),
          copy = std::optional<StridedCopy>()](const Call& call) mutable {
    const int64_t offset = region.locate(call);
    if (region.take_resized() || !copy) {
      copy.emplace(dtype, region.shape(), region.strides(), dense_strides(region.shape()));
    }
    (*copy)(call.inputs[0], offset, call.outputs[0], 0);
  };
}

Run update_slice(const Operation& op, const Signature& s) {
  return [region = SliceRegion(op, s), dtype = s.output_dtype(), value = s.input_shape(1),
          copy = std::optional<StridedCopy>()](const Call& call) mutable {
    const int64_t offset = region.locate(call);
    if (region.take_resized()) copy.reset();
    if (!copy) copy.emplace(dtype, region.shape(), region.strides_of_value(value), region.strides());
    (*copy)(call.inputs[1], 0, call.outputs[0], offset);
  };
}

/// A non-zero `Block` makes the copy's size a compile-time constant.
template <size_t Block>
void copy_blocks(const std::byte* from, const Ints& indices, size_t block, std::byte* to) {
  if constexpr (Block != 0) block = Block;
  for (size_t i = 0; i < indices.size(); ++i) std::memcpy(to + i * block, from + indices[i] * block, block);
}

Run gather(const Operation& op, const Signature& s) {
  const AroundAxis x = around_axis(s.input_shape(0), op.attr(kAxisAttr));
  const size_t block = x.inner * size_of(s.output_dtype());
  return [x, block,
          copy = block == 4   ? copy_blocks<4>
                 : block == 8 ? copy_blocks<8>
                              : copy_blocks<0>,
          indices = Ints(element_count(s.input_shape(1))), index_dtype = s.input_dtype(1),
          wraps = op.attr(kNegativeWrapsAttr)](const Call& call) mutable {
    load_elements(index_dtype, call.inputs[1], indices.size(), indices.data());
    for (int64_t& coord : indices) coord = tensor::checked_index(coord, x.size, wraps);
    for (int64_t outer = 0; outer < x.outer; ++outer) {
      copy(static_cast<const std::byte*>(call.inputs[0]) + outer * x.size * block, indices, block,
           static_cast<std::byte*>(call.outputs[0]) + outer * indices.size() * block);
    }
  };
}

template <class Wide>
class Scatter {
 public:
  Scatter(const Operation& op, const Signature& s)
      : x_(around_axis(s.input_shape(0), op.attr(kAxisAttr))),
        count_(element_count(s.input_shape(1))),
        index_dtype_(s.input_dtype(1)),
        dtype_(s.output_dtype()),
        updates_(updates_of(op, s)),
        kind_(op.attr(kKindAttr)),
        how_(combiner<Wide>(kind_)),
        wraps_(op.attr(kNegativeWrapsAttr)) {}

  void operator()(const Call& call) const {
    for (int64_t outer = 0; outer < x_.outer; ++outer) {
      scatter_sums_in_f64(kind_, dtype_, count_) ? accumulate_wide(call, outer) : update_in_order(call, outer);
    }
  }

 private:
  static LoopNest updates_of(const Operation& op, const Signature& s) {
    const Shape indices = s.input_shape(1);
    Shape updates = s.input_shape(0);
    updates.insert(updates.erase(updates.begin() + s.inputs[0].type.axis(op.attr(kAxisAttr))), indices.begin(),
                   indices.end());
    return {updates, {broadcast_strides(s.input_shape(2), updates)}};
  }

  int64_t coord_of(const Call& call, int64_t index) const {
    return tensor::checked_index(integer_at(index_dtype_, call.inputs[1], index), x_.size, wraps_);
  }
  std::byte* slice_at(const Call& call, int64_t outer, int64_t coord) const {
    return static_cast<std::byte*>(call.outputs[0]) + (outer * x_.size + coord) * x_.inner * size_of(dtype_);
  }
  Wide update_at(const Call& call, int64_t outer, int64_t index, int64_t inner) const {
    const int64_t at = (outer * count_ + index) * x_.inner + inner;
    const int64_t source =
        updates_.row_offset(0, at / updates_.columns()) + at % updates_.columns() * updates_.column_stride(0);
    Wide update = 0;
    load_elements(dtype_, static_cast<const std::byte*>(call.inputs[2]) + source * size_of(dtype_), 1, &update);
    return update;
  }

  void update_in_order(const Call& call, int64_t outer) const {
    for (int64_t index = 0; index < count_; ++index) {
      std::byte* target = slice_at(call, outer, coord_of(call, index));
      for (int64_t inner = 0; inner < x_.inner; ++inner, target += size_of(dtype_)) {
        Wide old = 0;
        load_elements(dtype_, target, 1, &old);
        const Wide next = how_.combine(old, update_at(call, outer, index, inner));
        store_elements(dtype_, &next, 1, target);
      }
    }
  }

  /// Accumulates each updated slice in the wide type, and rounds once.
  void accumulate_wide(const Call& call, int64_t outer) const {
    const Array<Wide> totals(std::min(count_, x_.size) * x_.inner);
    const Array<Wide*> total_of(x_.size);
    Wide* unused = totals.data();
    for (int64_t index = 0; index < count_; ++index) {
      const int64_t coord = coord_of(call, index);
      Wide*& total = total_of[coord];
      if (!total) {
        load_elements(dtype_, slice_at(call, outer, coord), x_.inner, total = std::exchange(unused, unused + x_.inner));
      }
      for (int64_t inner = 0; inner < x_.inner; ++inner) total[inner] += update_at(call, outer, index, inner);
    }
    for (int64_t coord = 0; coord < x_.size; ++coord) {
      if (total_of[coord]) store_elements(dtype_, total_of[coord], x_.inner, slice_at(call, outer, coord));
    }
  }

  AroundAxis x_;
  int64_t count_;
  DType index_dtype_, dtype_;
  LoopNest updates_;
  Reduction kind_;
  Combiner<Wide> how_;
  bool wraps_;
};

Run scatter(const Operation& op, const Signature& s) {
  return is_float(s.output_dtype()) ? Run(Scatter<double>(op, s)) : Run(Scatter<int64_t>(op, s));
}

Run one_hot(const Operation& op, const Signature& s) {
  return [count = element_count(s.input_shape(0)), depth = s.output_shape().back(), index_dtype = s.input_dtype(0),
          dtype = s.output_dtype(), lenient = op.attr(kLenientAttr)](const Call& call) {
    auto* out = static_cast<std::byte*>(call.outputs[0]);
    std::memset(out, 0, count * depth * size_of(dtype));
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = integer_at(index_dtype, call.inputs[0], i), one = 1;
      if (lenient && (index < 0 || index >= depth)) continue;
      store_elements(dtype, &one, 1, out + (i * depth + tensor::checked_index(index, depth, false)) * size_of(dtype));
    }
  };
}

}  // namespace

Kernels indexing_kernels() {
  return {plain<slice>(tensor::kSliceOp), plain<update_slice>(tensor::kUpdateSliceOp), plain<gather>(tensor::kGatherOp),
          plain<scatter>(tensor::kScatterOp), plain<one_hot>(tensor::kOneHotOp)};
}

}  // namespace pirogue::reference
