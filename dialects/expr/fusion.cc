#include "dialects/expr/fusion.h"

#include <algorithm>
#include <map>
#include <set>

#include "dialects/attributes.h"
#include "pir/walk.h"

namespace pirogue::expr {
namespace {

// These bound the time to compile one kernel, and the registers that it needs.
constexpr size_t kMaxOpCount = 48, kMaxOperands = 8, kMaxIndexMaps = 4, kMaxCopies = 2 * kMaxOpCount;
/// A value with more users is not searched for siblings, since that is quadratic.
constexpr size_t kMaxSiblings = 64;
/// Moving so few elements is not worth generating code for.
constexpr int64_t kFewElements = 16;
/// Nor is searching so few for their extreme.
constexpr int64_t kFewCandidates = 256;

bool is_known(const Value* sizes) {
  const auto& elements = sizes->facts().elements;
  return elements && std::ranges::none_of(*elements, &Dim::is_unknown);
}

bool is_fusible_movement(const Operation& op) {
  const Type& type = op.result()->type();
  if (!type.has_rank() || provably_less(product(type.dims()), kFewElements) || op.operands().size() > kMaxOperands) {
    return false;
  }
  for (size_t i = 0; i < op.operands().size(); ++i) {
    // A signature holds the elements of integer operands only.
    if (op.def().is_size_operand(i) && is_float(op.operand(i)->dtype()) && !op.operand(i)->constant()) return false;
    // Bounds that move with a loop's counter would make each trip a new shape.
    if (op.def().is_size_operand(i) ? op.has(Trait::Slices) && !is_known(op.operand(i))
                                    : !op.operand(i)->type().has_rank()) {
      return false;
    }
  }
  return true;
}

bool is_fusible_reduction(const Operation& op) {
  const Type& type = op.operand(0)->type();
  return type.has_rank() && can_lower_reduction(op) &&
         (!gives_index(op) || !provably_less(product(type.dims()), kFewCandidates));
}

/// The position of each op in its block, or that of its fusion once it has one.
class Order {
 public:
  explicit Order(const std::vector<const Operation*>& ops) : block_(ops.front()->block()), end_(ops.size()) {
    for (const Operation* op : ops) {
      const size_t position = positions_.size();
      positions_.emplace(op, position);
      for (const Value* value : overwritten_by(*op)) writers_[value].insert(position);
    }
  }

  /// The first position after `op` at which the buffer of `value` may be written in place.
  size_t of_next_overwrite(const Value* value, const Operation& op) const {
    const auto writers = writers_.find(value);
    if (writers == writers_.end()) return end_;
    const auto next = writers->second.upper_bound(of_member(&op));
    return next == writers->second.end() ? end_ : *next;
  }

  bool holds(const Operation* op) const { return positions_.contains(op); }
  size_t of(Operation& user) const { return of_member(block_.ancestor_of(user)); }
  size_t of_member(const Operation* op) const { return holds(op) ? positions_.at(op) : end_; }

  void move(const Operation* op, size_t position) {
    for (const Value* value : overwritten_by(*op)) {
      writers_[value].erase(of_member(op));
      writers_[value].insert(position);
    }
    positions_[op] = position;
  }

 private:
  /// The values whose buffers `op`, or an op inside it, may write in place.
  static Values overwritten_by(const Operation& op) {
    Values overwritten;
    const auto note = [&](const Operation& each) {
      if (!each.has(Trait::InPlace | Trait::Loop)) return;
      overwritten.insert(overwritten.end(), each.operands().begin(), each.operands().end());
    };
    note(op);
    walk(op, note);
    return overwritten;
  }

  const Block& block_;
  size_t end_;
  std::unordered_map<const Operation*, size_t> positions_;
  std::unordered_map<const Value*, std::set<size_t>> writers_;
};

/// Grows one fusion from its last op backwards, so that all the users of an op are decided before it is.
class Grower {
 public:
  Grower(const Operation& root, const SpecializationOf& specialization_of, const MayFuse& may_fuse, const Order& order)
      : specialization_of_(specialization_of), may_fuse_(may_fuse), order_(order), end_(order.of_member(&root)) {
    fusion_.domain = fusion_.row = ones(root.result());
    admit(root, {.maps = {kAligned}, .is_output = true});
  }

