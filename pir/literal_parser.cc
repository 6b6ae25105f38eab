#include "pir/literal_parser.h"

#include <cctype>

#include "pir/program.h"
#include "support/text.h"

namespace pirogue {
namespace {

void check_depth(int depth) {
  if (depth > kMaxNesting) fail("nesting is deeper than the limit of {}", kMaxNesting);
}

}  // namespace

Dim LiteralParser::dim(int depth) {
  Dim sum = term(depth);
  while (in_.peek() == '+' || in_.peek() == '-') {
    const int64_t sign = in_.accept("+") || !in_.accept("-") ? 1 : -1;
    sum = sum + term(depth) * sign;
  }
  return sum;
}

Dim LiteralParser::term(int depth) {
  Dim result = factor(depth);
  while (true) {
    if (in_.accept("*")) {
      result = result * factor(depth);
    } else if (in_.accept("/")) {
      result = result / factor(depth);
    } else {
      return result;
    }
  }
}

Dim LiteralParser::factor(int depth) {
  check_depth(depth);
  if (in_.accept("?")) return Dim::unknown();
  if (in_.accept("-")) return factor(depth + 1) * -1;
  if (std::isdigit(static_cast<unsigned char>(in_.peek()))) return in_.integer();
  const std::string name = in_.peek() == '(' ? "" : in_.word();
  if (!in_.accept("(")) return Dim::symbol(name);
  Dims arguments;
  in_.list_until(")", [&] { arguments.push_back(dim(depth + 1)); });
  if (name.empty() && arguments.size() == 1) return arguments[0];
  if (name == "min" && arguments.size() == 2) return min(arguments[0], arguments[1]);
  if (name == "max" && arguments.size() == 2) return max(arguments[0], arguments[1]);
  if (name == "broadcast" && arguments.size() == 2) return broadcast(arguments[0], arguments[1]);
  fail("{}({}) is not a size", name, join(arguments));
}

DType LiteralParser::dtype() {
  const std::string name = in_.word();
  const auto dtype = dtype_named(name);
  if (!dtype) fail("unknown dtype {}", quote(name));
  return *dtype;
}

Type LiteralParser::type(int depth) {
  check_depth(depth);
  if (in_.accept("none")) return {};
  if (in_.accept("!")) {
    const TypeDef& def = context_.type(in_.word());
    std::vector<Type> parameters;
    in_.expect("<");
    in_.list_until(">", [&] { parameters.push_back(type(depth + 1)); });
    if (parameters.size() != def.parameters) fail("{} takes {} types", def.name, def.parameters);
    return Type::of_dialect(def.name, std::move(parameters));
  }
  const DType element = dtype();
  if (!in_.accept("[")) return Type::scalar(element);
  if (in_.accept("*")) {
    in_.expect("]");
    return Type::unranked(element);
  }
  Dims dims;
  in_.list_until("]", [&] { dims.push_back(dim()); });
  return Type::tensor(element, std::move(dims));
}

Attribute LiteralParser::list() {
  in_.expect("[");
  if (in_.peek() == '"') {
    Strings strings;
    in_.list_until("]", [&] { strings.push_back(in_.string()); });
    return strings;
  }
  Ints ints;
  Floats floats;
  in_.list_until("]", [&] {
    const Attribute number = in_.number();
    if (number.kind() == Attribute::Kind::Int) ints.push_back(number.as_int());
    floats.push_back(number.converted_to(Attribute::Kind::Float).as_float());
  });
  return ints.size() == floats.size() ? Attribute(std::move(ints)) : Attribute(std::move(floats));
}

Weight LiteralParser::tensor(bool is_weight) {
  in_.expect("<");
  const Type stated = type();
  const auto shape = stated.static_shape();
  if (!shape) fail("a constant needs fixed sizes, found {}", stated);
  in_.expect(",");
  Weight result;
  if (is_weight) {
    result = weights_(in_.string(), stated);
    if (!Attribute(result).is_weight()) fail("a tensor as small as {} is written dense<...>", stated);
  } else if (is_float(stated.dtype())) {
    result = Tensor::of_floats(stated.dtype(), *shape, list().converted_to(Attribute::Kind::Floats).as_floats());
  } else {
    result = Tensor::of_ints(stated.dtype(), *shape, list().as_ints());
  }
  in_.expect(">");
  return result;
}

Attribute LiteralParser::attribute() {
  if (in_.peek() == '"') return in_.string();
  if (in_.peek() == '[') return list();
  if (in_.accept("true")) return true;
  if (in_.accept("false")) return false;
  if (in_.accept("dense")) return tensor(false);
  if (in_.accept("weight")) return tensor(true);
  if (in_.accept("dims")) {
    Dims dims;
    in_.expect("<");
    in_.list_until(">", [&] { dims.push_back(dim()); });
    return dims;
  }
  for (const DType dtype : kAllDTypes) {
    if (in_.accept(name_of(dtype))) return dtype;
  }
  return in_.number();
}

}  // namespace pirogue
