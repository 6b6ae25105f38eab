#pragma once

#include <functional>
#include <map>
#include <tuple>

#include "pir/attribute.h"
#include "support/metadata.h"
#include "translator/onnx/codes.h"

/// What an ONNX file holds, as plain data.
namespace pirogue::onnx::reading {

/// A tensor that is decoded lazily, so that a model can be described without its weights.
struct Stored {
  std::function<Weight()> load;
  size_t bytes = 0;
  /// For a 4-bit type, the dtype that holds its values, and its shape. `load` then gives the packed bytes, as a list.
  std::optional<std::pair<DType, Shape>> unpacked;
};

/// A type as the file states it.
struct Declared {
  bool is_sequence = false, is_optional = false;
  /// 0 if it is not stated, or is not that of a tensor.
  int dtype_code = 0;
  std::optional<std::vector<StatedSize>> sizes;
};

struct Port {
  std::string name;
  Declared type;
};

struct Graph;

/// A scalar or a string is stored as a list of one.
struct Attr {
  std::string name;
  int kind = 0;
  /// In a function: the name of the caller's attribute that this refers to.
  std::string reference;
  Ints integers;
  Floats reals;
  Strings texts;
  Stored tensor;
  Declared type;
  std::shared_ptr<const Graph> graph;
};

/// The domain, which is empty for the standard one; the type; and the overload.
using NodeKind = std::tuple<std::string, std::string, std::string>;

struct Node {
  NodeKind op;
  std::string name;
  Strings inputs, outputs;
  std::vector<Attr> attrs;

  bool is_standard() const { return std::get<0>(op).empty(); }
  /// With its domain in front, unless that is the standard one.
  std::string type() const { return is_standard() ? std::get<1>(op) : std::get<0>(op) + "." + std::get<1>(op); }
  /// Its type and its first output.
  std::string describe() const;
};

struct Graph {
  std::vector<Port> inputs, outputs;
  std::vector<std::pair<std::string, Stored>> initializers;
  std::vector<Node> nodes;
};

struct Function {
  Graph body;
  std::vector<Attr> defaults;
  /// The version of the standard domain, or 0 if it imports none.
  int64_t opset = 0;
};

struct File {
  int64_t ir_version = 0;
  Function main;
  std::map<NodeKind, Function> functions;
  Metadata metadata;
};

}  // namespace pirogue::onnx::reading
