// Ops with subgraphs. Their declared types are ignored, and inferred from the operands.

#include <algorithm>

#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "dialects/tensor/flow.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"
#include "translator/onnx/read/translator.h"

namespace pirogue::onnx::reading {
namespace {

/// An op whose regions are being built. Unless finished, it is erased, and the optionals' flags are rolled back.
class PendingOp {
 public:
  PendingOp(Translator& t, std::string_view name, const Terms& operands)
      : t_(t), presence_(t.presence()), op_(&t.builder().start(name, tensor::values_of(operands))) {}
  PendingOp(const PendingOp&) = delete;
  PendingOp& operator=(const PendingOp&) = delete;
  ~PendingOp() {  // NOLINT(bugprone-exception-escape): it has no results, so none is used
    if (!op_) return;
    op_->erase();
    t_.presence().swap(presence_);
  }

  Block& region(size_t index = 0) const { return op_->region(index); }

  /// A region that fails on these types may be dead code, so it is replaced by a `cf.fail`.
  std::optional<Terms> try_to_fill(size_t index, const std::function<Terms()>& body) {
    const Entered entered(t_.builder(), region(index));
    const auto before = t_.presence();
    try {
      return body();
    } catch (const Error& error) {
      if (t_.has_refused()) throw;
      failure_ = error.what();
    }
    while (region(index).size() > 0) std::prev(region(index).end())->erase();
    t_.presence() = before;
    t_.builder().create(cf::kFailOp, {}, {{kMessageAttr, failure_}});
    return std::nullopt;
  }
  const std::string& failure() const { return failure_; }

  /// Yields `values`, and then the presence flags of those at `optionals`.
  void yield(size_t index, Terms values, const std::vector<size_t>& optionals) {
    const Entered entered(t_.builder(), region(index));
    for (const size_t i : optionals) values.push_back(t_.is_present(values[i]));
    t_.builder().create(cf::kYieldOp, tensor::values_of(values));
  }

  Terms finish() { return tensor::terms_of(t_.builder(), Builder::finish(*std::exchange(op_, nullptr)).results()); }

 private:
  Translator& t_;
  std::unordered_map<const Value*, Value*> presence_;
  Operation* op_;
  std::string failure_;
};

/// Appends the indices of the values that are optionals.
void note_optionals(Translator& t, const Terms& values, std::vector<size_t>& optionals) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (t.presence().contains(values[i]) && std::ranges::count(optionals, i) == 0) optionals.push_back(i);
  }
}

/// Pops the presence flags that `Draft::yield` appended, and records them.
Terms with_presence_noted(Translator& t, Terms values, const std::vector<size_t>& optionals) {
  const size_t count = values.size() - optionals.size();
  for (size_t i = 0; i < optionals.size(); ++i) t.presence()[values[optionals[i]]] = values[count + i];
  values.erase(values.begin() + count, values.end());
  return values;
}

const Graph& graph_of(const Call& c, std::string_view name, size_t outputs) {
  const Graph& graph = *c.attr(name, kGraph).graph;
  if (graph.outputs.size() != outputs) {
    c.refuse_because(fmt::format("{} gives {} outputs, not {}", name, graph.outputs.size(), outputs));
  }
  return graph;
}

Terms branch(Call& c) {
  Translator& t = c.translator();
  const std::array graphs = {&graph_of(c, "then_branch", c.output_count()),
                             &graph_of(c, "else_branch", c.output_count())};
  // Fold a constant condition, since the branches may differ in rank.
  if (const auto known = known_number(c[0])) return t.translate(*graphs[*known == 0], {});
  PendingOp pending(t, cf::kIfOp, {c[0]});
  std::array<std::optional<Terms>, 2> sides;
  std::vector<size_t> optionals;
  for (const size_t side : {0, 1}) {
    sides[side] = pending.try_to_fill(side, [&] { return t.translate(*graphs[side], {}); });
    if (sides[side]) note_optionals(t, *sides[side], optionals);
  }
  if (!sides[0] && !sides[1]) fail("{}", pending.failure());
  for (const size_t side : {0, 1}) {
    if (!sides[side]) {
      const Entered entered(t.builder(), pending.region(side));
      sides[side] = Terms(c.output_count(), c.create(cf::kUnsetOp, {})[0]);
    }
    pending.yield(side, *sides[side], optionals);
  }
  return with_presence_noted(t, pending.finish(), optionals);
}

struct Loop {
  std::optional<Term> count;
  Term condition;
  Terms state;
  size_t collected;
  /// Maps (iteration, state) to the next condition, the next state, and an item for each scan output.
  std::function<Terms(const Term& trip, const Terms& state)> body;
};

/// `trip < count && condition`, omitting a constant-true condition so that trip-count analysis sees a counted loop.
Term goes_on(const Loop& loop, const Term& condition, const Term& trip) {
  if (!loop.count) return as_scalar(condition);
  return known_number(condition) == 1 ? trip < *loop.count : (trip < *loop.count) & as_scalar(condition);
}

