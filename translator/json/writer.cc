#include "translator/json/writer.h"

#include <algorithm>
#include <unordered_map>

#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "dialects/cf/state.h"
#include "dialects/paddle/export/signature_choice.h"
#include "support/text.h"
#include "translator/json/wire.h"
#include "translator/paddle/sequence_offsets.h"
#include "translator/paddle/writing.h"

namespace pirogue::json {
namespace {

using Kind = Attribute::Kind;
using paddle::Signature;
using Jsons = std::vector<Json>;
using Ids = std::vector<Id>;

constexpr int kVersion = 4, kAnywhere = 0, kHost = 1;

Json place(int where) { return named_attr("place", where, "place"); }
Json dtype_attr(DType dtype) { return named_attr("dtype", paddle::code_of_dtype(dtype), "dtype"); }

Json flags(std::string_view name, size_t count) {
  return {{"N", name}, {"AT", {{"#", "0.a_array"}, {"D", Jsons(count, {{"#", "0.a_bool"}, {"D", true}})}}}};
}

Jsons types_of(const Values& values) {
  Jsons types;
  for (const Value* value : values) types.push_back(json_of(type_to_declare(value)));
  return types;
}

/// Whether nothing else needs this initial value of a loop. Lists that are needed have been copied already.
bool may_overwrite(const Operation& loop, const Value* initial) {
  const Operation* producer = initial->producer();
  return cf::is_list(initial->type()) || (producer && !initial->constant() && !producer->is(cf::kStateOp) &&
                                          initial->block() == &loop.block() && initial->sole_user());
}

class Writer {
 public:
  Writer(const Program& program, Weights& weights, const std::set<std::string>& optimizer_state)
      : program_(program), weights_(weights), optimizer_state_(optimizer_state) {}

  Json write() {
    for (const auto& [name, op] : cf::state_variables(program_)) add_state(name, *op);
    for (const Value* input : program_.inputs()) add_input(input);
    for (const std::string& name : program_.output_names()) names_.take(name);
    add_ops(program_.body());
    for (const Operation& op : program_.body()) {
      if (!op.is(cf::kSetStateOp)) continue;
      add("1.assign_out_", ids_of({op.operand(1), op.operand(0)}), {}, types_of({op.operand(0)}));
    }
    int column = 0;
    for (const size_t i : offsets_.plain_outputs(program_, true)) {
      const Values output = {program_.outputs()[i]};
      add("1.fetch", ids_of(output), {named_attr("name", program_.output_names()[i]), named_attr("col", column++)},
          types_of(output));
      ops_.back()["OA"].push_back(flags("persistable", 1));
    }
    if (weights_.empty()) add_parameter(std::string(kIdleWeight), idle_weight());
    ops_.insert(ops_.begin(), parameters_.begin(), parameters_.end());
    return {{"base_code", {{"magic", "pir"}, {"trainable", true}, {"version", kVersion}}},
            {"program", {{"regions", Jsons{region_of({})}}}}};
  }

 private:
  Ids add(const std::string& name, const Ids& operands, const Jsons& attrs, const Jsons& types) {
    Jsons inputs, outputs;
    Ids results;
    for (const Id id : operands) inputs.push_back({{"%", id}});
    for (const Json& type : types) outputs.push_back({{"%", results.emplace_back(++last_result_)}, {"TT", type}});
    ops_.push_back({{"#", name},
                    {"I", inputs},
                    {"A", attrs},
                    {"O", outputs},
                    {"OA", types.empty() ? Jsons{} : Jsons{flags("stop_gradient", types.size())}}});
    return results;
  }

  Ids ids_of(const Values& values) const {
    Ids ids;
    for (const Value* value : values) ids.push_back(written_as(ids_, value));
    return ids;
  }

  void bind(const Values& values, const Ids& ids) {
    for (size_t i = 0; i < values.size(); ++i) ids_[values[i]] = ids[i];
  }

