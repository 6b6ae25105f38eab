#include <charconv>

#include "dialects/paddle/terms.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

constexpr int kF32 = 5;

/// `str_value` holds what the float attribute `value` cannot, such as a large int64.
Value* fill_value(Lowering& l) {
  const DType dtype = dtype_of_code(l.integer("dtype"));
  const std::string_view text = l.text("str_value");
  if (text.empty() || l.optional_input("ValueTensor")) return l.scalar(dtype, "value", "ValueTensor");
  int64_t whole = 0;
  if (const auto read = std::from_chars(text.begin(), text.end(), whole);
      is_integer(dtype) && read.ptr == text.end() && read.ec == std::errc()) {
    return tensor::constant(l, Tensor::of_ints(dtype, {}, {whole}));
  }
  double real = 0;
  if (std::from_chars(text.begin(), text.end(), real).ec != std::errc()) l.refuse("str_value");
  return tensor::scalar(l, dtype, real);
}

Values fill_constant(Lowering& l) {
  return {l(tensor::kBroadcastOp, {fill_value(l), l.sizes("shape", {"ShapeTensor", "ShapeTensorList"})})};
}

Values fill_constant_batch_size_like(Lowering& l) {
  Values sizes;
  for (const int64_t size : l.ints("shape")) {
    const bool is_batch = std::ssize(sizes) == l.integer("output_dim_idx");
    sizes.push_back(is_batch ? tensor::sizes_of(l, l.input("Input"), {l.integer("input_dim_idx")})
                             : tensor::sizes(l, {size}));
  }
  return {l(tensor::kBroadcastOp, {fill_value(l), l(tensor::kConcatOp, sizes)})};
}

Values fill_like(Lowering& l) {
  Value* x = l.input("X");
  const DType dtype = l.integer("dtype") < 0 ? x->dtype() : dtype_of_code(l.integer("dtype"));
  return {l(tensor::kBroadcastOp, {l.scalar(dtype, "value", "ValueTensor"), l(tensor::kShapeOp, {x})})};
}

Values assign_value(Lowering& l) { return {literal_values(l, dtype_of_code(l.integer("dtype")))}; }

Values shape(Lowering& l) {
  return {tensor::cast(l, l(tensor::kShapeOp, {l.input("Input")}), l.flag("gives_int64") ? DType::I64 : DType::I32)};
}

// Paddle leaves the elements uninitialised.
Values empty(Lowering& l) {
  Value* zero = tensor::scalar(l, dtype_of_code(l.integer("dtype")), 0);
  return {l(tensor::kBroadcastOp, {zero, l.sizes("shape", {"ShapeTensor", "ShapeTensorList"})})};
}

/// In f64, from `Start` and `Stop` rounded to `dtype`. Each half is counted from its own end, so that both are exact.
Term evenly_spaced(Lowering& l, DType dtype) {
  const auto end = [&](std::string_view slot) { return term(l, slot).reshape({}).cast(dtype).cast(DType::F64); };
  const Term start = end("Start"), stop = end("Stop"), count = term(l, "Num").reshape({}).cast(DType::I64);
  const Term indices = places_below(count), last = (count - 1).cast(DType::F64), i = indices.cast(DType::F64);
  const Term step = (stop - start) / max(last, 1);
  return select(indices < max(count / 2, 1), start + step * i, stop - step * (last - i));
}

Values linspace(Lowering& l) {
  const DType dtype = dtype_of_code(l.integer("dtype"));
  return {evenly_spaced(l, dtype).cast(dtype)};
}

Values logspace(Lowering& l) {
  const DType dtype = dtype_of_code(l.integer("dtype"));
  return {pow(term(l, "Base").reshape({}).cast(dtype).cast(DType::F64), evenly_spaced(l, dtype)).cast(dtype)};
}

}  // namespace

