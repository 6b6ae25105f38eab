#pragma once

#include "pir/operation.h"
#include "tools/api/session.h"

namespace pirogue {

/// How a session connects a model's outputs to its inputs, and what it assumes of their axes. It never changes, so
/// forks share it.
class SessionPorts {
 public:
  SessionPorts(Model given, std::vector<Carry> named);

  bool has_input(const std::string& name) const { return known_inputs_.contains(name); }
  size_t index_of(const std::string& output) const { return output_indices_.at(output); }
  /// Fails unless the input can take `value`.
  void check(const std::string& input, const Tensor& value) const;
  /// The axis that `Session::reorder` gathers along, if it does.
  std::optional<size_t> batch_axis(const std::string& input) const;

  /// Adds to `given` the carried inputs that it lacks, and a merged decoder's flag.
  void add_missing(NamedTensors& given) const;
  /// Whether `result` only stands in for a cache that stays as it is, as a merged decoder's does for cross-attention.
  static bool is_placeholder(const Carry& carry, const Tensor& result);

  Model model;
  std::vector<Carry> carries;
  std::vector<Port> inputs, outputs;

 private:
  struct Input {
    const Port* port;
    /// In the compiled program; null for an optional input.
    const Value* value;
    std::optional<size_t> batch_axis;
  };

  void add_input(const Port& port, const Value* value);
  bool is_carried(const std::string& input) const;
  void check(const Carry& carry) const;
  int64_t batch_size(const Carry& carry, const NamedTensors& given) const;
  Tensor first_value(const Carry& carry, const NamedTensors& given) const;

  std::map<std::string, Input> known_inputs_;
  std::map<std::string, size_t> output_indices_;
  const Port* cache_flag_ = nullptr;
  bool has_fixed_batch_ = false;
};

}  // namespace pirogue
