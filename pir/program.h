#pragma once

#include <memory>

#include "pir/operation.h"

namespace pirogue {

/// How deep regions may nest. Readers refuse more, so that recursion over the IR is safe.
inline constexpr int kMaxNesting = 64;

/// An input or output `NAME.lod0` holds the offsets that cut axis 0 of `NAME` into sequences. It is empty where there
/// are none, which is what a caller who leaves it out means.
inline constexpr std::string_view kOffsetsSuffix = ".lod0";

/// A whole model. The body's named arguments are the inputs, and its terminator's operands are the outputs.
class Program {
 public:
  explicit Program(Context& context) : body_(std::make_unique<Block>(context)) {}

  Context& context() const { return body_->context(); }
  Block& body() const { return *body_; }
  const Values& inputs() const { return body_->arguments(); }
  const Values& outputs() const { return body_->terminator().operands(); }

  /// `declared` is the shape that the source model states, with -1 for open sizes. It is a hint, and binds nobody.
  Value* add_input(std::string name, Type type, std::optional<Shape> declared = std::nullopt);
  const std::optional<Shape>& declared_shape(size_t input) const { return declared_shapes_.at(input); }

  const Strings& output_names() const { return output_names_; }
  /// A name that repeats gets a suffix, since callers key the outputs by name.
  void set_output_names(const Strings& names);

  /// Makes the outputs the last values of the body that have these names.
  void fetch(const Strings& names);

 private:
  std::unique_ptr<Block> body_;
  std::vector<std::optional<Shape>> declared_shapes_;
  Strings output_names_;
};

}  // namespace pirogue
