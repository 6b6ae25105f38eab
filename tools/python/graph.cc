#include "tools/api/graph.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>

#include "dialects/cf/state.h"
#include "tools/python/bindings.h"

namespace pirogue::python {
namespace {

using Size = std::variant<int64_t, std::string>;
using Literal = std::variant<bool, DType, int64_t, double, std::string, Ints, Floats, Strings, Tensor>;

Term input(Graph& graph, std::string name, DType dtype, const std::vector<Size>& sizes) {
  Dims dims;
  for (const Size& size : sizes) {
    dims.push_back(size.index() == 0 ? Dim(std::get<int64_t>(size)) : Dim::symbol(std::get<std::string>(size)));
  }
  return graph.input(std::move(name), dtype, std::move(dims));
}

Terms op(Graph& graph, std::string_view name, const Terms& operands, const std::map<std::string, Literal>& literals) {
  Attributes attributes;
  for (const auto& [key, literal] : literals) {
    attributes.push_back({key, std::visit([](const auto& value) { return Attribute(value); }, literal)});
  }
  return graph.op(name, operands, attributes);
}

std::optional<Shape> shape_of(const Term& term) {
  if (!term.type().has_rank()) return std::nullopt;
  Shape shape;
  for (const Dim& dim : term.type().dims()) shape.push_back(dim.is_constant() ? dim.value() : -1);
  return shape;
}

std::map<std::string, Term> tune(Graph& graph, const Model& model, const std::optional<Strings>& names,
                                 bool trains_norms) {
  return graph.tune(model, names, trains_norms ? BatchNorm::Trained : BatchNorm::Frozen);
}

/// A variable whose memory each call of a `DLPackCaller` lends. Only a small one, which is an inline attribute, needs a
/// first value.
Term lent_state(Graph& graph, std::string name, DType dtype, const Shape& shape) {
  const bool is_inline = element_count(shape) <= kLargestInlineTensor;
  return graph.state(std::move(name),
                     is_inline ? cf::zeros_of(Type::of_shape(dtype, shape)) : Tensor(dtype, shape, nullptr));
}

using TermsFunction = std::function<Terms(Terms)>;

// The callbacks take their terms by value, so that Python gets copies, and not references that would dangle.
Terms loop(const std::function<Term(Terms)>& holds, const TermsFunction& step, const Terms& state) {
  return while_loop(holds, step, state);
}

}  // namespace

// A term points into its graph. The Python side keeps that alive, and knows which terms are still in scope.
void bind_graph(nb::module_& module) {
  nb::class_<Term>(module, "Term").def("dtype", &Term::dtype).def("shape", shape_of).def("type", [](const Term& term) {
    return term.type().str();
  });

  nb::class_<Graph>(module, "Graph")
      .def(nb::init<Options>())
      .def("input", input)
      .def("constant", &Graph::constant)
      .def("op", op)
      .def("call", &Graph::call)
      .def("tune", tune, nb::arg(), nb::arg().none(), nb::arg())
      .def("steps", &Graph::steps)
      .def("state", &Graph::state)
      .def("lent_state", lent_state)
      .def("update", &Graph::update)
      .def("gradient", &Graph::gradient)
      .def("stop_gradient", &Graph::stop_gradient)
      .def("compile", &Graph::compile);

  module.def("cond", cond);
  module.def("while_loop", loop);
}

}  // namespace pirogue::python
