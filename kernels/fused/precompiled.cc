#include "kernels/fused/precompiled.h"

#include <algorithm>

#include "kernels/fused/cpu_kernel.h"
#include "kernels/fused/cpu_schedule.h"
#include "kernels/fused/variants.h"
#include "pir/literal_parser.h"
#include "support/machine_code.h"
#include "support/serialize.h"

namespace pirogue::fused {
namespace {

// Compiled files hold these, so their fields change only with the format's version.

/// `CpuLoops`, with each op as its index in the site, each value as its index in `values_of`, and each count as text.
struct StoredLoops {
  struct Size {
    size_t tensor;
    int64_t axis;
    bool is_slice_start;
  };

  std::string code;
  std::vector<size_t> tensors, checks;
  std::vector<Size> sizes;
  size_t largest;
  int64_t work;
  std::vector<std::pair<std::string, int64_t>> shared_loops;
  std::vector<std::pair<std::string, size_t>> locals;
};

struct Variant {
  SiteSpecialization sizes;
  /// Its `StoredLoops`, which are decoded only if a call needs them.
  std::string pieces;
};

auto fields(StoredLoops::Size& s) { return std::tie(s.tensor, s.axis, s.is_slice_start); }
auto fields(StoredLoops& l) {
  return std::tie(l.code, l.tensors, l.checks, l.sizes, l.largest, l.work, l.shared_loops, l.locals);
}
auto fields(Variant& v) { return std::tie(v.sizes, v.pieces); }

std::vector<const Value*> values_of(const Site& site) {
  std::vector<const Value*> values(site.inputs.begin(), site.inputs.end());
  for (const Operation* op : site.ops) values.push_back(op->result());
  return values;
}

StoredLoops stored(const Site& site, const CpuLoops& loops, std::string code) {
  const auto values = values_of(site);
  const auto index_of = [&](const Value* value) -> size_t { return std::ranges::find(values, value) - values.begin(); };
  StoredLoops all = {.code = std::move(code), .largest = index_of(loops.largest), .work = loops.work};
  for (const Value* tensor : loops.tensors) all.tensors.push_back(index_of(tensor));
  for (const Operation* op : loops.checks) all.checks.push_back(std::ranges::find(site.ops, op) - site.ops.begin());
  for (const auto& size : loops.sizes) all.sizes.push_back({index_of(size.tensor), size.axis, size.is_slice_start});
  for (const auto& [end, span] : loops.code->schedule.shared_loops) all.shared_loops.emplace_back(end.str(), span);
  for (const auto& [count, bytes] : loops.code->schedule.locals) all.locals.emplace_back(count.str(), bytes);
  return all;
}

CpuLoops linked(const Site& site, const StoredLoops& all) {
  const auto values = values_of(site);
  const auto count_in = [&](const std::string& text) {
    Scanner scanner(text);
    return LiteralParser(scanner, site.root().context(), nullptr).dim();
  };
  CpuCode code = {.function =
                      reinterpret_cast<void (*)(void* const*, const int64_t*)>(MachineCode::current().find(all.code))};
  for (const auto& [end, span] : all.shared_loops) code.schedule.shared_loops.push_back({count_in(end), span});
  for (const auto& [count, bytes] : all.locals) code.schedule.locals.push_back({count_in(count), bytes});

  CpuLoops loops = {
      .largest = values.at(all.largest), .work = all.work, .code = std::make_shared<CpuCode>(std::move(code))};
  for (const size_t tensor : all.tensors) loops.tensors.push_back(values.at(tensor));
  for (const size_t op : all.checks) loops.checks.push_back(site.ops.at(op));
  for (const auto& size : all.sizes) {
    loops.sizes.push_back({"", values.at(size.tensor), size.axis, size.is_slice_start});
  }
  return loops;
}

}  // namespace

std::string precompile_for_cpu(const Site& site, const std::vector<SymbolValues>& likely_sizes, int64_t vector_bytes,
                               const std::function<std::string(Program& loops)>& add_code) {
  std::vector<Variant> variants;
  for (const KnownFacts& facts : choose_variants(site, likely_sizes)) {
    const expr::SpecializationOf specialization_of = [&](const Value* value) {
      return expr::specialize(facts.at(value).type);
    };
    std::vector<StoredLoops> pieces;
    for (const expr::Fusion& fusion : fusions_of(site, specialization_of)) {
      std::string key;
      const CpuLoops loops = lower_for_cpu(fusion, specialization_of, [&](expr::LoopKernel& kernel) {
        auto code = std::make_shared<CpuCode>(CpuCode{schedule_for_cpu(kernel, vector_bytes)});
        key = add_code(kernel.program);
        return code;
      });
      pieces.push_back(stored(site, loops, key));
    }
    variants.push_back({specialize(site, facts).value(), encode(pieces)});
  }
  return encode(variants);
}

Kernel link_for_cpu(const Site& site) {
  return [&site](const Signature& signature) -> Launch {
    const auto actual = specialize(site, signature.values);
    if (!actual) return {};
    for (const Variant& variant : decode<std::vector<Variant>>(site.descriptor)) {
      if (!serves(site, variant.sizes, *actual)) continue;
      const auto pieces = std::make_shared<Pieces>();
      for (const StoredLoops& each : decode<std::vector<StoredLoops>>(variant.pieces)) {
        pieces->push_back(piece_of(linked(site, each)));
      }
      return launch_pieces(site, pieces, signature);
    }
    return {};
  };
}

}  // namespace pirogue::fused
