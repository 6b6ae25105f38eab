#include "kernels/fused/variants.h"

#include <algorithm>
#include <set>

namespace pirogue::fused {
namespace {

/// These bound the time to compile one fusion.
constexpr size_t kMaxVariants = 32, kMaxOpenSizes = 12;
constexpr int64_t kMaxGuessedRank = 5;

bool keeps_fixed_sizes(const expr::Specialization& compiled, const expr::Specialization& actual) {
  return std::ranges::equal(compiled, actual, [](int64_t a, int64_t b) { return a == expr::kDynamic || a == b; });
}

/// Whether code that steps along each axis of an operand that is not 1 in `compiled` finds it as long as the result's.
bool has_no_new_broadcast(const expr::Specialization& compiled, const expr::Specialization& operand,
                          const expr::Specialization& result) {
  for (size_t back = 1; back <= operand.size(); ++back) {
    const auto is_one = [&](const expr::Specialization& sizes) { return sizes[sizes.size() - back] == 1; };
    if (!is_one(compiled) && is_one(operand) && !is_one(result)) return false;
  }
  return true;
}

class VariantChooser {
 public:
  explicit VariantChooser(const Site& site) : site_(site) {}

  /// `rank` is that of the inputs that state none.
  void add_for(const std::vector<SymbolValues>& likely_sizes, int64_t rank) {
    for (const SymbolValues& sizes : likely_sizes) add(sizes, rank, true);
    for (size_t i = likely_sizes.size(); i-- > 0;) add_broadcasts(likely_sizes[i], rank);
  }

  std::vector<KnownFacts> take() && {
    std::ranges::stable_sort(variants_, {}, &Variant::dynamic_count);
    std::vector<KnownFacts> all;
    for (Variant& variant : variants_) all.push_back(std::move(variant.facts));
    return all;
  }

 private:
  struct Variant {
    SiteSpecialization sizes;
    KnownFacts facts;
    int64_t dynamic_count = 0;
  };

  /// Each unknown size becomes a symbol, which `sizes` may name too.
  std::vector<Facts> inputs_for(const SymbolValues& sizes, int64_t rank) const {
    const auto value_of = [&](const std::string& symbol) {
      return sizes.contains(symbol) ? Dim(sizes.at(symbol)) : Dim::symbol(symbol);
    };
    std::vector<Facts> inputs;
    for (const Value* input : site_.inputs) {
      const size_t first = std::ranges::find(site_.inputs, input) - site_.inputs.begin();
      Facts facts = input->facts();
      Dims dims = facts.type.has_rank() ? facts.type.dims() : Dims(rank, Dim::unknown());
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        Dim& dim = dims[axis];
        dim = dim.is_unknown() ? value_of(fmt::format("?{}.{}", first, axis)) : dim.substitute(value_of);
      }
      facts.type = Type::tensor(input->dtype(), std::move(dims));
      if (facts.elements) {
        for (Dim& element : *facts.elements) element = element.substitute(value_of);
      }
      inputs.push_back(std::move(facts));
    }
    return inputs;
  }

  /// With one of the open sizes 1, then two, then all.
  void add_broadcasts(const SymbolValues& sizes, int64_t rank) {
    std::set<std::string> symbols;
    const auto note = [&](const std::string& symbol) {
      if (!sizes.contains(symbol)) symbols.insert(symbol);
      return Dim(1);
    };
    for (const Facts& input : inputs_for({}, rank)) {
      for (const Dim& dim : input.type.dims()) dim.substitute(note);
    }
    Strings open(symbols.begin(), symbols.end());
    open.resize(std::min(open.size(), kMaxOpenSizes));
    const auto add_with_ones = [&](const Strings& ones) {
      SymbolValues values = sizes;
      for (const std::string& symbol : ones) values[symbol] = 1;
      add(values, rank, false);
    };
    for (const std::string& symbol : open) add_with_ones({symbol});
    for (size_t i = 0; i < open.size(); ++i) {
      for (size_t j = 0; j < i; ++j) add_with_ones({open[i], open[j]});
    }
    add_with_ones(open);
  }

  /// Code finds the axes that a view drops or adds by their size of 1.
  bool shows_ones_of_views(const SiteSpecialization& sizes) const {
    const auto long_axes = [](const expr::Specialization& own) { return std::ssize(own) - std::ranges::count(own, 1); };
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (site_.ops[i]->has(Trait::View) && long_axes(sizes[i].front()) != long_axes(sizes[i].back())) return false;
    }
    return true;
  }

  /// Likely shapes get code of their own, which is faster than any that only serves them.
  void add(const SymbolValues& values, int64_t rank, bool is_likely) {
    if (!is_likely && variants_.size() >= kMaxVariants) return;
    Variant variant;
    try {
      variant.facts = signature_of(site_, inputs_for(values, rank)).values;
    } catch (const Error&) {
      // No call has these sizes.
      return;
    }
    const auto has_rank = [](const auto& entry) { return entry.second.type.has_rank(); };
    const auto sizes = std::ranges::all_of(variant.facts, has_rank) ? specialize(site_, variant.facts) : std::nullopt;
    const auto covers = [&](const Variant& old) {
      return is_likely ? old.sizes == sizes : serves(site_, old.sizes, *sizes);
    };
    if (!sizes || !shows_ones_of_views(*sizes) || std::ranges::any_of(variants_, covers)) return;
    variant.sizes = *sizes;
    for (const auto& of_op : variant.sizes) {
      for (const expr::Specialization& own : of_op) variant.dynamic_count += std::ranges::count(own, expr::kDynamic);
    }
    variants_.push_back(std::move(variant));
  }

  const Site& site_;
  std::vector<Variant> variants_;
};

}  // namespace

bool serves(const Site& site, const SiteSpecialization& compiled, const SiteSpecialization& actual) {
  for (size_t i = 0; i < site.ops.size(); ++i) {
    if (!std::ranges::equal(compiled[i], actual[i], keeps_fixed_sizes)) return false;
    const bool broadcasts = site.ops[i]->def().formula || site.ops[i]->is(tensor::kBroadcastOp);
    for (size_t operand = 0; broadcasts && operand + 1 < actual[i].size(); ++operand) {
      if (!has_no_new_broadcast(compiled[i][operand], actual[i][operand], actual[i].back())) return false;
    }
  }
  return true;
}

std::vector<KnownFacts> choose_variants(const Site& site, const std::vector<SymbolValues>& likely_sizes) {
  const bool has_ranks = std::ranges::all_of(site.inputs, [](const Value* input) { return input->type().has_rank(); });
  VariantChooser chooser(site);
  for (int64_t rank = 0; rank <= (has_ranks ? 0 : kMaxGuessedRank); ++rank) chooser.add_for(likely_sizes, rank);
  return std::move(chooser).take();
}

}  // namespace pirogue::fused