  Fusion grow() && {
    while (!candidates_.empty() && fusion_.ops.size() < kMaxOpCount) {
      const Operation& op = *candidates_.extract(std::prev(candidates_.end())).mapped();
      if (const auto reads = reads_of(op); reads && may_join(op, *reads)) admit(op, *reads);
    }
    std::ranges::reverse(fusion_.ops);
    std::ranges::reverse(fusion_.outputs);
    return std::move(fusion_);
  }

 private:
  /// Index maps are numbered, and this is the identity. Each movement or broadcast composes one map into another.
  static constexpr int kAligned = 0;

  /// How the fusion reads an op's result.
  struct Reads {
    std::set<int> maps;
    bool repeats = false, is_output = false;
  };

  Specialization ones(const Value* value) const { return ones_of(specialization_of_(value)); }
  bool has_rows() const { return fusion_.row != fusion_.domain; }
  bool shrinks(const Operation& op) const { return op.has(Trait::Reduces) && ones(op.operand(0)) != ones(op.result()); }

  int compose(int map, const Operation* movement, size_t operand, const Specialization& ones) {
    return index_maps_.try_emplace({map, movement, operand, ones}, index_maps_.size() + 1).first->second;
  }

  /// Whether `value` is an element-wise function of a reduction over the domain.
  bool follows_reduction(const Value* value, int depth = 0) const {
    constexpr int kMaxDepth = 6;
    const Operation* op = value->producer();
    if (!order_.holds(op) || !may_fuse_(*op) || depth > kMaxDepth) return false;
    if (shrinks(*op)) return ones(op->operand(0)) == fusion_.domain;
    return op->def().formula && std::ranges::any_of(op->operands(), [&](const Value* operand) {
             return ones(operand) == ones(value) && follows_reduction(operand, depth + 1);
           });
  }

  void add_read(const Use& use, Reads& reads) {
    const Operation& user = *use.user;
    const Reads& outer = members_.at(&user);
    const Value* value = user.operand(use.index);
    const Specialization own = ones(value), whole = ones(user.result());
    reads.repeats |= outer.repeats || user.has(Trait::Repeats);
    for (const int map : outer.maps) {
      if (user.def().element) {
        reads.maps.insert(compose(map, &user, use.index, {}));
      } else if (own == whole || shrinks(user) ||
                 (map == kAligned && (has_rows() ? own == fusion_.row : follows_reduction(value)))) {
        reads.maps.insert(map);
      } else {
        reads.maps.insert(compose(map, nullptr, 0, own));
        reads.repeats |= std::ranges::count(own, kDynamic) < std::ranges::count(whole, kDynamic);
      }
    }
  }

  /// Empty if another op needs the result before the fusion runs, or needs it as a size.
  std::optional<Reads> reads_of(const Operation& op) {
    Reads reads;
    for (const Use& use : op.result()->uses()) {
      if (members_.contains(use.user)) {
        if (use.user->def().is_size_operand(use.index)) return std::nullopt;
        add_read(use, reads);
      } else {
        if (order_.of(*use.user) <= end_) return std::nullopt;
        reads.is_output = true;
      }
    }
    if (reads.maps.empty() && is_sibling(op)) reads.maps = {kAligned};
    return reads;
  }

  /// Whether `op` and an element-wise member share an operand of the whole iteration space.
  bool is_sibling(const Operation& op) const {
    const auto is_whole = [&](const Operation* user) {
      return user->def().formula && ones(user->result()) == fusion_.domain;
    };
    const auto is_shared = [&](const Value* operand) {
      return !operand->constant() && ones(operand) == fusion_.domain &&
             std::ranges::any_of(fusion_.aligned, [&](const Operation* member) {
               return std::ranges::count(member->operands(), operand) > 0 && is_whole(member);
             });
    };
    return op.is_used() && is_whole(&op) && std::ranges::any_of(op.operands(), is_shared);
  }

  /// Do not sink a use past an in-place write of its buffer: it forces a copy.
  bool is_operand_overwritten(const Operation& op) const {
    return std::ranges::any_of(op.operands(),
                               [&](const Value* operand) { return order_.of_next_overwrite(operand, op) < end_; });
  }