Value* literal_values(Lowering& l, DType dtype) {
  const Shape& shape = l.ints("shape");
  const Tensor& values = l.attr("values").as_tensor();
  Floats floats = is_float(values.dtype()) ? values.floats() : Floats{};
  Ints ints = is_float(values.dtype()) ? Ints{} : values.ints();
  for (const char* name : {"fp16_values", "fp32_values", "fp64_values"}) {
    if (floats.empty()) floats = l.attr(name).as_floats();
  }
  for (const char* name : {"bool_values", "int32_values", "int64_values"}) {
    if (ints.empty()) ints = l.ints(name);
  }
  return tensor::constant(l,
                          ints.empty() ? Tensor::of_floats(dtype, shape, floats) : Tensor::of_ints(dtype, shape, ints));
}

std::vector<AttrDef> with_literal_values(std::vector<AttrDef> attrs) {
  attrs.insert(attrs.end(), {{"shape", Ints{}},
                             {"values", Tensor(DType::F64, {0})},
                             {"fp16_values", Floats{}},
                             {"fp32_values", Floats{}},
                             {"fp64_values", Floats{}},
                             {"bool_values", Ints{}},
                             {"int32_values", Ints{}},
                             {"int64_values", Ints{}}});
  return attrs;
}

Rows creation_rows() {
  return {
      {"fill_constant",
       {"ShapeTensor", "ShapeTensorList", "ValueTensor"},
       {"Out"},
       {{"shape", Ints{}}, {"dtype", kF32}, {"value", 0.0}, {"str_value", ""}},
       fill_constant,
       {"full() {shape:intarray, value:f64, place, -str_value} or full_with_tensor(@value/ValueTensor, "
        "@shape/ShapeTensor/ShapeTensorList[]) {-str_value}",
        "{shape:i64}"}},
      {"fill_constant_batch_size_like",
       {"Input"},
       {"Out"},
       {{"shape", Kind::Ints},
        {"dtype", kF32},
        {"value", 0.0},
        {"str_value", ""},
        {"input_dim_idx", 0},
        {"output_dim_idx", 0}},
       fill_constant_batch_size_like,
       {"full_batch_size_like {value:f64, place, -str_value}"}},
      {"fill_any_like",
       {"X", "ValueTensor"},
       {"Out"},
       {{"dtype", -1}, {"value", 0.0}},
       fill_like,
       {"full_like(X, @value/ValueTensor) {place}", "{-ValueTensor}"}},
      {"fill_zeros_like", {"X"}, {"Out"}, {{"dtype", -1}, {"value", 0.0}}, fill_like, {"-", "-"}},
      {"assign_value",
       {},
       {"Out"},
       with_literal_values({{"dtype", kF32}}),
       assign_value,
       {"() {values:f64, place, -*_values}", "{int64_values:i64, fp64_values:f64, -fp16_values, -values}"}},
      {"assign", {"X"}, {"Out"}, {}, [](Lowering& l) { return Values{l.input("X")}; }, {"assign or assign_array(X<>)"}},
      {"share_data", {"X"}, {"Out"}, {}, [](Lowering& l) { return Values{l.input("X")}; }},
      {"shape",
       {"Input"},
       {"Out"},
       {{"gives_int64", false}},
       shape,
       {"shape64 {gives_int64==true} or shape {-gives_int64}", "{-gives_int64}"}},
      {"empty",
       {"ShapeTensor", "ShapeTensorList"},
       {"Out"},
       {{"shape", Ints{}}, {"dtype", kF32}},
       empty,
       {"(@shape/ShapeTensor/ShapeTensorList[]) {place}", "{shape:i64}"}},
      {"linspace", {"Start", "Stop", "Num"}, {"Out"}, {{"dtype", kF32}}, linspace, {"{place}"}},
      {"logspace", {"Start", "Stop", "Num", "Base"}, {"Out"}, {{"dtype", kF32}}, logspace, {"{place}"}},
  };
}

}  // namespace pirogue::paddle
