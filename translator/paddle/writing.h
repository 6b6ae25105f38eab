#pragma once

#include <unordered_set>

#include "pir/program.h"

/// What the writers of Paddle's two formats share.
namespace pirogue {

/// Gives out names that are not yet taken.
class FreshNames {
 public:
  /// False if it was taken.
  bool take(const std::string& name) { return taken_.insert(name).second; }
  /// `wish`, or that with a number.
  std::string like(const std::string& wish);

 private:
  std::unordered_set<std::string> taken_;
  size_t count_ = 0;
};

/// What a writer has made of `value`. Only sequence offsets are without that.
template <class Map>
const auto& written_as(const Map& written, const Value* value) {
  const auto found = written.find(value);
  if (found == written.end()) fail("sequence offsets are used as a tensor, which they are not in Paddle");
  return found->second;
}

/// The type to declare for a value. A list that is still empty has the type of what it will hold.
Type type_to_declare(const Value* value);
/// For an input, that has the sizes which its source declared.
Type type_to_declare(const Program& program, const Value* input);
/// Paddle's predictor fails on a file with no weights, so a program that has none is given this one.
inline constexpr std::string_view kIdleWeight = "unused";
inline Tensor idle_weight() { return Tensor::of_floats(DType::F32, {1}, {0}); }

/// Paddle wants every rank declared, though it holds no run to them. Where one is open, this leaves the likeliest
/// types: those for inputs of the declared sizes, and for loops that make a trip.
void settle_ranks(Program& program);
/// The sizes of a tensor with -1 for open ones; `[-1]` for one of unknown rank.
Shape open_shape(const Type& type);

}  // namespace pirogue
