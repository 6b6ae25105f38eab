#pragma once

#include <set>

#include "translator/model.h"

namespace pirogue {

/// How a call differs from those that a model is compiled for when it loads. Empty for most calls.
struct Specialisation {
  /// The inputs with a default that are given all the same.
  std::set<std::string> fed;
  /// Of the inputs that are given with another rank than they declare.
  std::map<std::string, int64_t> ranks;

  bool operator==(const Specialisation&) const = default;
};

/// Which inputs of a source program have defaults or may take another rank, and so which specialisation a call needs.
class InputRules {
 public:
  explicit InputRules(const Program& source);

  bool needs_no_specialisation() const { return needs_none_; }
  Specialisation specialisation_for(const NamedTensors& inputs) const;
  /// Runs `body`, and adds the ranks of `specialisation` to any error, as its likely cause.
  void about(const Specialisation& specialisation, const std::function<void()>& body) const;

 private:
  struct Input {
    Type type;
    bool has_default;
    /// For one that may have another rank.
    std::optional<Shape> declared;
  };

  std::map<std::string, Input> inputs_;
  bool needs_none_ = true;
};

/// A copy of a source program, for the calls that need `specialisation`.
Program specialised(const Program& source, const Specialisation& specialisation);

}  // namespace pirogue
