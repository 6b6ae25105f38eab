#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pir/op_def.h"

namespace pirogue {

class Block;
class Context;

/// What is known of a value before it is computed.
struct Facts {
  Type type;
  /// The elements of a small integer tensor, which is how shapes are followed through arithmetic.
  std::optional<Dims> elements;
};

struct Use {
  Operation* user;
  size_t index;
};

/// The result of an op, or an argument of a block. It is assigned once.
class Value {
 public:
  Value(Context& context, Operation* producer, Block* owner, size_t index, Facts facts);
  Value(const Value&) = delete;
  Value& operator=(const Value&) = delete;
  ~Value();

  const Type& type() const { return facts_.type; }
  DType dtype() const { return type().dtype(); }
  const Facts& facts() const { return facts_; }
  void set_facts(Facts facts);

  /// The name in the source model. It may be empty, and need not be unique.
  const std::string& name() const { return name_; }
  void set_name(std::string name) { name_ = std::move(name); }

  /// Null for a block argument.
  Operation* producer() const { return producer_; }
  /// The producer, if it is the op `name`.
  Operation* producer(std::string_view name) const;
  Block* block() const;
  /// The position among its op's results or its block's arguments.
  size_t index() const { return index_; }
  /// Null unless this is a constant whose elements are available.
  const Weight* constant() const;

  const std::vector<Use>& uses() const { return uses_; }
  /// The user, if there is exactly one use.
  Operation* sole_user() const { return uses_.size() == 1 ? uses_.front().user : nullptr; }
  void replace_uses_with(Value* other);

 private:
  friend class Operation;
  friend class Block;

  Context& context_;
  Operation* producer_;
  Block* owner_;
  size_t index_;
  Facts facts_;
  std::string name_;
  std::vector<Use> uses_;
};

/// One generic operation: a definition, operands, attributes, results and regions. Its block owns it.
class Operation {
 public:
  /// Checks the number of operands and the attributes, and fills in defaults. Use `Builder` to make one.
  Operation(Block& block, const OpDef& def, const Values& operands, const Attributes& attributes);
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation();

  const OpDef& def() const { return def_; }
  const std::string& name() const { return def_.name; }
  bool is(std::string_view name) const { return def_.name == name; }
  bool has(Trait trait) const { return def_.has(trait); }
  Context& context() const;

  const Values& operands() const { return operands_; }
  Value* operand(size_t index) const { return operands_.at(index); }
  void set_operand(size_t index, Value* value);
  void set_operands(Values values);
  void append_operand(Value* value);

  const Values& results() const { return results_; }
  Value* result(size_t index = 0) const { return results_.at(index); }
  Value* add_result(Facts facts);
  void erase_result(size_t index);
  bool is_used() const;

  /// In the order of the definition.
  Attributes attrs() const;
  bool has_attr(std::string_view name) const;
  const Attribute& attr(std::string_view name) const;
  template <class T>
  decltype(auto) attr(AttrKey<T> key) const {
    return attr(std::string_view(key)).as<T>();
  }
  void set_attr(std::string_view name, const Attribute& value);

  /// A region is one block: control flow is structured.
  const auto& regions() const { return regions_; }
  Block& region(size_t index = 0) const { return *regions_.at(index); }

  /// Its location: the op of the source model that this one came from, if it is not that op itself.
  const std::string& origin() const { return origin_; }
  void set_origin(std::string origin) { origin_ = std::move(origin); }
  /// How an error names this op.
  std::string describe() const;

  Block& block() const { return *block_; }
  Operation* parent() const;
  Operation* next() const;
  Operation* previous() const;
  /// Whether this comes before `other`, which is in the same block.
  bool is_before(const Operation& other) const;
  /// Ops that were inserted into its block later, or moved there, have higher numbers.
  size_t serial() const { return serial_; }
  void move_before(Operation& other);
  void move_to_end(Block& block);
  /// Destroys the op, whose results must be unused.
  void erase();

 private:
  friend class Block;
  friend class Value;
  void link(size_t index);
  void unlink(size_t index);
  void update_order() const;

  const OpDef& def_;
  Block* block_;
  std::list<Operation>::iterator position_;
  mutable size_t order_ = 0;
  size_t serial_;
  Values operands_;
  std::vector<size_t> use_positions_;  // where each operand's use list holds this op
  Values results_;                     // owned
  std::vector<Attribute> attrs_;
  std::vector<std::unique_ptr<Block>> regions_;
  std::string origin_;
};

/// Arguments and a list of ops, the last of which is a terminator. Ops may read values of enclosing blocks.
class Block {
 public:
  explicit Block(Context& context, Operation* parent = nullptr) : context_(context), parent_(parent) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  Context& context() const { return context_; }
  /// Null for a program's body.
  Operation* parent() const { return parent_; }

  const Values& arguments() const { return arguments_; }
  Value* argument(size_t index) const { return arguments_.at(index); }
  Value* add_argument(Type type);
  void erase_argument(size_t index);

  auto begin() { return ops_.begin(); }
  auto end() { return ops_.end(); }
  auto begin() const { return ops_.begin(); }
  auto end() const { return ops_.end(); }
  size_t size() const { return ops_.size(); }
  Operation& front() { return ops_.front(); }
  /// Fails if the block does not end in one.
  Operation& terminator() const;
  /// The ops as they are now, for a loop that changes the block.
  std::vector<Operation*> snapshot();
  size_t next_serial() const { return next_serial_; }

  /// Adds an op without results before `before`, or at the end if that is null.
  Operation& insert(Operation* before, const OpDef& def, const Values& operands, const Attributes& attributes);
  /// `op`, or its ancestor, that is in this block; null if it lies outside.
  Operation* ancestor_of(Operation& op) const;

 private:
  friend class Operation;

  Context& context_;
  Operation* parent_;
  Values arguments_;  // owned
  std::list<Operation> ops_;
  size_t next_serial_ = 0;
};

}  // namespace pirogue
