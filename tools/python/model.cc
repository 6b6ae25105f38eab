#include "tools/api/model.h"

#include <functional>

#include "support/host_openmp.h"
#include "support/signals.h"
#include "tools/api/session.h"
#include "tools/python/bindings.h"

namespace pirogue::python {
namespace {

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

struct Interrupt {
  std::atomic<bool> flag = false;
};

/// On the main thread only, so that a server's other callers hold no threads of their own.
bool shares_threads_with_torch() { return PyDict_GetItemString(PyImport_GetModuleDict(), "torch") && is_main_thread(); }

/// Nothing if Ctrl-C ended the run.
std::optional<std::vector<Tensor>> try_to_run(const Run& run, Limits limits, std::atomic<bool>& interrupt) {
  limits.interrupt = &interrupt;
  // Python runs a handler only between its own instructions.
  const SignalWatch watch(interrupt);
  std::optional<HostThreadsScope> host_threads;
  if (shares_threads_with_torch()) host_threads.emplace();
  try {
    const nb::gil_scoped_release released;
    return run(limits);
  } catch (const Error&) {
    if (!watch.saw_signal()) throw;
    return std::nullopt;
  }
}

Limits limits_of(std::optional<int64_t> max_trips, std::optional<double> timeout) {
  Limits limits;
  if (max_trips) limits.max_trips = *max_trips;
  if (timeout) limits.deadline = deadline_in(*timeout);
  return limits;
}

std::vector<Tensor> run_on_gpu(const Model& model, const NamedTensors& inputs, const std::vector<std::string>& on_gpu,
                               uintptr_t stream, std::optional<int64_t> max_trips, std::optional<double> timeout,
                               Interrupt* interrupt) {
  const DeviceCall call = {{on_gpu.begin(), on_gpu.end()}, stream_at(stream)};
  return run_interruptibly([&](const Limits& each) { return model.run_on_device(inputs, call, each); },
                           limits_of(max_trips, timeout), interrupt ? &interrupt->flag : nullptr);
}

/// A `Callable` is a model or a session.
template <class Callable>
nb::list run(const Callable& callable, const NamedTensors& inputs, std::optional<int64_t> max_trips,
             std::optional<double> timeout, Interrupt* interrupt) {
  const Limits limits = limits_of(max_trips, timeout);
  std::vector<Tensor> outputs = run_interruptibly([&](const Limits& each) { return callable.run(inputs, each); },
                                                  limits, interrupt ? &interrupt->flag : nullptr);
  nb::list arrays;
  for (Tensor& output : outputs) arrays.append(to_numpy(std::move(output)));
  return arrays;
}

nb::dict arrays_of(const std::function<NamedTensors()>& read) {
  NamedTensors tensors = [&] {
    const nb::gil_scoped_release released;
    return read();
  }();
  nb::dict arrays;
  for (auto& [name, tensor] : tensors) arrays[nb::cast(name)] = to_numpy(std::move(tensor));
  return arrays;
}

template <class Callable, class... Names>
nb::dict state_of(const Callable& callable, const Names&... names) {
  return arrays_of([&] { return callable.state(names...); });
}

nb::dict weights_of(const Model& model) {
  return arrays_of([&] { return model.weights(); });
}

Session session_of(const Model& model, const std::vector<Carry>& carries) { return Session(model, carries); }

Model load_bytes(const nb::bytes& program, const nb::bytes& weights, const Options& options) {
  const std::string_view program_view(program.c_str(), program.size()), weights_view(weights.c_str(), weights.size());
  const nb::gil_scoped_release released;
  return Model::load_bytes(program_view, weights_view, options);
}

std::pair<nb::bytes, nb::bytes> bytes_of(const Model& model) {
  const auto [program, weights] = model.bytes();
  return {nb::bytes(program.data(), program.size()), nb::bytes(weights.data(), weights.size())};
}

/// A file's text need not be UTF-8.
nb::object decoded(const std::string& text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
}

nb::dict stated_shapes_of(const Model& model) {
  nb::dict shapes;
  for (const auto& [port, shape] : model.stated_shapes()) {
    nb::list sizes;
    for (const auto& [value, name] : shape) {
      sizes.append(value >= 0 ? nb::cast(value) : name.empty() ? nb::none() : decoded(name));
    }
    shapes[decoded(port)] = nb::tuple(sizes);
  }
  return shapes;
}

nb::dict metadata_of(const Model& model) {
  const Metadata& metadata = model.metadata();
  nb::dict fields, properties;
  for (const auto& [name, member] : kMetadataTexts) {
    fields[nb::str(name.data(), name.size())] = decoded(metadata.*member);
  }
  for (const auto& [key, value] : metadata.properties) properties[decoded(key)] = decoded(value);
  fields["version"] = metadata.version;
  fields["properties"] = properties;
  return fields;
}

}  // namespace

std::vector<Tensor> run_interruptibly(const Run& run, Limits limits, std::atomic<bool>* interrupt) {
  // A handler that raises nothing wants the program to go on, so the run begins again.
  while (true) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    std::atomic<bool> own = false;
    if (auto outputs = try_to_run(run, limits, interrupt ? *interrupt : own)) return *std::move(outputs);
  }
}

