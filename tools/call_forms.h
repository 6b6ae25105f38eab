#pragma once

#include <set>

#include "translator/model.h"

namespace pirogue {

/// How a call differs from those that a model is compiled for as it loads. Empty for most.
struct CallForm {
  /// The inputs with a default that are given all the same.
  std::set<std::string> fed;
  /// Of the inputs that are given with another rank than they declare.
  std::map<std::string, int64_t> ranks;

  bool operator==(const CallForm&) const = default;
};

/// What the inputs of a source program allow.
class CallForms {
 public:
  explicit CallForms(const Program& source);

  bool is_only_one() const { return is_only_one_; }
  CallForm of(const NamedTensors& inputs) const;
  /// Absent if there is no such input.
  std::optional<DType> dtype_of(const std::string& name) const;
  /// Runs `body`, and adds the ranks of `form` to any error, as its likely cause.
  void about(const CallForm& form, const std::function<void()>& body) const;

 private:
  struct Input {
    Type type;
    bool has_default;
    /// For one that may have another rank.
    std::optional<Shape> declared;
  };

  std::map<std::string, Input> inputs_;
  bool is_only_one_ = true;
};

/// A copy of a source program, for the calls of one form.
Program specialised(const Program& source, const CallForm& form);

}  // namespace pirogue