  /// Moves the ops written so far into a new region.
  Json region_of(const Jsons& arguments) {
    const int number = region_count_++;
    const Json block = {{"#", fmt::format("block_{}", number)}, {"args", arguments}, {"ops", std::exchange(ops_, {})}};
    return {{"#", fmt::format("region_{}", number)}, {"blocks", Jsons{block}}};
  }

  void add_input(const Value* input) {
    if (input->name().ends_with(kOffsetsSuffix)) {
      fail("the input {} holds sequence offsets, which Paddle 3's inputs lack", quote(input->name()));
    }
    if (weights_.contains(input->name())) fail("the input {} has the name of a variable", quote(input->name()));
    ids_[input] = add_data(input->name(), type_to_declare(program_, input));
  }

  Id add_data(const std::string& name, const Type& type) {
    names_.take(name);
    const Jsons attrs = {named_attr("name", name), named_attr("shape", open_shape(type), "intarray"),
                         dtype_attr(type.dtype()), place(kAnywhere)};
    return add("1.data", {}, attrs, {json_of(type)})[0];
  }

  void add_state(const std::string& name, const Operation& op) {
    if (!optimizer_state_.contains(name)) {
      ids_[op.result()] = add_parameter(name, op.attr(kValueAttr));
      return;
    }
    weights_[name] = op.attr(kValueAttr);
    ids_[op.result()] = add_data(name, op.result()->type());
    ops_.back()["OA"].push_back(flags("persistable", 1));
  }

  Id add_parameter(const std::string& hint, const Weight& value) {
    const std::string name = names_.like(hint);
    weights_[name] = value;
    const Json result = {{"%", ++last_result_}, {"TT", json_of(Type::of(value))}};
    parameters_.push_back(
        {{"#", "p"}, {"A", {0, 1, 1, name}}, {"O", result}, {"OA", {1, 1, 0}}, {"DA", Jsons{}}, {"QA", Jsons{}}});
    return last_result_;
  }

  void add_ops(const Block& block) {
    for (const Operation& op : block) {
      if (op.has(Trait::Constant)) {
        ids_[op.result()] = add_parameter(op.result()->name(), *op.result()->constant());
      } else if (op.is(cf::kListNewOp)) {
        bind(op.results(), add("1.create_array", {}, {named_attr("dtype", -1, "dtype")}, types_of(op.results())));
      } else if (!op.regions().empty()) {
        add_control_flow(op);
      } else if (!op.has(Trait::Terminator) && !op.is(cf::kStateOp) && !op.is(cf::kSetStateOp)) {
        with_location([&] { return op.describe(); },
                      [&] { add_by_signature(op, signature_for(op, paddle::Era::Paddle3).value()); });
      }
    }
  }

  void add_control_flow(const Operation& op) {
    Ids operands = ids_of(op.operands());
    // Paddle overwrites a loop's initial values in place, and needs each carried value to start with its final type.
    for (size_t i = 0; op.has(Trait::Loop) && i < operands.size(); ++i) {
      const Jsons carried = types_of({i == 0 ? op.operand(0) : op.result(i - 1)});
      if (i > 0 && carried == types_of({op.operand(i)}) && may_overwrite(op, op.operand(i))) continue;
      operands[i] = add(is_array(carried[0]) ? "1.assign_array" : "1.assign", {operands[i]}, {}, carried)[0];
    }
    Jsons outer = std::exchange(ops_, {}), regions;
    for (const auto& region : op.regions()) {
      Jsons arguments;
      for (Value* argument : region->arguments()) {
        arguments.push_back({{"#", ids_[argument] = --last_argument_}, {"TT", types_of({argument})[0]}});
      }
      add_ops(*region);
      add("2.yield", ids_of(region->terminator().operands()), {}, {});
      regions.push_back(region_of(arguments));
    }
    ops_ = std::move(outer);
    bind(op.results(), add(op.has(Trait::Loop) ? "1.while" : "1.if", operands, {}, types_of(op.results())));
    ops_.back()["regions"] = std::move(regions);
  }