void bind_model(nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def(nb::init())
      .def_rw("device", &Options::device)
      .def_rw("precision", &Options::precision)
      .def_rw("weight_bits", &Options::weight_bits)
      .def_rw("keep_float", &Options::keep_float)
      .def_rw("threads", &Options::threads)
      .def_rw("backends", &Options::backends)
      .def_rw("plugins", &Options::plugins)
      .def_rw("optimize", &Options::optimize)
      .def_rw("tf32", &Options::tf32)
      .def_rw("weights", &Options::weights)
      .def_rw("fetch", &Options::fetch)
      .def_rw("shapes", &Options::shapes)
      .def_rw("startup", &Options::startup)
      .def_rw("seed", &Options::seed)
      .def_rw("wrt", &Options::wrt)
      .def_rw("data_parallel", &Options::data_parallel)
      .def_rw("opset", &Options::opset)
      .def_rw("memory_limit", &Options::memory_limit);

  nb::class_<Interrupt>(module, "Interrupt",
                        "Once it is set, from any thread, each run that was given it ends with an error.")
      .def(nb::init())
      .def("set", [](Interrupt& self) { self.flag = true; })
      .def("is_set", [](const Interrupt& self) { return self.flag.load(); });

  nb::class_<Port>(module, "Port")
      .def_ro("name", &Port::name)
      .def_ro("dtype", &Port::dtype)
      .def_ro("shape", &Port::shape);

  nb::class_<Model>(module, "Model")
      .def("inputs", &Model::inputs)
      .def("optional_inputs", &Model::optional_inputs)
      .def("outputs", &Model::outputs)
      .def("metadata", metadata_of)
      .def("stated_shapes", stated_shapes_of)
      .def("run_on_gpu", run_on_gpu, nb::arg("inputs"), nb::arg("on_gpu"), nb::arg("stream"),
           nb::arg("max_trips").none(), nb::arg("timeout").none(), nb::arg("interrupt").none())
      .def("run", run<Model>, nb::arg("inputs"), nb::arg("max_trips").none(), nb::arg("timeout").none(),
           nb::arg("interrupt").none())
      .def("session", session_of, WithoutGil())
      .def("trim", &Model::trim, WithoutGil())
      .def("state", state_of<Model>)
      .def("set_state", &Model::set_state, WithoutGil())
      .def("weights", weights_of)
      .def("frozen", &Model::frozen, WithoutGil())
      .def("differentiate", &Model::differentiate, WithoutGil())
      .def("ir", &Model::ir)
      .def("plan", &Model::plan)
      .def("save", &Model::save, WithoutGil())
      .def("to_bytes", bytes_of);

  nb::class_<Carry>(module, "Carry")
      .def(nb::init<std::string, std::string>())
      .def_ro("output", &Carry::output)
      .def_ro("input", &Carry::input);

  nb::class_<Session>(module, "Session")
      .def("carries", &Session::carries)
      .def("inputs", &Session::inputs)
      .def("outputs", &Session::outputs)
      .def("run", run<Session>, nb::arg("inputs"), nb::arg("max_trips").none(), nb::arg("timeout").none(),
           nb::arg("interrupt").none())
      .def("state", state_of<Session, std::vector<std::string>>)
      .def("set_state", &Session::set_state, WithoutGil())
      .def("reset", &Session::reset, WithoutGil())
      .def("fork", &Session::fork, WithoutGil())
      .def("reorder", &Session::reorder, WithoutGil());

  module.def("load", Model::load, WithoutGil());
  module.def("load_compiled", Model::load_compiled, WithoutGil());
  module.def("compile", compile, WithoutGil());
  module.def("load_bytes", load_bytes);
  module.def("translate", translate, WithoutGil());
}

}  // namespace pirogue::python
