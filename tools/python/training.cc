#include "tools/api/training.h"

#include "tools/python/bindings.h"

namespace pirogue::python {

using training::Optimizer;

void bind_training(nb::module_& module) {
  nb::enum_<Optimizer::Method>(module, "Method")
      .value("sgd", Optimizer::Sgd)
      .value("adam", Optimizer::Adam)
      .value("adamw", Optimizer::AdamW);

  nb::class_<Optimizer>(module, "Optimizer")
      .def(nb::init())
      .def_rw("method", &Optimizer::method)
      .def_rw("rate", &Optimizer::rate)
      .def_rw("momentum", &Optimizer::momentum)
      .def_rw("nesterov", &Optimizer::nesterov)
      .def_rw("beta1", &Optimizer::beta1)
      .def_rw("beta2", &Optimizer::beta2)
      .def_rw("epsilon", &Optimizer::epsilon)
      .def_rw("weight_decay", &Optimizer::weight_decay)
      .def_rw("clip_value", &Optimizer::clip_value, nb::for_setter(nb::arg().none()))
      .def_rw("clip_norm", &Optimizer::clip_norm, nb::for_setter(nb::arg().none()));

  module.def("cross_entropy", training::cross_entropy);
  module.def("ctc_loss", training::ctc_loss, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("mean_squared_error", training::mean_squared_error);
  module.def("logits_of", training::logits_of);
  module.def("warmup", training::warmup);
  module.def("cosine_decay", training::cosine_decay);
  module.def("step_decay", training::step_decay);
  module.def("minimize", training::minimize);
}

}  // namespace pirogue::python
