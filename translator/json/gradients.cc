#include "translator/json/gradients.h"

#include <algorithm>

#include "dialects/autodiff/ops.h"
#include "dialects/cf/ops.h"
#include "dialects/paddle/ops.h"
#include "translator/json/translator.h"
#include "translator/paddle/training.h"

namespace pirogue::json {
namespace {

/// Which of its forward op's values a `_grad` op has gradients for.
struct GradientLayout {
  /// The result for each seed.
  Ints seeded = {0};
  /// The operand for each result. If empty, they are in step.
  std::vector<size_t> asked;

  size_t operand_for(size_t result) const {
    return asked.empty() ? result : result < asked.size() ? asked[result] : SIZE_MAX;
  }
};

const GradientLayout& layout_of(const std::string& forward) {
  static const GradientLayout kUsual;
  static const std::map<std::string, GradientLayout> kUnusual = {
      {"batch_norm", {.asked = {0, 3, 4}}},
      {"cross_entropy_with_softmax", {.seeded = {1}}},
      {"eigh", {.seeded = {0, 1}}},
      {"embedding", {.asked = {1}}},
      {"gammaincc", {.asked = {1}}},
      {"gru_unit", {.seeded = {2}}},
      {"hsigmoid_loss", {.asked = {0, 2, 3}}},
      {"index_add", {.asked = {0, 2}}},
      {"index_elementwise_put_with_tensor", {.asked = {0, 2}}},
      {"index_put", {.asked = {0, 2}}},
      {"lu_unpack", {.seeded = {1, 2}}},
      {"margin_cross_entropy", {.seeded = {1}}},
      {"masked_fill", {.asked = {0, 2}}},
      {"put_along_axis", {.asked = {0, 2}}},
      {"qr", {.seeded = {0, 1}}},
      {"rnn", {.seeded = {0, 2}}},
      {"scatter", {.asked = {0, 2}}},
      {"scatter_nd_add", {.asked = {0, 2}}},
      {"slogdet_v2", {.seeded = {0, 1}}},
      {"svd", {.seeded = {0, 2, 1}}},
      {"sync_batch_norm", {.asked = {0, 3, 4}}},
      {"where", {.asked = {1, 2}}}};
  const auto found = kUnusual.find(forward);
  return found == kUnusual.end() ? kUsual : found->second;
}

std::string forward_name(const Json& gradient) {
  const std::string name = name_of(gradient);
  return out_of_place(name.substr(0, name.size() - kGradientOpSuffix.size()));
}

/// Whether `forward` has run whenever `backward` does. The gradient of an `if` is another on the same condition.
bool runs_with(const Block& forward, const Block& backward) {
  const Operation* owner = forward.parent();
  if (!owner || &forward == &backward) return true;
  for (const Block* block = &backward; block->parent(); block = &block->parent()->block()) {
    const Operation& other = *block->parent();
    if (block == &forward) return true;
    if (owner->is(cf::kIfOp) && other.is(cf::kIfOp) && owner->operand(0) == other.operand(0) &&
        (&owner->region(0) == &forward) == (&other.region(0) == block)) {
      return runs_with(owner->block(), backward);
    }
  }
  return false;
}

/// Computes again the values that are local to a forward branch. Paddle saves no stack that could carry them.
Values recomputed(Builder& b, const Values& values, ValueMap& copies) {
  for (Value* value : values) {
    const Block* block = &b.block();
    while (block != value->block() && block->parent()) block = &block->parent()->block();
    if (block == value->block() || copies(value) != value) continue;
    const Operation* producer = value->producer();
    if (!producer || !producer->regions().empty()) fail("its forward op reads a result of nested control flow");
    recomputed(b, producer->operands(), copies);
    b.clone(*producer, copies);
  }
  return copies(values);
}

/// Keeps those that pass, unless none does.
template <class T>
void prefer(std::vector<T>& candidates, const auto& passes) {
  if (candidates.size() > 1 && std::ranges::any_of(candidates, passes)) std::erase_if(candidates, std::not_fn(passes));
}

}  // namespace

struct GradientBinder::Match {
  const Forward* forward;
  /// For each operand of the `_grad` op, its index in `Forward::ids`; -1 for a seed or an omitted one.
  Ints roles;
  std::vector<const Json*> seeds;
  /// If several forward ops are alike, an operand that the `_grad` op omits may belong to any of them.
  bool is_unique = true;

