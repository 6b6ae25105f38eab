#include "executor/emit_plan.h"

#include <algorithm>
#include <unordered_set>

#include "dialects/cf/lists.h"
#include "dialects/cf/ops.h"
#include "dialects/kernel/ops.h"
#include "executor/analysis/buffer_assignment.h"
#include "executor/analysis/dependency_graph.h"
#include "executor/analysis/growing_axes.h"
#include "executor/analysis/timeline.h"
#include "executor/shape_compiler.h"
#include "pir/walk.h"
#include "support/text.h"
#include "support/threads.h"

namespace pirogue {
namespace {

using runtime::kNone;
using runtime::Thunk;
using runtime::ValueRef;
using Kind = Thunk::Kind;

Kind kind_of(const Operation& op) {
  static const std::map<std::string_view, Kind> kKinds = {
      {kernel::kCopyOp, Kind::Copy},         {kernel::kToDeviceOp, Kind::ToDevice},
      {kernel::kToHostOp, Kind::ToHost},     {kernel::kAppendOp, Kind::Append},
      {kernel::kCompactOp, Kind::Compact},   {kernel::kJournalOp, Kind::Journal},
      {kernel::kCommitOp, Kind::Commit},     {cf::kIfOp, Kind::If},
      {cf::kWhileOp, Kind::While},           {cf::kFailOp, Kind::Fail},
      {cf::kSetStateOp, Kind::SetState},     {cf::kListNewOp, Kind::ListNew},
      {cf::kListLengthOp, Kind::ListLength}, {cf::kListReadOp, Kind::ListRead},
      {cf::kListHasOp, Kind::ListHas},       {cf::kListUnsetOp, Kind::ListUnset},
      {cf::kListWriteOp, Kind::ListWrite},   {cf::kListSliceOp, Kind::ListSlice},
      {cf::kListConcatOp, Kind::ListConcat}};
  if (op.is(kernel::kCallOp) || op.has(Trait::View)) return Kind::Kernel;
  if (op.is(kernel::kCopyOp) && cf::is_list(op.result()->type())) return Kind::ListCopy;
  if (op.is(cf::kListConcatOp) && op.attr(kStackAttr)) return Kind::ListStack;
  const auto found = kKinds.find(op.name());
  if (found == kKinds.end()) fail("{} cannot be run", op.name());
  return found->second;
}

int64_t sole_output_index(const Value& value) {
  const bool is_only_returned = value.uses().size() == 1 && value.uses()[0].user->is(cf::kReturnOp);
  return is_only_returned ? static_cast<int64_t>(value.uses()[0].index) : -1;
}

bool is_in_loop(const Operation& op) {
  return op.parent() && (op.parent()->has(Trait::Loop) || is_in_loop(*op.parent()));
}

/// The inputs of `site` that its ops, or those inside them, take as size operands.
std::vector<size_t> size_inputs_of(const Site& site) {
  std::unordered_set<const Value*> sizes;
  const auto note = [&](const Operation& op) {
    for (const size_t i : op.def().size_operands) {
      if (i < op.operands().size()) sizes.insert(op.operand(i));
    }
  };
  for (const Operation* op : site.ops) {
    note(*op);
    walk(*op, note);
  }
  std::vector<size_t> indices;
  for (size_t i = 0; i < site.inputs.size(); ++i) {
    const Value* input = site.inputs[i];
    const bool is_carry = input->block()->parent() == &site.root();
    if (sizes.contains(input) && is_integer(input->dtype()) && !is_carry) indices.push_back(i);
  }
  return indices;
}

bool is_packed(const Value* input, const Site& site, const KernelDef* def) {
  if (!def || !def->packs || !input->constant()) return false;
  for (const Operation* op : site.ops) {
    for (size_t i = 0; i < op->operands().size(); ++i) {
      if (op->operand(i) == input && !def->packs(*op, i)) return false;
    }
  }
  return true;
}

class PlanEmitter {
 public:
  PlanEmitter(const Program& program, const BufferAssignment& buffers, const KernelRegistry& registry,
              std::optional<uint64_t> shuffle_seed)
      : growing_(program), buffers_(buffers), registry_(registry), shuffle_seed_(shuffle_seed) {
    walk(program.body(), [&](const Operation& op) { positions_.emplace(&op, positions_.size()); });
  }

  runtime::Plan emit(const Program& program) && {
    emit_inputs(program);
    plan_.thunks = emit_thunks(program.body(), "");
    for (size_t i = 0; i < program.outputs().size(); ++i) {
      plan_.outputs.push_back({program.output_names()[i], ref(program.outputs()[i])});
    }
    for (size_t i = 0; i < buffers_.buffer_count(); ++i) plan_.is_buffer_on_device.push_back(buffers_.is_on_device(i));
    return std::move(plan_);
  }

