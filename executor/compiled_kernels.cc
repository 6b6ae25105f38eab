#include "executor/compiled_kernels.h"

#include <algorithm>

#include "dialects/kernel/ops.h"
#include "executor/analysis/likely_shapes.h"
#include "kernels/declined.h"
#include "kernels/evaluate.h"
#include "pir/inference.h"
#include "pir/walk.h"
#include "support/process.h"
#include "support/tally.h"
#include "support/text.h"
#include "support/threads.h"

namespace pirogue {
namespace {

using runtime::Shaped;
using runtime::Thunk;

Facts facts_like(const Value& value, const Shaped& shaped) {
  Facts facts = {Type::of_shape(value.dtype(), shaped.shape)};
  // Inference follows the elements only of a short list of i32 or i64.
  const bool is_tracked = shaped.shape.size() <= 1 && element_count(shaped.shape) <= kMaxTrackedElements &&
                          (value.dtype() == DType::I32 || value.dtype() == DType::I64);
  if (shaped.elements && is_tracked) facts.elements.emplace(shaped.elements->begin(), shaped.elements->end());
  return facts;
}

std::vector<Facts> input_facts(const Site& site, const Thunk& thunk, const std::vector<Shaped>& values) {
  std::vector<Facts> inputs;
  for (size_t i = 0; i < site.inputs.size(); ++i) {
    const bool is_packed = thunk.kernel->inputs[i].is_packed();
    inputs.push_back(is_packed ? Facts{site.inputs[i]->type()} : facts_like(*site.inputs[i], values[i]));
  }
  return inputs;
}

Signature signature_from(const Site& site, const Thunk& thunk, const std::vector<Shaped>& values) {
  Signature signature = {input_facts(site, thunk, values)};
  signature.values.reserve(values.size());
  for (size_t i = 0; i < site.inputs.size(); ++i) {
    Facts& known = signature.values[site.inputs[i]];
    if (!known.elements) known = signature.inputs[i];
  }
  auto next = values.begin() + std::ssize(site.inputs);
  for (const Operation* op : site.ops) {
    for (const Value* result : op->results()) signature.values[result] = facts_like(*result, *next++);
  }
  for (const Value* output : site.outputs) signature.outputs.push_back(signature.values.at(output));
  return signature;
}

void check_against_inference(const Site& site, const Signature& compiled) {
  KnownFacts inferred;
  try {
    inferred = signature_of(site, compiled.inputs).values;
  } catch (const Error& error) {
    throw std::logic_error(fmt::format("a shape function lacks a guard: {}", error.what()));
  }
  for (const auto& [value, facts] : compiled.values) {
    const Facts& right = inferred.at(value);
    if (facts.type != right.type || (facts.elements && right.elements && facts.elements != right.elements)) {
      throw std::logic_error(fmt::format("a shape function gives {} for {}", facts.type, right.type));
    }
  }
}

Launch launch_unless_declined(const Kernel& kernel, const Signature& signature) {
  try {
    return kernel(signature);
  } catch (const Declined&) {
    return {};
  }
}

/// Whether a kernel on the host computes on what the device made.
bool reads_download(const Site& site) {
  return std::ranges::any_of(site.ops, [](const Operation* op) {
    for (size_t i = 0; i < op->operands().size(); ++i) {
      if (op->operand(i)->producer(kernel::kToHostOp) && !op->def().is_size_operand(i)) return true;
    }
    return false;
  });
}

/// All threads pack a larger weight together, and no other is in memory twice meanwhile.
constexpr size_t kMaxWeightBytesOfATask = 8 << 20;
/// Packing leaves holes in the heap, which go back to the system after so many bytes of weights.
constexpr size_t kWeightBytesBetweenTrims = 32 << 20;

size_t weight_bytes_of(const Site& site) {
  size_t bytes = 0;
  for (const Value* input : site.inputs) bytes += input->constant() ? input->constant()->byte_size() : 0;
  return bytes;
}

}  // namespace

Site site_of_thunk(const Operation& op) {
  if (op.is(kernel::kCallOp)) return site_of(op);
  if (op.has(Trait::View)) return {{&op}, op.operands(), op.results()};
  Site site = {{&op}, op.has(Trait::Loop) ? op.region().arguments() : op.operands()};
  for (Value* captured : captured_values(op)) site.inputs.push_back(captured);
  return site;
}

std::optional<KernelKey> key_of_thunk(const Operation& op) {
  if (op.has(Trait::View)) return std::nullopt;
  return op.is(kernel::kCallOp) ? chosen_key(op) : key_of(op, op.attr(kBackendAttr));
}

CompiledKernels::CompiledKernels(const Program& program, const runtime::Plan& plan, const KernelRegistry& registry,
                                 bool checks_shapes)
    : program_(program), registry_(registry), checks_shapes_(checks_shapes), entries_(plan.thunk_count) {
  link(plan.thunks, all_ops(program.body()));
  share_tasks(std::ssize(parallel_), ThreadLimit::current(), [&](int64_t /*worker*/, int64_t i) {
    Entry& entry = *parallel_[i].entry;
    if (entry.kernel) return;
    with_location([&] { return entry.op->describe(); }, [&] { compile_entry(entry, *parallel_[i].def); });
  });
}

void CompiledKernels::link(const std::vector<Thunk>& thunks, const std::vector<Operation*>& ops) {
  for (const Thunk& thunk : thunks) {
    Entry& entry = entries_.at(thunk.id);
    entry.op = ops.at(thunk.op);
    const auto link_kernel = [&] {
      entry.site = site_of_thunk(*entry.op);
      entry.site.descriptor = thunk.kernel->descriptor;
      const auto key = key_of_thunk(*entry.op);
      if (!key) return;
      const KernelDef* def = registry_.find(*key);
      if (!def) fail("there is no kernel {}", thunk.kernel->symbol);
      if (!thunk.is_on_device && reads_download(entry.site)) {
        tally_fallback("run on the host", fmt::format("the device has no kernel for {} in {}", key->op, key->dtype));
      }
      if (def->compiles_in_parallel) parallel_.push_back({&entry, def});
      const bool may_wait = def->compiles_in_parallel && weight_bytes_of(entry.site) <= kMaxWeightBytesOfATask;
      if (!may_wait) compile_entry(entry, *def);
    };
    const auto link_all = [&] {
      for (const runtime::Region& region : thunk.regions) link(region.thunks, ops);
      if (thunk.kernel) link_kernel();
    };
    with_location([&] { return entry.op->describe(); }, link_all);
  }
}

void CompiledKernels::compile_entry(Entry& entry, const KernelDef& def) {
  entry.kernel = def.compile(entry.site);
  const size_t bytes = weight_bytes_of(entry.site), before = weight_bytes_.fetch_add(bytes);
  if (before / kWeightBytesBetweenTrims != (before + bytes) / kWeightBytesBetweenTrims) trim_heap();
}

void CompiledKernels::anticipate(const NamedTensors& inputs) const {
  if (ThreadLimit::current() == 1 || parallel_.empty()) return;
  const LikelyShapes shapes(program_, inputs);
  share_tasks(std::ssize(parallel_), ThreadLimit::current(), [&](int64_t /*worker*/, int64_t i) {
    const Entry& entry = *parallel_[i].entry;
    try {
      // A layer picks its algorithm by the sizes, but a fusion's code serves all.
      if (const auto signature = shapes.signature_for(*entry.op, entry.site, parallel_[i].def->op == kFusion)) {
        entry.kernel(*signature);
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the thunk fails in its turn, if it comes to these shapes
    }
  });
}

void CompiledKernels::infer(const Thunk& thunk, std::vector<Shaped>& values) const {
  ++inference_count_;
  const Site& site = entries_[thunk.id].site;
  const Signature signature = signature_of(site, input_facts(site, thunk, values));
  for (const Operation* op : site.ops) {
    for (const Value* result : op->results()) {
      const auto& [type, elements] = signature.values.at(result);
      const auto shape = type.static_shape();
      if (!shape) fail("a size of {} is too large", type);
      values.push_back({*shape, elements ? constant_values(*elements) : std::nullopt});
    }
  }
}

Launch CompiledKernels::prepare(const Thunk& thunk, const std::vector<Shaped>& values, Stream* stream) const {
  ++preparation_count_;
  const auto& [op, site, kernel] = entries_[thunk.id];
  if (thunk.kind != Thunk::Kind::Kernel) return kernel({input_facts(site, thunk, values)});

  Signature signature = signature_from(site, thunk, values);
  signature.stream = stream;
  if (checks_shapes_) check_against_inference(site, signature);
  Launch launch = launch_unless_declined(kernel, signature);
  if (launch.is_right) {
    launch.run = [fast = launch, slow = fall_back(registry_, site, signature)](const Call& call) {
      fast.run(call);
      if (!fast.is_right(call)) slow.run(call);
    };
  }
  if (launch.run) return launch;
  launch = fall_back(registry_, site, signature);
  if (thunk.is_on_device) {
    const std::string types = join(signature.inputs, [](const Facts& input) { return input.type.str(); });
    tally_fallback("run on the host", fmt::format("{} declines {}", thunk.kernel->symbol, types));
    launch = through_host(std::move(launch), signature, thunk.kernel->is_input_on_device);
  }
  launch.is_fallback = true;
  return launch;
}

Work CompiledKernels::work_of(const Thunk& thunk, const runtime::Prepared& prepared) const {
  const Site& site = entries_[thunk.id].site;
  const Signature signature = signature_from(site, thunk, prepared.values);
  const auto type = [&](const Value* value) -> const Type& { return signature.values.at(value).type; };
  const auto count = [&](const Value* value) { return static_cast<double>(product(type(value).dims()).value()); };
  Work work = {.is_fallback = prepared.launch.is_fallback};
  for (const Operation* op : site.ops) {
    if (const auto multiplications = op->def().multiplications) {
      const Dim terms = multiplications(*op, type(op->operand(0)), type(op->operand(1)), type(op->result()));
      work.operations += 2 * static_cast<double>(terms.value());
    } else if (op->def().formula || op->has(Trait::Reduces)) {
      work.operations += count(op->has(Trait::Reduces) ? op->operand(0) : op->result());
    }
  }
  if (site.root().has(Trait::Measures)) return work;
  work.bytes = static_cast<double>(prepared.launch.weight_bytes);
  for (const Values* group : {&site.inputs, &site.outputs}) {
    for (auto value = group->begin(); value != group->end(); ++value) {
      const bool is_first = std::find(group->begin(), value, *value) == value;
      const bool is_counted = prepared.launch.weight_bytes > 0 && group == &site.inputs &&
                              thunk.kernel->inputs[value - group->begin()].is_packed();
      if (is_first && !is_counted) work.bytes += count(*value) * static_cast<double>(size_of((*value)->dtype()));
    }
  }
  return work;
}

}  // namespace pirogue
