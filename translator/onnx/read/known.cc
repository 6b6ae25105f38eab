#include "translator/onnx/read/known.h"

#include "dialects/tensor/ops.h"
#include "pir/inference.h"

namespace pirogue::onnx::reading {

std::optional<Floats> known_reals(const Term& x) {
  if (const auto integers = tensor::known_elements(x)) return Floats(integers->begin(), integers->end());
  if (x.type().has_rank() && product(x.type().dims()) == 0) return Floats();
  const Value* value = x;
  std::vector<DType> casts;
  while (value->producer(tensor::kCastOp) || (value->producer() && value->producer()->has(Trait::View))) {
    casts.insert(casts.begin(), value->dtype());
    value = value->producer()->operand(0);
  }
  if (!value->constant() || value->constant()->size() > kMaxTrackedElements) return std::nullopt;
  Floats elements = value->constant()->floats();
  for (const DType dtype : casts) {
    for (double& element : elements) element = round_to(dtype, element);
  }
  return elements;
}

std::optional<Ints> known_integers(const Term& x) {
  if (auto integers = tensor::known_elements(x)) return integers;
  const auto reals = known_reals(x);
  if (!reals) return std::nullopt;
  Ints integers;
  for (const double real : *reals) integers.push_back(truncate(real));
  return integers;
}

std::optional<double> known_number(const Term& x) {
  const auto reals = known_reals(x);
  return reals && reals->size() == 1 ? std::optional(reals->front()) : std::nullopt;
}

bool is_size_of(const Term& size, const Term& x, int64_t axis) {
  return size.facts().elements && provably_equal(size.facts().elements->front(), x.type().dim(axis));
}

int64_t length_of(const Term& list, std::string_view what) {
  const auto shape = list.type().static_shape();
  if (!shape) fail("the number of {} must be known when the model is read, found {}", what, list.type());
  if (element_count(*shape) > kMaxTrackedElements) fail("there are too many {}: {}", what, list.type());
  return element_count(*shape);
}

Term as_scalar(const Term& x) { return x.type().has_rank() && x.rank() == 0 ? x : x.reshape({}); }

Term wrapped_axes(const Term& axes, const Term& rank) { return axes.iota(rank).gather(axes); }

Term axis_mask(const Term& axes, const Term& rank) {
  return axes.integer(0).broadcast({rank}).scatter(Reduction::Set, wrapped_axes(axes, rank), 1) == 1;
}

Term without_axes(const Term& x, const Term& axes) {
  if (const auto known = known_integers(axes)) return x.squeeze(*known);
  const Term kept = axis_mask(axes, x.rank()).cast(DType::I64).order(x.rank() - axes.size(0));
  return x.reshape({x.shape().gather(kept)});
}

}  // namespace pirogue::onnx::reading
