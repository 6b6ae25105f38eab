#pragma once

#include <functional>
#include <map>
#include <string>
#include <unordered_map>

#include "pir/op_def.h"

namespace pirogue {

class Program;

struct PassDef {
  std::string name;
  std::string summary;
  std::function<void(Program&)> run;
  /// For a plug-in's pass: it joins the pipeline right after the first run of the pass of this name.
  std::string after;
};

struct TypeDef {
  std::string name;  ///< With its dialect: `cf.list`.
  size_t parameters = 0;
};

/// A family of ops with their types and passes. Built-in dialects and plug-ins are added the same way.
struct Dialect {
  std::string name;
  std::vector<OpDef> ops;
  std::vector<TypeDef> types;
  std::vector<PassDef> passes;
  /// Builds a constant tensor, for the dialects below this one. One dialect of a context has it.
  Value* (*materialize_constant)(Builder&, Weight) = nullptr;
};

/// Owns the dialects and the interned types and attributes. It outlives its programs. One thread at a time may
/// build or change IR; any number may read it.
class Context {
 public:
  Context() = default;
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// Adds a dialect, or more of one that is already there. Fails on a name that is taken.
  void add(Dialect dialect);
  void add(PassDef pass);

  const OpDef* find_op(std::string_view name) const;
  /// These fail on an unknown name.
  const OpDef& op(std::string_view name) const;
  const TypeDef& type(std::string_view name) const;
  const PassDef& pass(std::string_view name) const;

  /// Fails if no dialect can.
  Value* materialize_constant(Builder& b, Weight value) const;

  const auto& ops() const { return ops_; }
  const auto& passes() const { return passes_; }

  Type intern(const Type& type);
  Attribute intern(const Attribute& attribute);

 private:
  std::map<std::string, OpDef, std::less<>> ops_;
  std::map<std::string, TypeDef, std::less<>> types_;
  std::map<std::string, PassDef, std::less<>> passes_;
  Value* (*materialize_constant_)(Builder&, Weight) = nullptr;
  std::unordered_map<std::string, Type> interned_types_;
  std::unordered_map<std::string, Attribute> interned_attributes_;
};

}  // namespace pirogue
