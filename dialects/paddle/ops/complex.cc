// Complex tensors: the ops that make them and take them apart, and what other ops mean on them.

#include "dialects/paddle/ops/complex.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "dialects/paddle/terms.h"
#include "dialects/tensor/complex.h"

namespace pirogue::paddle {
namespace {

using tensor::Complex;

bool is_complex(const Lowering& l, std::string_view slot) {
  return std::ranges::count(l.attr(kComplexSlots).as_strings(), slot) > 0;
}

/// A real tensor gets an imaginary part of zeros.
Complex complex_term(Lowering& l, std::string_view slot) {
  const Term x = term(l, slot);
  return is_complex(l, slot) ? Complex::of_pairs(x) : Complex{x, x.filled({x.shape()}, 0)};
}

std::string_view slot_of(const Lowering& l, size_t operand) {
  const Strings& slots = l.attr("slots").as_strings();
  return slots.empty() ? l.row().inputs[operand] : slots[operand];
}

/// The op's attributes, for one part of its result. The numbers that it adds or fills with are real, unless `values`
/// has pairs.
Attributes attributes_for(const Lowering& l, int64_t part) {
  Attributes attributes = l.op().attrs();
  for (auto& [name, value] : attributes) {
    if (name == kComplexSlots) value = Strings{};
    if (name.ends_with("dtype") && is_complex_code(value.as_int())) {
      value = code_of_dtype(dtype_of_code(value.as_int()));
    }
    if (part == 1 && (name == "bias" || (name.ends_with("value") && value.kind() == Kind::Float))) value = 0.0;
    if (part == 1 && name == "str_value") value = "";
    if (name != "values") continue;
    const Floats given = value.as_tensor().floats();
    const size_t width = value.as_tensor().shape().size() == 2 ? 2 : 1;
    Floats own(given.size() / width);
    for (size_t i = 0; i < own.size(); ++i) own[i] = width == 2 || part == 0 ? given[i * width + part] : 0;
    value = Tensor::of_floats(DType::F64, {std::ssize(own)}, own);
  }
  return attributes;
}

/// The op on one part of each complex operand.
Terms on_part(Lowering& l, int64_t part) {
  Terms operands = tensor::terms_of(l, l.op().operands());
  for (size_t i = 0; i < operands.size(); ++i) {
    Term& x = operands[i];
    if (is_complex(l, slot_of(l, i))) {
      x = x.at(part, -1);
    } else if (part == 1 && is_float(x.dtype()) && slot_of(l, i) != "ScaleTensor") {
      x = x.filled({x.shape()}, 0);
    }
  }
  return tensor::terms_of(l, l.create(l.op().name(), values_of(operands), attributes_for(l, part)).results());
}

Values of_real_part(Lowering& l) { return values_of(on_part(l, 0)); }

/// For an op that moves or adds elements.
Values linear(Lowering& l) {
  const Terms real = on_part(l, 0), imag = on_part(l, 1);
  Values results;
  for (size_t i = 0; i < real.size(); ++i) results.push_back(Complex{real[i], imag[i]}.pairs());
  return results;
}

/// For a product: a term for each choice of a part from each complex operand.
Values multilinear(Lowering& l) {
  constexpr size_t kMostFactors = 4;
  const Terms factors = tensor::terms_of(l, l.op().operands());
  if (factors.size() > kMostFactors) fail("a product of {} complex tensors is not supported", factors.size());
  Complex sum = {0, 0};
  for (unsigned imaginary = 0; imaginary < 1U << factors.size(); ++imaginary) {
    Terms operands;
    for (size_t i = 0; i < factors.size(); ++i) {
      const unsigned part = imaginary >> i & 1;
      if (is_complex(l, slot_of(l, i))) operands.push_back(factors[i].at(part, -1));
      if (!is_complex(l, slot_of(l, i)) && part == 0) operands.push_back(factors[i]);
    }
    if (operands.size() < factors.size()) continue;
    const int power = std::popcount(imaginary);
    const Term next(l, l(l.op().name(), values_of(operands), attributes_for(l, 0)));
    Term& part = power % 2 == 0 ? sum.real : sum.imag;
    part = part.is_number() ? next : power % 4 < 2 ? part + next : part - next;
  }
  return {sum.pairs()};
}

// In f64, where the squares of f32 neither overflow nor vanish.
Term modulus(const Complex& z) { return z.real.like(sqrt(z.cast(DType::F64).squared_norm())); }
Complex reciprocal(const Complex& z) { return z.conjugate() * (1 / z.squared_norm()); }
Complex exponential(const Complex& z) { return Complex::unit(z.imag) * exp(z.real); }
Complex logarithm(const Complex& z) { return {log(modulus(z)), z.angle()}; }
Complex square(const Complex& z) { return z * z; }
Complex root(const Complex& z) { return Complex::unit(z.angle() / 2) * sqrt(modulus(z)); }
Complex sine(const Complex& z) { return {sin(z.real) * cosh(z.imag), cos(z.real) * sinh(z.imag)}; }
Complex cosine(const Complex& z) { return {cos(z.real) * cosh(z.imag), -sin(z.real) * sinh(z.imag)}; }
Complex direction(const Complex& z) { return z * select(modulus(z) == 0, 0, 1 / modulus(z)); }

template <Complex (*function)(const Complex&)>
Values unary(Lowering& l) {
  return {function(complex_term(l, "X").cast(DType::F64)).cast(l.input("X")->dtype()).pairs()};
}

Values division(Lowering& l) {
  const Complex y = complex_term(l, "Y").cast(DType::F64);
  return {(complex_term(l, "X").cast(DType::F64) * reciprocal(y)).cast(l.input("X")->dtype()).pairs()};
}

Values power(Lowering& l) {
  const Complex z = complex_term(l, "X").cast(DType::F64);
  const Complex exponent = l.row().type == "pow"
                               ? Complex{z.real.with(l.scalar(DType::F64, "factor", "FactorTensor")), z.real.like(0)}
                               : complex_term(l, "Y").cast(DType::F64);
  const Complex y = exponential(logarithm(z) * exponent);
  const Term is_zero = z.squared_norm() == 0;
  return {Complex{select(is_zero, pow(0, exponent.real), y.real), select(is_zero, 0, y.imag)}
              .cast(l.input("X")->dtype())
              .pairs()};
}

Values absolute(Lowering& l) { return {modulus(complex_term(l, "X"))}; }

/// For a test that holds if it does on both parts, or with `Max` on either.
template <Reduction kind>
Values test(Lowering& l) {
  return {Complex{on_part(l, 0)[0], on_part(l, 1)[0]}.pairs().reduce(kind, {-1}).squeeze({-1})};
}

Values cast(Lowering& l) {
  const int64_t code = l.integer("out_dtype");
  if (is_complex_code(code)) return {complex_term(l, "X").cast(dtype_of_code(code)).pairs()};
  return dtype_of_code(code) == DType::Bool ? test<Reduction::Max>(l) : of_real_part(l);
}

/// For an op whose own lowering takes pairs.
Values as_it_is(Lowering& l) { return l.row().lower(l); }

using Lowerings = std::map<std::string_view, Values (*)(Lowering&)>;

Lowerings complex_lowerings() {
  Lowerings table = {{"abs", absolute},
                     {"cast", cast},
                     {"cos", unary<cosine>},
                     {"elementwise_div", division},
                     {"elementwise_pow", power},
                     {"equal", test<Reduction::Min>},
                     {"exp", unary<exponential>},
                     {"isfinite_v2", test<Reduction::Min>},
                     {"isinf_v2", test<Reduction::Max>},
                     {"isnan_v2", test<Reduction::Max>},
                     {"log", unary<logarithm>},
                     {"not_equal", test<Reduction::Max>},
                     {"pow", power},
                     {"reciprocal", unary<reciprocal>},
                     {"sign", unary<direction>},
                     {"sin", unary<sine>},
                     {"sqrt", unary<root>},
                     {"square", unary<square>}};
  const auto add = [&](Values (*lower)(Lowering&), std::string_view types) {
    for (size_t start = 0, end = 0; end != types.npos; start = end + 1) {
      end = types.find(' ', start);
      table[types.substr(start, end - start)] = lower;
    }
  };
  add(as_it_is,
      "angle as_complex as_real assign complex conj fft_c2c fft_c2r fft_r2c imag lod_array_length read_from_array real "
      "share_data stft write_to_array");
  add(of_real_part, "is_empty shape size");
  add(multilinear, "bmm einsum elementwise_mul kron matmul_v2 mv");
  add(linear,
      "assign_value broadcast_tensors concat cumsum diag_v2 diagonal elementwise_add elementwise_sub empty "
      "expand_as_v2 expand_v2 fill_any_like fill_constant flatten_contiguous_range flip frame gather gather_nd "
      "index_put index_select masked_fill masked_select overlap_add pad pad3d reduce_mean reduce_sum repeat_interleave "
      "reshape2 roll scale set_value slice split squeeze2 stack strided_slice sum take_along_axis tile trace "
      "transpose2 tril_triu unbind unsqueeze2 unstack where");
  return table;
}

Values from_parts(Lowering& l) {
  const Term real = term(l, "X"), imag = term(l, "Y");
  return {Complex{real.broadcast({imag.shape()}), imag.broadcast({real.shape()})}.pairs()};
}

Values reinterpret(Lowering& l) {
  const Term x = term(l, "X");
  return {x.checked(x.size(-1) == 2, "the last axis must hold pairs")};
}

Values real(Lowering& l) { return {complex_term(l, "X").real}; }
Values imag(Lowering& l) { return {complex_term(l, "X").imag}; }
Values conj(Lowering& l) { return {is_complex(l, "X") ? complex_term(l, "X").conjugate().pairs() : term(l, "X")}; }

Values angle(Lowering& l) {
  const Complex z = complex_term(l, "X");
  return {is_complex(l, "X") ? z.angle() : Complex{select(z.real == 0, 0, z.real), z.imag}.angle()};
}

}  // namespace

Values lower_complex(Lowering& l) {
  static const Lowerings kLowerings = complex_lowerings();
  const auto found = kLowerings.find(l.row().type);
  if (found == kLowerings.end()) fail("complex tensors are not supported");
  return found->second(l);
}

Rows complex_rows() {
  const auto of_one = [](std::string_view type, Values (*lower)(Lowering&)) {
    return Row{type, {"X"}, {"Out"}, {}, lower, read_only()};
  };
  return {{"complex", {"X", "Y"}, {"Out"}, {}, from_parts, read_only()},
          of_one("as_complex", reinterpret),
          of_one("as_real", reinterpret),
          of_one("real", real),
          of_one("imag", imag),
          of_one("conj", conj),
          of_one("angle", angle)};
}

}  // namespace pirogue::paddle
