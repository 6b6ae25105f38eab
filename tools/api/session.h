#pragma once

#include "tools/api/model.h"

namespace pirogue {

/// An output that is fed back as an input of the next call.
struct Carry {
  std::string output, input;
};

/// A sequence of calls of one model, such as the steps of a decoder. It keeps the carried outputs from each call to the
/// next without copying them, and a cache that grows is appended to in place. It also has its own copy of the model's
/// state variables.
///
/// Any number of sessions share a model and run at once. The calls of one take turns. Copies are the same session.
class Session {
 public:
  /// Beside `carries`, each output `present.X` is carried to the input `past_key_values.X`, if there is one. The
  /// session then also sets the `use_cache_branch` of a merged decoder. The state variables start as the model's are
  /// now.
  explicit Session(const Model& model, const std::vector<Carry>& carries = {});

  const Model& model() const;
  const std::vector<Carry>& carries() const;
  /// Those of the model that the session does not carry or set.
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;

  /// Gives `outputs()`. An input that is given takes the place of what the session holds for it. A carried input that
  /// is neither held nor given is zeros, with the batch size of the first input, and size 0 on its other open axes. A
  /// call that fails or is interrupted leaves the session as it was.
  std::vector<Tensor> run(const NamedTensors& inputs, const Limits& limits = {}) const;

  /// A copy of these inputs and state variables; with no names, of all that it holds.
  NamedTensors state(const std::vector<std::string>& names = {}) const;
  /// Copies these in. An input that is not carried is held for every later call, as an encoder's output may be.
  void set_state(const NamedTensors& values) const;

  /// Makes it like a new session.
  void reset() const;
  /// A session that goes on from here by itself. The two share their caches until both have appended to them.
  Session fork() const;
  /// For beam search: row `i` of the batch becomes the old row `rows[i]`, in each held input. Rows may repeat or be
  /// left out. The batch is an input's first open axis that does not grow. An input with none stays as it is, and so do
  /// state variables; but if no carried input has one, the batch is axis 0 of all.
  void reorder(const Ints& rows) const;

 private:
  struct Shared;
  explicit Session(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

  std::shared_ptr<Shared> shared_;
};

}  // namespace pirogue
