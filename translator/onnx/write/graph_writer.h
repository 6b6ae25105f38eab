#pragma once

#include <functional>
#include <map>
#include <set>

#include "pir/attribute.h"
#include "translator/paddle/writing.h"

namespace pirogue::onnx {

class GraphDesc;
class GraphWriter;
class NodeDesc;

/// A value in the graph being written. One with no name is an omitted input.
struct Wire {
  GraphWriter* writer = nullptr;
  std::string name;
  DType dtype = DType::F32;
  bool is_list = false;

  /// A node of this and `others`, whose result has this dtype.
  Wire apply(std::string_view type, std::vector<Wire> others = {}, const Attributes& attributes = {}) const;
  /// The same, for arithmetic and comparisons. They are done in a dtype that runtimes have kernels for.
  Wire compute(std::string_view type, std::vector<Wire> others = {}, const Attributes& attributes = {}) const;
  Wire compare(std::string_view type, const Wire& other) const;
  Wire cast(DType to) const;
  /// Casts to such a dtype.
  Wire computable() const;
  /// A constant of rank 0, with this dtype.
  Wire number(double value) const;
  Wire shape() const;
  Wire reshape(const Ints& sizes) const;
  /// Slices a list of i64.
  Wire part(int64_t begin, int64_t end = INT64_MAX) const;
};
using Wires = std::vector<Wire>;

inline Wire operator+(const Wire& a, const Wire& b) { return a.compute("Add", {b}); }
inline Wire operator-(const Wire& a, const Wire& b) { return a.compute("Sub", {b}); }
inline Wire operator*(const Wire& a, const Wire& b) { return a.compute("Mul", {b}); }
inline Wire operator/(const Wire& a, const Wire& b) { return a.compute("Div", {b}); }
inline Wire operator<(const Wire& a, const Wire& b) { return a.compare("Less", b); }
inline Wire operator==(const Wire& a, const Wire& b) { return a.compare("Equal", b); }
Wire where(const Wire& condition, const Wire& a, const Wire& b);
Wire joined(const Wires& lists);

struct Initializer {
  std::string name;
  /// ONNX's code for the element type.
  int dtype_code;
  Shape shape;
  Tensor data;
};

/// Appends nodes to a graph; inside the callbacks of `branch` and `loop`, to their subgraphs.
class GraphWriter {
 public:
  GraphWriter(GraphDesc& graph, int64_t opset) : graph_(&graph), opset_(opset) {}

  int64_t opset() const { return opset_; }
  /// Fails if the opset is older than that.
  void require_opset(int64_t least) const;
  FreshNames& names() { return names_; }
  /// Sets the name prefix of the next values.
  void set_hint(std::string hint) { hint_ = std::move(hint); }

  /// An attribute that is a dtype is written as its code. A type of another domain has that domain in front.
  Wires node(std::string_view type, const Wires& inputs, const Attributes& attributes,
             const std::vector<DType>& results);
  /// Adds an initializer to the outermost graph. Equal small constants are shared, unless they are named by the hint.
  Wire constant(const Tensor& value, bool is_named = false);
  /// An initializer of int4 or uint4, for a `dtype` of i8 or u8. Only a Cast or a DequantizeLinear may read it.
  Wire packed_constant(const Tensor& bytes, DType dtype, const Shape& shape);
  Wire integers(const Ints& values) { return constant(Tensor::of_ints(DType::I64, {std::ssize(values)}, values)); }
  Wire empty_list(DType dtype);
  /// Binds `name`, which is already reserved, to `value` with an Identity.
  void name_as(const Wire& value, const std::string& name);

  Wires branch(const Wire& condition, const std::function<Wires()>& then, const std::function<Wires()>& otherwise);
  /// `trip` returns the next condition, and then the next carried values.
  Wires loop(const Wire& condition, const Wires& carries, const std::function<Wires(const Wires&)>& trip);

  /// The constants that some node reads.
  std::vector<Initializer> constants() const;
  /// The domains of the nodes, other than the standard one.
  const std::set<std::string>& domains() const { return domains_; }

 private:
  Wire fresh(DType dtype, bool is_list = false) { return {this, names_.like(hint_), dtype, is_list}; }
  NodeDesc& add_node(std::string_view type, const Wires& inputs, const Wires& outputs);
  Wires fill(GraphDesc& inner, const std::function<Wires()>& body);

  GraphDesc* graph_;
  int64_t opset_;
  FreshNames names_;
  std::string hint_;
  std::vector<Initializer> constants_;
  std::map<std::string, std::string> small_constants_;
  std::set<std::string> read_, domains_;
};

}  // namespace pirogue::onnx
