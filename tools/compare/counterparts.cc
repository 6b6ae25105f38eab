#include "tools/compare/counterparts.h"

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <unordered_set>

namespace pirogue {
namespace {

class Matching {
 public:
  Matching(const Program& first, const Program& second) {
    for (Value* input : second.inputs()) named_[input->name()].push_back(input);
    for (const Operation& op : second.body()) {
      for (Value* result : op.results()) named_[result->name()].push_back(result);
    }
    for (const Value* input : first.inputs()) match(input, take_named(input->name()));
  }

  /// A name that is written several times is matched in order.
  Value* take_named(const std::string& name) {
    std::deque<Value*>& values = named_[name];
    if (name.empty() || values.empty()) return nullptr;
    Value* value = values.front();
    values.pop_front();
    return value;
  }

  Value* same_op(const Value* result) const {
    const Operation& op = *result->producer();
    const auto known =
        std::ranges::find_if(op.operands(), [&](const Value* operand) { return matches_.contains(operand); });
    for (const Use& use : known == op.operands().end() ? std::vector<Use>{} : matches_.at(*known)->uses()) {
      const Operation& other = *use.user;
      const auto is_shared = [&](const Value* operand) {
        return !matches_.contains(operand) || std::ranges::count(other.operands(), matches_.at(operand)) > 0;
      };
      if (other.is(op.name()) && !other.parent() && other.results().size() == op.results().size() &&
          !taken_.contains(other.result(result->index())) && std::ranges::all_of(op.operands(), is_shared)) {
        return other.result(result->index());
      }
    }
    return nullptr;
  }

  void match(const Value* first, Value* second) {
    if (!second) return;
    matches_[first] = second;
    taken_.insert(second);
  }

 private:
  std::unordered_map<std::string, std::deque<Value*>> named_;
  std::unordered_map<const Value*, Value*> matches_;
  std::unordered_set<const Value*> taken_;
};

}  // namespace

std::vector<Counterparts> counterparts(const Program& first, const Program& second, bool names_agree) {
  Matching matching(first, second);
  std::vector<Counterparts> pairs;
  for (const Operation& op : first.body()) {
    for (Value* result : op.results()) {
      // Weights keep their names in every format.
      Value* other = names_agree || op.has(Trait::Constant) ? matching.take_named(result->name()) : nullptr;
      if (!other) other = matching.same_op(result);
      matching.match(result, other);
      if (other && !op.has(Trait::Constant) && result->type().is_tensor() && other->type().is_tensor()) {
        pairs.push_back({result, other});
      }
    }
  }
  return pairs;
}

}  // namespace pirogue