/// Widens `types` to hold `values`. Returns true if any changed.
bool widen(std::vector<Type>& types, const Terms& values) {
  bool changed = false;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto common = common_type(types[i], values[i].type());
    if (!common) fail("a carried value is {} before a trip, and {} after it", types[i], values[i].type());
    changed |= std::exchange(types[i], *common) != *common;
  }
  return changed;
}

/// Pushes a loop's iteration number on the translator's stack, for this scope.
class InTrip {
 public:
  InTrip(Translator& t, const Term& trip) : trips_(t.trips()) { trips_.push_back(trip); }
  InTrip(const InTrip&) = delete;
  InTrip& operator=(const InTrip&) = delete;
  ~InTrip() { trips_.pop_back(); }

 private:
  Terms& trips_;
};

/// `carried` is the state, the lists and the iteration number. Returns their next values, then the condition.
Terms trip_of(const Call& c, const Loop& loop, Terms carried) {
  const size_t count = loop.state.size();
  const Term trip = carried.back();
  const InTrip in_trip(c.translator(), trip);
  const Terms given = loop.body(trip, {carried.begin(), carried.begin() + count});
  for (size_t i = 0; i + 1 < carried.size(); ++i) {
    carried[i] = i < count ? given[i + 1] : c.create(cf::kListWriteOp, {carried[i], trip, given[i + 1]})[0];
  }
  carried.back() = trip + 1;
  carried.push_back(goes_on(loop, given[0], carried.back()));
  return carried;
}

/// Returns the final state, then the lists. The body is rebuilt until its types reach a fixed point.
Terms run_loop(const Call& c, const Loop& loop) {
  Translator& t = c.translator();
  Terms first = loop.state;
  for (size_t i = 0; i < loop.collected; ++i) first.push_back(c.create(cf::kListNewOp, {})[0]);
  first.push_back(c.scalar(DType::I64, 0));
  std::vector<Type> types;
  for (const Term& value : first) types.push_back(value.type());
  std::vector<size_t> optionals;
  note_optionals(t, first, optionals);
  const bool is_nested = !t.trips().empty();
  while (true) {
    Terms operands = first;
    for (const size_t i : optionals) operands.push_back(t.is_present(first[i]));
    operands.insert(operands.begin(), goes_on(loop, loop.condition, first.back()));
    PendingOp pending(t, cf::kWhileOp, operands);
    for (size_t i = 1; i < operands.size(); ++i) {
      pending.region().add_argument(i <= types.size() ? types[i - 1] : operands[i].type());
    }
    const Terms carried =
        with_presence_noted(t, tensor::terms_of(t.builder(), pending.region().arguments()), optionals);
    auto next = pending.try_to_fill(0, [&] { return trip_of(c, loop, carried); });
    // An inner loop may run zero times until the outer loop has widened its operands.
    if (!next && (!is_nested || loop.collected > 0)) fail("{}", pending.failure());
    const Term again = next ? next->back() : operands[0];
    Terms values = next ? Terms(next->begin(), next->end() - 1) : carried;
    const size_t known_optionals = optionals.size();
    note_optionals(t, values, optionals);
    const bool is_too_narrow = widen(types, {values.begin(), values.begin() + loop.state.size()});
    if (is_too_narrow || optionals.size() > known_optionals) continue;
    // The body does not read its lists, so their types can change without a rebuild.
    for (size_t i = loop.state.size(); i < values.size(); ++i) {
      pending.region().argument(i)->set_facts({values[i].type()});
    }
    values.insert(values.begin(), again);
    std::vector<size_t> yielded_optionals = optionals;
    for (size_t& index : yielded_optionals) ++index;
    pending.yield(0, values, yielded_optionals);
    Terms results = with_presence_noted(t, pending.finish(), optionals);
    results.pop_back();
    return results;
  }
}

/// Stacks a list on a new first axis. If it is empty, unknown sizes are 0.
Term stacked(const Call& c, const Term& list) {
  const Type item = list.type().parameters()[0];
  Shape empty = {0};
  for (const Dim& size : item.has_rank() ? item.dims() : Dims{}) empty.push_back(size.is_constant() ? size.value() : 0);
  const auto joined = [&] { return Terms{c.create(cf::kListConcatOp, {list}, {{kStackAttr, true}})[0]}; };
  const auto nothing = [&] { return Terms{c.constant(Tensor(item.dtype(), empty))}; };
  return tensor::cond(c.create(cf::kListLengthOp, {list})[0] > 0, joined, nothing)[0];
}

Terms run_and_stack(const Call& c, const Loop& loop) {
  Terms results = run_loop(c, loop);
  for (size_t i = loop.state.size(); i < results.size(); ++i) results[i] = stacked(c, results[i]);
  return results;
}

size_t collected_count(const Call& c, size_t carried) {
  if (c.output_count() < carried) c.refuse_because(fmt::format("it needs an output for each of {} states", carried));
  return c.output_count() - carried;
}

