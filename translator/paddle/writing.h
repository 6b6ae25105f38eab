#pragma once

#include <unordered_set>

#include "pir/program.h"

/// What the writers of Paddle's two formats share.
namespace pirogue {

/// Generates unique names.
class FreshNames {
 public:
  /// False if it was taken.
  bool take(const std::string& name) { return taken_.insert(name).second; }
  /// Returns `hint`, with a numeric suffix if that is taken.
  std::string like(const std::string& hint);

 private:
  std::unordered_set<std::string> taken_;
  size_t count_ = 0;
};

/// Looks up how `value` was written. Only sequence offsets have no entry.
template <class Map>
const auto& written_as(const Map& written, const Value* value) {
  const auto found = written.find(value);
  if (found == written.end()) fail("sequence offsets are used as a tensor, which they are not in Paddle");
  return found->second;
}

/// The type to declare for a value. An empty list takes the type of what it will hold.
Type type_to_declare(const Value* value);
/// For an input: its type, with the sizes that the source model declared.
Type type_to_declare(const Program& program, const Value* input);
/// Paddle's predictor fails on a file with no weights, so a program that has none is given this one.
inline constexpr std::string_view kIdleWeight = "unused";
inline Tensor idle_weight() { return Tensor::of_floats(DType::F32, {1}, {0}); }

/// Paddle requires declared ranks, but does not enforce them. If any is unknown, sets the likeliest types: those for
/// inputs of the declared sizes, and loops that run at least once.
void settle_ranks(Program& program);
/// A tensor's sizes with -1 for dynamic ones; `[-1]` if the rank is unknown.
Shape open_shape(const Type& type);

}  // namespace pirogue