  bool may_join(const Operation& op, const Reads& reads) const {
    if (reads.maps.empty() || copies_ + reads.maps.size() > kMaxCopies || is_operand_overwritten(op)) return false;
    const bool is_aligned = reads.maps == std::set{kAligned};
    if (reads.is_output && (!is_aligned || op.has(Trait::View))) return false;
    if (shrinks(op)) {
      const bool begins_rows = !has_rows() && ones(op.result()) == fusion_.domain;
      return is_aligned && (begins_rows || ones(op.operand(0)) == fusion_.domain);
    }
    // An unfused view is free.
    if (op.has(Trait::View) && !is_candidate(op.operand(0)->producer())) return false;
    return is_free_to_repeat(op) ? reads.maps.size() <= kMaxIndexMaps : reads.maps.size() == 1 && !reads.repeats;
  }

  bool is_candidate(const Operation* op) const {
    return order_.holds(op) && order_.of_member(op) < end_ && may_fuse_(*op);
  }

  void admit(const Operation& op, const Reads& reads) {
    if (reads.maps.contains(kAligned)) {
      fusion_.aligned.insert(&op);
      if (ones(op.result()) != fusion_.domain) fusion_.row = ones(op.result());
      if (shrinks(op)) fusion_.domain = ones(op.operand(0));
    }
    members_[&op] = reads;
    copies_ += reads.maps.size();
    fusion_.ops.push_back(&op);
    if (reads.is_output) fusion_.outputs.push_back(op.result());
    const auto consider = [&](const Operation* other) {
      if (is_candidate(other) && order_.of_member(other) < order_.of_member(&op)) {
        candidates_[order_.of_member(other)] = other;
      }
    };
    for (const Value* operand : op.operands()) {
      if (operand->constant()) continue;
      consider(operand->producer());
      if (operand->uses().size() > kMaxSiblings) continue;
      for (const Use& use : operand->uses()) consider(use.user);
    }
  }

  const SpecializationOf& specialization_of_;
  const MayFuse& may_fuse_;
  const Order& order_;
  size_t end_;
  Fusion fusion_;
  std::unordered_map<const Operation*, Reads> members_;
  std::map<size_t, const Operation*> candidates_;
  std::map<std::tuple<int, const Operation*, size_t, Specialization>, int> index_maps_;
  size_t copies_ = 0;
};

}  // namespace

bool gives_index(const Operation& reduction) { return reduction.has_attr(kAxisAttr); }

bool can_lower_reduction(const Operation& reduction) {
  const Reduction kind = reduction.attr(kKindAttr);
  const DType dtype = reduction.result()->dtype();
  return is_float(dtype) || kind == Reduction::Min || kind == Reduction::Max ||
         (is_integer(dtype) && kind != Reduction::Mean);
}

bool is_fusible(const Operation& op) {
  return op.def().formula || (op.def().element && is_fusible_movement(op)) ||
         (op.has(Trait::Reduces) && is_fusible_reduction(op));
}

bool is_free_to_repeat(const Operation& op) {
  const bool is_cast = op.def().formula && op.operands().size() == 1 && op.operand(0)->dtype() != op.result()->dtype();
  return op.def().element || is_cast;
}

std::vector<Fusion> find_fusions(const std::vector<const Operation*>& ops, const SpecializationOf& specialization_of,
                                 const MayFuse& may_fuse) {
  std::vector<Fusion> fusions;
  if (ops.empty()) return fusions;
  Order order(ops);
  for (size_t position = ops.size(); position-- > 0;) {
    const Operation& root = *ops[position];
    // A view needs no kernel, unless it lies inside one.
    const bool is_free = root.has(Trait::View) && !(root.parent() && root.parent()->has(Trait::Sealed));
    if (order.of_member(&root) != position || !may_fuse(root) || is_free) continue;
    const Fusion& fusion = fusions.emplace_back(Grower(root, specialization_of, may_fuse, order).grow());
    for (const Operation* op : fusion.ops) order.move(op, position);
  }
  std::ranges::reverse(fusions);
  return fusions;
}

}  // namespace pirogue::expr
