#include "tests/support/random_kernel.h"

#include <random>

#include "dialects/expr/scalar.h"
#include "dialects/expr/statements.h"

namespace pirogue::test {
namespace {

using expr::Scalar;

Scalar apply_op(std::string_view short_name, std::initializer_list<Scalar> operands) {
  return Scalar::apply(fmt::format("expr.{}", short_name), operands);
}

class KernelMaker {
 public:
  KernelMaker(Program& kernel, uint64_t seed, DType dtype) : b_(kernel.body()), random_(seed), stored_(dtype) {
    for (const char* name : {"a", "b", "out", "totals"}) {
      buffers_.push_back(kernel.add_input(name, Type::unranked(dtype)));
    }
    for (const int number : {0, 1}) indices_.push_back(b_("expr.size", {}, {{"index", number}}));
  }

  void build(bool reduces) {
    const DType dtype = wide(stored_);
    const std::string_view reduction =
        is_integer(dtype) ? pick({"add", "mul", "maximum"}) : pick({"minimum", "maximum"});
    Value* zero = expr::index(b_, 0);
    expr::build_for(b_, zero, indices_[0], 1, {}, [&](Value* row, const Values&) {
      const Values initial = reduces ? Values{number(dtype).value()} : Values{};
      const auto trip = [&](Value* column, const Values& carried) {
        indices_.insert(indices_.end(), {row, column});
        const Scalar element = expression(dtype, 4);
        b_.create("expr.store", {buffers_[2], own_place().value(), element.cast(stored_).value()});
        return reduces ? Values{apply_op(reduction, {{b_, carried[0]}, element}).value()} : Values{};
      };
      const expr::Loop columns = expr::build_for(b_, zero, indices_[1], 1, initial, trip);
      if (reduces) b_.create("expr.store", {buffers_[3], row, Scalar(b_, columns.op().result()).cast(stored_).value()});
      return Values{};
    });
    b_.create("expr.yield", {});
  }

 private:
  size_t below(size_t count) { return random_() % count; }
  std::string_view pick(std::initializer_list<std::string_view> names) { return names.begin()[below(names.size())]; }
  DType any_dtype() { return kAllDTypes[below(kAllDTypes.size())]; }

  Scalar own_place() { return Scalar(b_, indices_[2]) * Scalar(b_, indices_[1]) + Scalar(b_, indices_[3]); }

  Scalar number(DType dtype) {
    const double value = (static_cast<double>(below(25)) - (is_float(dtype) || is_signed(dtype) ? 8 : 0)) / 2;
    return {b_, expr::constant(b_, Tensor::of_floats(dtype, {}, {value}))};
  }

  /// Arithmetic on sizes and counters, for the simplifier to work on.
  Scalar index(int depth) {
    if (depth > 0) {
      return apply_op(pick({"add", "sub", "mul", "div", "rem", "min", "max"}), {index(depth - 1), index(below(depth))});
    }
    return below(4) == 0 ? number(DType::I64) : below(5) == 0 ? own_place() : Scalar(b_, indices_[below(4)]);
  }

  Scalar load() {
    const Scalar last = Scalar(b_, indices_[0]) * Scalar(b_, indices_[1]) - 1;
    const Scalar place = below(2) == 0 ? own_place() : clamp(index(2), 0, last);
    return {b_, b_("expr.load", {buffers_[below(2)], place.value()})};
  }

  Scalar expression(DType dtype, int depth) {
    if (depth == 0) return below(8) == 0 ? number(dtype) : (below(6) == 0 ? index(3) : load()).cast(dtype);
    if (is_half(dtype)) return expression(DType::F32, depth).cast(dtype);
    const auto operand = [&](DType of) { return expression(of, depth - 1); };
    switch (below(10)) {
      case 0:
        return operand(any_dtype()).cast(dtype);
      case 1:
        return apply_op("select", {comparison(depth), operand(dtype), operand(dtype)});
      case 2: {
        const auto side = [&] { return Values{operand(dtype).value()}; };
        return {b_, expr::build_if(b_, comparison(depth).value(), side, side)[0]};
      }
      case 3:
        return reinterpreted(dtype, depth);
      default:
        break;
    }
    if (dtype == DType::Bool) {
      return apply_op(pick({"and", "or", "xor", "ne"}), {comparison(depth), operand(dtype)});
    }
    if (below(5) == 0) {
      return apply_op(is_float(dtype) ? pick({"neg", "abs", "sqrt", "floor", "ceil", "rint"}) : pick({"neg", "abs"}),
                      {operand(dtype)});
    }
    const std::string_view name =
        is_integer(dtype) && below(3) == 0
            ? pick({"and", "or", "xor", "shl", "shr"})
            : pick({"add", "add", "sub", "sub", "mul", "div", "rem", "min", "max", "minimum", "maximum"});
    return apply_op(name, {operand(dtype), operand(dtype)});
  }

  Scalar comparison(int depth) {
    const DType dtype = wide(below(2) == 0 ? stored_ : any_dtype());
    return apply_op(pick({"lt", "lt", "le", "le", "eq", "ne"}), {expression(dtype, depth / 2), expression(dtype, 0)});
  }

  // Only from integers, since the bits of a NaN are each consumer's own affair.
  Scalar reinterpreted(DType dtype, int depth) {
    if (dtype == DType::Bool) return comparison(depth);
    DType from = any_dtype();
    while (!is_integer(from) || size_of(from) != size_of(dtype)) from = any_dtype();
    return expression(from, depth - 1).bitcast(dtype);
  }

  Builder b_;
  std::mt19937_64 random_;
  DType stored_;
  /// The latter holds the rows, the columns, and then the counter of each.
  Values buffers_, indices_;
};

}  // namespace

Program random_kernel(Context& context, uint64_t seed, DType dtype, bool reduces) {
  Program kernel(context);
  KernelMaker(kernel, seed, dtype).build(reduces);
  return kernel;
}

}  // namespace pirogue::test
