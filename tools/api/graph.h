#pragma once

#include "dialects/tensor/flow.h"
#include "tools/api/model.h"

/// Building a program from ops, with `cond` and `while_loop` for control flow.
namespace pirogue {

using tensor::cond;
using tensor::Term;
using tensor::Terms;
using tensor::while_loop;

/// Whether the batch norms of a model that is tuned keep their statistics, or learn from each batch.
enum class BatchNorm : uint8_t { Frozen, Trained };

/// A program that is being built. Its terms live as long as it does. One thread at a time may use it.
class Graph {
 public:
  /// `options` are those of the models that it gives.
  explicit Graph(Options options = {});
  Graph(Graph&&) noexcept;
  Graph& operator=(Graph&&) noexcept;
  ~Graph();

  /// A size is a number, -1 for any, or a `Dim::symbol`, on which all inputs that have it must agree.
  Term input(std::string name, DType dtype, Dims sizes);
  /// Shares the elements, which must not change from then on.
  Term constant(const Tensor& value);
  Term scalar(DType dtype, double value);
  /// Any op that has no regions, by its whole name: `tensor.softmax`, `paddle.conv2d`, or a plug-in's.
  Terms op(std::string_view name, const Terms& operands, const Attributes& attributes = {});

  /// Inlines the source program of `model`, here or in a branch or a loop, and gives its outputs in order. The graph
  /// shares the model's weights, and compiles them under its own options.
  ///
  /// An optional input that is left out has its default. A state variable is given like an input, and its next value
  /// follows the outputs, in the order of the names. One that the model only reads may be left out, and is then a
  /// constant.
  Terms call(const Model& model, const std::map<std::string, Term>& inputs);

  /// Makes these weights of `model` state variables of the same names, which `call` reads from then on. Without names,
  /// it takes those of more than one element, but for the statistics of batch norms. A half type is widened to f32.
  std::map<std::string, Term> tune(const Model& model, const std::optional<Strings>& names = {},
                                   BatchNorm norms = BatchNorm::Frozen);
  /// How many calls have ended before this one, in i64 of rank 0. It is the state variable `@STEPS@`.
  Term steps();

  /// What a variable holds as a call begins. The first call finds a copy of `initial`.
  Term state(std::string name, const Tensor& initial);
  /// Has the variable hold `next` once a call has ended. Until then, `state` reads as it did.
  void update(const Term& state, const Term& next);

  /// For each of `inputs`, which may be any floats, the gradient of the sum of `outputs` times their `seeds`. With no
  /// seeds, they are ones. It may be taken through any control flow, inside it, and of another gradient.
  Terms gradient(const Terms& outputs, const Terms& inputs, const Terms& seeds = {});
  /// `x`, as a constant to any gradient.
  Term stop_gradient(const Term& x);

  /// The model shares only constants with the graph, which may be extended and compiled again.
  Model compile(const std::vector<std::pair<std::string, Term>>& outputs);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pirogue
