#pragma once

#include <string>
#include <unordered_map>

#include "dialects/expr/to_loops.h"

namespace pirogue::fused {

/// The namespace `op` of generated source. It needs the integer types, `memcpy`, C's maths functions, and the macro
/// `FUNCTION` for what stands before each function.
std::string_view source_ops();

/// A bool is a byte, and f16 and bf16 are their bits.
std::string element_type(DType dtype);
std::string literal(const Tensor& scalar);

/// How to call a kernel, as lines of comment. A model's own names are quoted, so they stay text.
std::string describe(const std::string& name, const Operation& call, const expr::LoopKernel& kernel);

/// Writes kernels in C++, or in a language with its statements.
class SourceWriter {
 public:
  SourceWriter() = default;
  SourceWriter(const SourceWriter&) = delete;
  SourceWriter& operator=(const SourceWriter&) = delete;
  virtual ~SourceWriter() = default;

  /// `head`, and a body that begins with `first_lines`. Between them they declare `buffers` and `sizes`.
  std::string write(const Block& kernel, const std::string& head, const Strings& first_lines = {}) &&;

 protected:
  virtual void write_op(const Operation& op);

  virtual std::string type_of(const Value* value);
  /// What a variable for `value` holds before it is assigned.
  virtual std::string blank_of(const Value* /*value*/) { return "{}"; }
  /// Called just before the head of a loop is written, which is where a pragma must stand.
  virtual void annotate_loop(const Operation& /*loop*/) {}
  std::string name_of(const Value* value);
  std::string lane_of(const Value* value);
  void line(const std::string& code);
  void declare(const Value* value, const std::string& initial = "{}");
  /// `code` gives one lane.
  void define(const Value* value, const std::string& code);
  void open(const std::string& head);
  void close();
  /// What the block yields goes to `targets`.
  void write_block(const Block& block, const Values& targets);
  std::string take_text() { return std::move(text_); }

 private:
  /// Runs `statement` for each lane of `like`.
  void each_lane(const Value* like, const std::string& statement);
  void write_loop(const Operation& op);
  void write_branch(const Operation& op);
  void write_reduction(const Operation& op);

  std::string text_;
  size_t depth_ = 0;
  std::unordered_map<const Value*, size_t> numbers_;
};

}  // namespace pirogue::fused
