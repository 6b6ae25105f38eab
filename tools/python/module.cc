#include <pirogue/version.h>

#include <cstring>

#include "tools/python/bindings.h"

namespace pirogue::python {
namespace {

void raise_in_python(const std::exception_ptr& thrown, void* error_class) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // A message quotes paths and names, which need not be UTF-8.
    const char* text = error.what();
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(text, std::strlen(text), "backslashreplace"));
    PyErr_SetObject(static_cast<PyObject*>(error_class), message.ptr());
  }
}

void bind(nb::module_& module) {
  module.attr("version") = PIROGUE_VERSION;
  const nb::handle error_class = PyErr_NewExceptionWithDoc(
      "pirogue.Error", "A bad model, option or input, or something unsupported.", PyExc_RuntimeError, nullptr);
  module.attr("Error") = error_class;
  nb::register_exception_translator(raise_in_python, error_class.ptr());
  // What a program leaves alive at its exit is no fault of the module's.
  nb::set_leak_warnings(false);
  bind_tensors(module);
  bind_model(module);
  bind_graph(module);
  bind_training(module);
  bind_dlpack_caller(module);
}

}  // namespace
}  // namespace pirogue::python

NB_MODULE(_core, module) { pirogue::python::bind(module); }