 private:
  ValueRef ref(const Value* value) {
    const auto [entry, is_new] = slots_.emplace(value, plan_.slot_count);
    const Type& tensor = cf::is_list(value->type()) ? value->type().parameters()[0] : value->type();
    const DType dtype = tensor.is_tensor() ? tensor.dtype() : DType::U8;
    const ValueRef ref = {entry->second, buffers_.buffer_of(value).value_or(kNone), dtype, size_of(dtype)};
    if (!is_new) return ref;
    ++plan_.slot_count;
    if (value->producer() && value->producer()->has(Trait::Constant)) {
      if (!value->constant()) fail("the weights are missing: this program was printed without them");
      plan_.constants.push_back({value->name(), ref, *value->constant(), buffers_.is_on_device(value)});
    }
    return ref;
  }

  std::vector<ValueRef> refs(const Values& values) {
    std::vector<ValueRef> all;
    for (const Value* value : values) all.push_back(ref(value));
    return all;
  }

  void emit_inputs(const Program& program) {
    ShapeCompiler code;
    for (const Value* input : program.inputs()) {
      for (const Dim& dim : input->type().has_rank() ? input->type().dims() : Dims()) {
        if (const int64_t argument = code.next_argument(); dim.symbol_name()) code.bind(dim, argument);
      }
    }
    for (const Value* input : program.inputs()) {
      const Type& type = input->type();
      runtime::Input& port = plan_.inputs.emplace_back(runtime::Input{input->name(), ref(input), {}, type.str()});
      if (!type.has_rank()) continue;
      port.growing_axis = growing_.axis_of(input);
      const auto& declared = program.declared_shape(input->index());
      port.declared_shape = declared ? bracketed(*declared) : bracketed(type.dims());
      port.sizes.emplace();
      for (const Dim& dim : type.dims()) port.sizes->push_back(dim.is_unknown() ? -1 : code.register_of(dim));
    }
    plan_.input_sizes = std::move(code).take();
  }

  std::vector<Thunk> emit_thunks(Block& block, const std::string& outer_path) {
    const DependencyGraph graph(block, &buffers_);
    std::vector<Thunk> thunks;
    std::vector<size_t> ids(graph.size(), kNone);
    for (const size_t node : graph.order(shuffle_seed_ ? std::optional((*shuffle_seed_)++) : std::nullopt)) {
      const Operation& op = graph.op(node);
      if (op.is(cf::kStateOp)) {
        const Value* value = op.result();
        plan_.variables.push_back({op.attr(kNameAttr), ref(value), op.attr(kValueAttr), buffers_.is_on_device(value)});
      }
      // The slots of these stay as a frame begins.
      if (op.has(Trait::Terminator) || op.is(cf::kUnsetOp) || op.is(cf::kStateOp)) continue;

      Thunk& thunk =
          thunks.emplace_back(with_location([&] { return op.describe(); }, [&] { return emit_thunk(op, outer_path); }));
      ids[node] = thunk.id;
      for (const DependencyGraph::Edge& edge : graph.edges_into(node)) thunk.predecessors.push_back(ids[edge.from]);
      std::ranges::sort(thunk.predecessors);
      thunk.predecessors.erase(std::unique(thunk.predecessors.begin(), thunk.predecessors.end()),
                               thunk.predecessors.end());
      std::erase(thunk.predecessors, kNone);
    }
    return thunks;
  }

  Thunk emit_thunk(const Operation& op, const std::string& outer_path) {
    Thunk thunk = {.kind = kind_of(op),
                   .id = plan_.thunk_count++,
                   .location = op.describe(),
                   .results = refs(op.results()),
                   .op = positions_.at(&op)};
    thunk.is_on_device =
        thunk.kind == Kind::SetState ? buffers_.is_on_device(op.operand(0)) : kernel::runs_on_device(op);
    if (thunk.kind == Kind::Kernel) {
      emit_kernel(op, thunk);
      return thunk;
    }
    thunk.operands = refs(op.operands());
    if (thunk.kind == Kind::Fail) thunk.location = op.attr(kMessageAttr);
    if (thunk.kind == Kind::ToHost) thunk.parameter = sole_output_index(*op.result());
    if (thunk.kind == Kind::ListSlice) thunk.parameter = op.attr(kStepAttr);
    if (op.is(cf::kListConcatOp) || op.is(kernel::kJournalOp)) thunk.parameter = op.attr(kAxisAttr);
    if (thunk.kind == Kind::Append) {
      thunk.parameter = op.result()->type().axis(op.attr(kAxisAttr));
      thunk.is_in_loop = is_in_loop(op);
      plan_.has_appends = true;
    }
    if (!op.regions().empty()) {
      thunk.path = outer_path + thunk.location;
      emit_control_flow(op, thunk);
    }
    return thunk;
  }