  /// Whether the two forward ops have one gradient. It does not depend on the elements of an operand that the `_grad`
  /// op omits, so `transpose` and its like need only agree in shape.
  bool is_like(const Translator& t, const Match& other) const {
    const Operation &a = *forward->added, &b = *other.forward->added;
    const auto identity = [](const NamedAttribute& attr) { return attr.value.identity(); };
    if (roles != other.roles || &a.def() != &b.def() ||
        !std::ranges::equal(a.attrs(), b.attrs(), {}, identity, identity)) {
      return false;
    }
    if (a.operands() == b.operands()) return true;
    const Type type = input_type(t);
    return a.operands().size() == 1 && b.operands().size() == 1 && type.static_shape() && type == other.input_type(t);
  }

  Type input_type(const Translator& t) const {
    return type_of(t.declared_type(t.variable(forward->op->at("I").at(0))));
  }
};

void GradientBinder::note(Translator& t, const Json& op, const paddle::Signature& signature,
                          const std::function<const Operation&()>& translate) {
  const auto operand_in = [&](std::string_view slot) -> const Json* {
    for (size_t i = 0; i < std::min(signature.operands.size(), op.at("I").size()); ++i) {
      if (!signature.operands[i].slots.empty() && signature.operands[i].slots[0].name == slot) return &op.at("I")[i];
    }
    return nullptr;
  };
  // If the gradient's owner was lost on the way, the optimiser names it.
  if (const Json *parameter = operand_in("Param"), *gradient = operand_in("Grad");
      is_backward_ && parameter && gradient && !marked_.contains(t.variable(*parameter))) {
    mark(t, *gradient, t.variable(*parameter));
  }

  Forward forward{.op = &op, .signature = &signature};
  const auto record = [&](const Json& values) {
    for (const Json& value : values) {
      forward.ids.push_back(owners_.canonical(value));
      forward.values.push_back(t.is_defined(value) ? t.content(t.variable(value)).values : Values{});
    }
  };
  record(op.at("I"));
  forward.added = &translate();
  record(op.at("O"));
  by_name_[out_of_place(name_of(op))].push_back(std::move(forward));
}

std::optional<GradientBinder::Match> GradientBinder::match(const Json& gradient, const Forward& forward) const {
  Match match{.forward = &forward};
  for (const Json& operand : gradient.at("I")) {
    const auto own = std::ranges::find(forward.ids, owners_.canonical(operand));
    match.roles.push_back(own == forward.ids.end() ? -1 : own - forward.ids.begin());
    if (own == forward.ids.end() && id_of(operand) != 0) match.seeds.push_back(&operand);
  }
  if (match.seeds.size() != layout_of(forward_name(gradient)).seeded.size()) return std::nullopt;
  for (const paddle::Signature::Attr& attr : forward.signature->attrs) {
    const Json *own = find_attr(gradient, attr.name), *theirs = find_attr(*forward.op, attr.name);
    if (own && theirs && *own != *theirs) return std::nullopt;
  }
  return match;
}

GradientBinder::Match GradientBinder::bind(Translator& t, const Json& gradient) {
  std::vector<Match> matches;
  for (const Forward& forward : by_name_[forward_name(gradient)]) {
    auto found = match(gradient, forward);
    if (found && runs_with(forward.added->block(), t.builder().block())) matches.push_back(std::move(*found));
  }
  if (matches.empty()) fail("its forward op does not come before it");
  const auto seeded = [&](const Match& each) -> const Json& {
    return each.forward->op->at("O").at(layout_of(forward_name(gradient)).seeded[0]);
  };
  prefer(matches, [&](const Match& each) { return owners_.owner(*each.seeds[0]) == id_of(seeded(each)); });
  prefer(matches, [&](const Match& each) {
    return compatible(type_of(t.declared_type(t.variable(*each.seeds[0]))), type_of(seeded(each).at("TT")));
  });
  for (const Match& other : matches) {
    if (!matches[0].is_like(t, other)) {
      fail("it may be the gradient of {} or of {}", describe(*matches[0].forward->op), describe(*other.forward->op));
    }
  }
  matches[0].is_unique = matches.size() == 1;
  return matches[0];
}

void GradientBinder::translate_gradient(Translator& t, const Json& op) {
  is_backward_ = true;
  const Match bound = bind(t, op);
  const Forward& forward = *bound.forward;
  const GradientLayout& layout = layout_of(forward_name(op));
  const size_t operand_count = forward.op->at("I").size();
  const auto append = [](Values& all, const Values& more) { all.insert(all.end(), more.begin(), more.end()); };

  Values outputs, seeds, inputs;
  for (size_t i = 0; i < bound.seeds.size(); ++i) {
    const size_t result = operand_count + layout.seeded[i];
    if (result < forward.values.size()) append(outputs, forward.values[result]);
    append(seeds, t.content(t.variable(*bound.seeds[i])).values);
    if (outputs.size() != seeds.size()) fail("it takes the gradient of an output that is not supported");
  }

  // A result without a type is not wanted.
  std::vector<std::pair<const Json*, size_t>> wanted;
  for (size_t i = 0; i < op.at("O").size(); ++i) {
    const Json& result = op.at("O")[i];
    if (result.at("TT").at("#") == "NULL") continue;
    const size_t operand = layout.operand_for(i);
    if (operand >= operand_count) fail("result {} is the gradient of nothing that it reads", i);
    if (forward.values[operand].empty()) continue;
    wanted.emplace_back(&result, operand);
    append(inputs, forward.values[operand]);
  }
  for (size_t i = 0; i < operand_count; ++i) {
    if (std::ranges::count(wanted, i, &decltype(wanted)::value_type::second) == 0) append(inputs, forward.values[i]);
  }

  ValueMap copies;
  outputs = recomputed(t.builder(), outputs, copies);
  const Values gradients = request_gradients(t.builder(), outputs, seeds, recomputed(t.builder(), inputs, copies));
  auto next = gradients.begin();
  for (const auto& [result, operand] : wanted) {
    const auto first = std::exchange(next, next + std::ssize(forward.values[operand]));
    t.define(*result, {{first, next}, is_vector(result->at("TT"))});
    if (bound.is_unique || std::ranges::count(bound.roles, static_cast<int64_t>(operand)) > 0) {
      owners_.set_owner(*result, forward.ids[operand]);
    }
  }
}

void GradientBinder::follow(Translator& t, const Json& op) {
  const std::string name = name_of(op);
  if (!name.ends_with(kGradientOpSuffix)) owners_.follow(op);
  if (!is_backward_ || !op.at("O").is_array() || name == "full_like") return;
  for (const Json& result : op.at("O")) {
    if (const Id parameter = t.persistent_variable(owners_.owner(result))) mark(t, result, parameter);
  }
}

void GradientBinder::mark(Translator& t, const Json& gradient, Id parameter) {
  if (t.builder().block().parent() || !t.is_defined(gradient)) return;
  Value* value = t.read(gradient);
  // Only the sum of a shared parameter's gradients needs to be exchanged.
  if (Operation* sum = value->producer(paddle::kSumOp)) {
    for (size_t i = 0; i < sum->operands().size(); ++i) {
      if (const Operation* part = sum->operand(i)->producer(autodiff::kOfParameterOp)) {
        sum->set_operand(i, part->operand(0));
      }
    }
  }
  t.write(t.variable(gradient), t.add(autodiff::kOfParameterOp, {value}).result());
  marked_.insert(parameter);
}

}  // namespace pirogue::json