// As in ONNX Runtime, the body's condition counts even if the loop is given none.
Terms loop(Call& c) {
  const Graph& body = graph_of(c, "body", c.output_count() + 1);
  const Term condition = c.has(1) ? c[1] : c.scalar(DType::Bool, 1);
  const auto trip = [&](const Term& number, Terms state) {
    const Shape shape(condition.type().has_rank() ? condition.rank() : 0, 1);
    const bool is_list = !body.inputs.empty() && body.inputs[0].type.sizes && body.inputs[0].type.sizes->size() == 1;
    state.insert(state.begin(),
                 {is_list ? number.flatten() : number, c.constant(Tensor::of_ints(DType::Bool, shape, {1}))});
    return c.translator().translate(body, state);
  };
  const Terms state = c.rest(2);
  const auto count = c.has(0) ? std::optional(as_scalar(c[0])) : std::nullopt;
  return run_and_stack(c, {count, condition, state, collected_count(c, state.size()), trip});
}

Ints per_value(const Call& c, std::string_view name, size_t count) {
  if (!c.has(name)) return Ints(count);
  if (c.integers(name).size() != count) c.refuse(name);
  return c.integers(name);
}

/// A counted loop over the slices of `scanned` along `axes`.
Terms scan_along(const Call& c, const Terms& state, const Terms& scanned, const Ints& axes, const Ints& backwards,
                 const std::function<Terms(const Terms&)>& body) {
  Term count = scanned[0].size(axes[0]);
  for (size_t i = 1; i < scanned.size(); ++i) {
    if (provably_equal(count.facts().elements.value_or(Dims{Dim::unknown()})[0],
                       scanned[i].type().has_rank() ? scanned[i].type().dim(axes[i]) : Dim::unknown())) {
      continue;
    }
    count = count.checked(count == scanned[i].size(axes[i]), "the scanned inputs differ in length");
  }
  const Term always = c.scalar(DType::Bool, 1);
  const auto trip = [&](const Term& number, Terms arguments) {
    for (size_t i = 0; i < scanned.size(); ++i) {
      arguments.push_back(scanned[i].take(backwards[i] ? count - 1 - number : number, axes[i]));
    }
    Terms results = body(arguments);
    results.insert(results.begin(), always);
    return results;
  };
  return run_and_stack(c, {count, always, state, collected_count(c, state.size()), trip});
}

Terms scan(Call& c) {
  const bool is_batched = c.opset() < 9;
  if (is_batched && c.has(0)) c.refuse_because("the input sequence_lens is not supported");
  const Terms inputs = c.rest(is_batched);
  const auto scanned = static_cast<size_t>(c.positive("num_scan_inputs"));
  if (scanned > inputs.size()) c.refuse("num_scan_inputs");
  const Graph& body = graph_of(c, "body", c.output_count());
  const size_t carried = inputs.size() - scanned, collected = collected_count(c, carried);
  const auto one_scan = [&](const Terms& all) {
    return scan_along(c, {all.begin(), all.begin() + carried}, {all.begin() + carried, all.end()},
                      per_value(c, "scan_input_axes", scanned),
                      per_value(c, is_batched ? "directions" : "scan_input_directions", scanned),
                      [&](const Terms& arguments) { return c.translator().translate(body, arguments); });
  };
  if (is_batched) return scan_along(c, {}, inputs, Ints(inputs.size()), Ints(inputs.size()), one_scan);
  Terms results = one_scan(inputs);
  const Ints axes = per_value(c, "scan_output_axes", collected);
  const Ints backwards = per_value(c, "scan_output_directions", collected);
  for (size_t i = 0; i < collected; ++i) {
    Term& items = results[carried + i];
    if (backwards[i]) items = items.gather(items.size(0) - 1 - items.places(0));
    if (axes[i] != 0) items = items.move_axis(0, axes[i]);
  }
  return results;
}

Terms sequence_map(Call& c) {
  const Graph& body = graph_of(c, "body", c.output_count());
  const Term always = c.scalar(DType::Bool, 1);
  const auto trip = [&](const Term& number, const Terms&) {
    Terms arguments = c.rest();
    for (Term& argument : arguments) {
      if (cf::is_list(argument.type())) argument = c.create(cf::kListReadOp, {argument, number})[0];
    }
    Terms results = c.translator().translate(body, arguments);
    results.insert(results.begin(), always);
    return results;
  };
  return run_loop(c, {c.create(cf::kListLengthOp, {c.any(0)})[0], always, {}, c.output_count(), trip});
}

}  // namespace

Rows control_flow_rows() {
  return {{"If", branch, 1, "then_branch else_branch"},
          {"Loop", loop, kAny, "body"},
          {"Scan", scan, kAny,
           "body num_scan_inputs directions scan_input_axes scan_input_directions scan_output_axes "
           "scan_output_directions"},
          {"SequenceMap", sequence_map, kAny, "body"}};
}

}  // namespace pirogue::onnx::reading