  void emit_kernel(const Operation& op, Thunk& thunk) {
    const bool is_view = op.has(Trait::View);
    const Site site = site_of_thunk(op);
    runtime::KernelCall& call = emit_call(op, site, thunk);
    call.outputs = thunk.results;
    call.is_in_place = is_view || site.root().has(Trait::InPlace);
    thunk.may_overlap = lane_of(op) > 0 || lane_of(*op.next()) > 0;

    Values computed;
    for (const Operation* each : site.ops) {
      computed.insert(computed.end(), each->results().begin(), each->results().end());
    }
    for (const Value* output : site.outputs) {
      call.output_indices.push_back(site.inputs.size() + (std::ranges::find(computed, output) - computed.begin()));
    }
    // A fusion takes a slice's bounds in when it is prepared.
    if (site.ops.size() == 1 && site.root().has(Trait::Slices) && op.attr(kOpAttr) != kFusion) {
      call.size_inputs = {1, 2};
      call.slice_axes = site.root().attr(kAxesAttr);
      call.slice_steps = site.root().attr(kStepsAttr);
    }
    compile_shape_function(site, call);
    call.gives_sizes = call.shape_function && site.ops.size() == 1 && site.root().has(Trait::Measures) &&
                       !thunk.is_on_device && op.result()->dtype() == DType::I64;
  }

  runtime::KernelCall& emit_call(const Operation& op, const Site& site, Thunk& thunk) {
    const std::optional<KernelKey> key = key_of_thunk(op);
    const KernelDef* def = key ? registry_.find(*key) : nullptr;
    runtime::KernelCall& call = thunk.kernel.emplace();
    if (key) {
      call.symbol =
          fmt::format("{} {} {}{}{}", key->backend, key->op, key->dtype, key->layout.empty() ? "" : " ", key->layout);
    }
    for (const Value* input : site.inputs) {
      call.inputs.push_back(is_packed(input, site, def) ? ValueRef{kNone, kNone} : ref(input));
      call.is_input_on_device.push_back(buffers_.is_on_device(input));
    }
    call.size_inputs = size_inputs_of(site);
    std::erase_if(call.size_inputs, [&](size_t i) { return call.inputs[i].is_packed(); });
    if (def && def->growing_axes) call.growing_axes = def->growing_axes(site);
    return call;
  }

  void emit_control_flow(const Operation& op, Thunk& thunk) {
    const bool is_loop = thunk.kind == Kind::While;
    const Values& targets = is_loop ? op.region().arguments() : op.results();
    for (const auto& block : op.regions()) {
      runtime::Region& region = thunk.regions.emplace_back();
      region.arguments = refs(block->arguments());
      region.thunks = emit_thunks(*block, thunk.path + ": ");
      region.yielded = refs(block->terminator().operands());
      region.yield = handover(region.yielded, refs(targets));
    }
    if (is_loop) {
      thunk.enter = handover(thunk.operands, refs(targets));
      thunk.leave = handover(refs(targets), thunk.results);
    }
    if (!op.attr(kBackendAttr).empty()) emit_call(op, site_of_thunk(op), thunk).outputs = refs(targets);
  }

  /// From the last of `all`.
  static runtime::Handover handover(const std::vector<ValueRef>& all, const std::vector<ValueRef>& to) {
    const std::span from = std::span(all).last(to.size());
    runtime::Handover handover;
    std::vector<size_t> sources;
    for (size_t i = 0; i < to.size(); ++i) {
      if (from[i].buffer == kNone) fail("an input or a constant would be overwritten: copies have not been inserted");
      if (from[i].slot != to[i].slot) handover.moved_slots.emplace_back(from[i].slot, to[i].slot);
      sources.push_back(from[i].buffer);
    }
    // Each swap settles one target, and may carry off memory that a later one is waiting for.
    for (size_t i = 0; i < to.size(); ++i) {
      const size_t source = sources[i], target = to[i].buffer;
      if (source == target) continue;
      handover.swapped_buffers.emplace_back(source, target);
      std::ranges::replace(sources, target, source);
    }
    return handover;
  }

  GrowingAxes growing_;
  const BufferAssignment& buffers_;
  const KernelRegistry& registry_;
  std::optional<uint64_t> shuffle_seed_;
  runtime::Plan plan_;
  std::unordered_map<const Value*, size_t> slots_;
  std::unordered_map<const Operation*, size_t> positions_;
};

}  // namespace

PlannedProgram plan_program(Program program, const KernelRegistry& registry, const CompileOptions& options) {
  const ThreadLimit limit(options.threads > 0 ? options.threads : default_threads());
  Strings passes = passes_to(program.context(), Stage::Plan, options);
  // That pass would assign the buffers only to show them.
  std::erase(passes, "plan-memory");
  configured(program.context(), passes, options).run(program);
  const BufferAssignment buffers(program);
  buffers.annotate(program);
  runtime::Plan plan = PlanEmitter(program, buffers, registry, options.shuffle_seed).emit(program);
  return {std::move(program), std::move(plan)};
}

Executable::Executable(Program program, const KernelRegistry& registry, const CompileOptions& options)
    : Executable(plan_program(std::move(program), registry, options), registry, options) {}

}  // namespace pirogue