  Id full(DType dtype, int64_t size, double value) {
    const Jsons attrs = {named_attr("shape", Ints{size}, "intarray"), named_attr("value", value, "f64"),
                         dtype_attr(dtype), place(kHost)};
    return add("1.full", {}, attrs, {json_of(Type::of_shape(dtype, {size}))})[0];
  }

  Id constant_operand(const Attribute& value) {
    if (value.kind() == Kind::Int) return full(DType::I64, 1, static_cast<double>(value.as_int()));
    if (value.kind() == Kind::Float) {
      return full(round_to(DType::F32, value.as_float()) == value.as_float() ? DType::F32 : DType::F64, 1,
                  value.as_float());
    }
    const Type type = Type::of_shape(DType::I64, {std::ssize(value.as_ints())});
    return add("1.full_int_array", {}, {named_attr("value", value, "i64"), dtype_attr(DType::I64), place(kHost)},
               {json_of(type)})[0];
  }

  Id operand_id(const Operation& op, const Signature::Operand& operand) {
    for (const Signature::Slot& slot : operand.slots) {
      const Values values = paddle::operands_in(op, slot.name);
      if (values.empty()) continue;
      return slot.is_list || values.size() > 1 ? add("0.combine", ids_of(values), {}, {vector_of(types_of(values))})[0]
                                               : ids_of(values)[0];
    }
    return !operand.attr.empty() ? constant_operand(op.attr(operand.attr))
           : operand.filler      ? full(*operand.filler, 0, 0)
                                 : 0;
  }

  static Json attr_json(const Operation& op, const Signature::Attr& attr) {
    const Attribute value = attr.inert ? attr.inert : op.attr(attr.source);
    if (!attr.name.ends_with("dtype")) return named_attr(attr.name, value, attr.wire);
    return named_attr(attr.name, value.as_int() < 0 ? paddle::code_of_dtype(op.result()->dtype()) : value.as_int(),
                      "dtype");
  }

  static Json result_type(const Operation& op, const Signature::Result& result) {
    if (result.slot != "_") {
      const Jsons types = types_of(paddle::results_in(op, result.slot));
      return result.is_list ? vector_of(types) : types[0];
    }
    const Values replaced = paddle::operands_in(op, result.replaces);
    const Json type =
        json_of(replaced.empty() ? Type::unranked(result.dtype.value_or(op.result()->dtype())) : replaced[0]->type());
    return result.is_list ? vector_of(Jsons(op.operands().size(), type)) : type;
  }

  void add_by_signature(const Operation& op, const Signature& signature) {
    offsets_.check_operands(op);
    offsets_.follow(op);
    Ids operands;
    Jsons attrs, types;
    for (const Signature::Operand& operand : signature.operands) operands.push_back(operand_id(op, operand));
    for (const Signature::Attr& attr : signature.attrs) attrs.push_back(attr_json(op, attr));
    for (const Signature::Result& result : signature.results) types.push_back(result_type(op, result));
    const Ids results = add("1." + std::string(signature.name), operands, attrs, types);
    for (size_t i = 0; i < results.size(); ++i) {
      const Values values = paddle::results_in(op, signature.results[i].slot);
      if (values.empty()) continue;
      bind(values, signature.results[i].is_list ? add("0.split", {results[i]}, {}, types_of(values)) : Ids{results[i]});
    }
  }

  const Program& program_;
  Weights& weights_;
  const std::set<std::string>& optimizer_state_;
  FreshNames names_;
  SequenceOffsets offsets_;
  std::unordered_map<const Value*, Id> ids_;
  Jsons ops_, parameters_;
  Id last_result_ = 0, last_argument_ = 0;
  int region_count_ = 0;
};

}  // namespace

std::string text_of(const Program& program, Weights& weights, const std::set<std::string>& optimizer_state) {
  try {
    return Writer(program, weights, optimizer_state).write().dump();
  } catch (const Json::type_error&) {
    fail("a name in the model is not UTF-8, as JSON needs");
  }
}

}  // namespace pirogue::json
