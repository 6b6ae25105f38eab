#include <pirogue/version.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <limits>
#include <memory>

#include "support/text.h"
#include "tools/api/model.h"
#include "tools/api/option_values.h"
#include "tools/api/pirogue.h"
#include "tools/api/session.h"

using namespace pirogue;

struct pirogue_options {
  Options options;
};

struct pirogue_model {
  Model model;
  std::vector<pirogue_tensor> inputs, optional_inputs, outputs;
  std::vector<pirogue_property> properties;
  pirogue_metadata metadata;
};

struct pirogue_state {
  NamedTensors values;
  std::vector<pirogue_tensor> views;
};

struct pirogue_session {
  Session session;
  std::vector<pirogue_tensor> inputs, outputs;
  /// What was last asked for.
  pirogue_state state;
};

struct pirogue_call {
  const std::vector<Port>& input_ports() const { return session ? session->inputs() : model.inputs(); }
  const std::vector<Port>& output_ports() const { return session ? session->outputs() : model.outputs(); }

  Model model;
  std::optional<Session> session;
  NamedTensors inputs;
  /// The caller's, with null for an output that has none.
  std::vector<std::span<std::byte>> buffers;
  /// The inputs, and the buffers, that are on the device.
  DeviceCall on_device;
  std::set<size_t> device_buffers;
  std::vector<Tensor> results;
  /// Absent unless the last run gave results.
  std::optional<std::vector<pirogue_tensor>> outputs;
  std::atomic<bool> is_interrupted = false;
  double timeout = 0;
};

namespace {

static_assert(PIROGUE_BOOL == static_cast<int>(DType::Bool) && PIROGUE_U8 == static_cast<int>(DType::U8) &&
              PIROGUE_F16 == static_cast<int>(DType::F16) && PIROGUE_F64 == static_cast<int>(DType::F64));

/// A failure with another status than `PIROGUE_FAILED`.
struct Refusal : std::runtime_error {
  Refusal(pirogue_status status, const std::string& message) : std::runtime_error(message), status(status) {}
  pirogue_status status;
};

// An array, so that reporting a lack of memory needs none.
thread_local std::array<char, 4096> last_message;

pirogue_status report(pirogue_status status, std::string_view message) {
  size_t length = std::min(message.size(), last_message.size() - 1);
  while (length < message.size() && length > 0 && (message[length] & 0xC0) == 0x80) --length;
  last_message[message.copy(last_message.data(), length)] = 0;
  return status;
}

template <class Body>
pirogue_status guarded(const Body& body) {
  try {
    body();
    return report(PIROGUE_OK, "");
  } catch (const Refusal& refusal) {
    return report(refusal.status, refusal.what());
  } catch (const std::bad_alloc&) {
    return report(PIROGUE_FAILED, "out of memory");
  } catch (const std::exception& error) {
    return report(PIROGUE_FAILED, error.what());
  } catch (...) {
    return report(PIROGUE_FAILED, "a plug-in threw what is no std::exception");
  }
}

template <class T>
T* required(T* pointer, std::string_view name) {
  if (!pointer) throw Refusal(PIROGUE_MISUSE, fmt::format("{} is null", name));
  return pointer;
}

template <class T>
std::span<const T> items_at(const T* first, size_t count, std::string_view name) {
  return {count > 0 ? required(first, name) : first, count};
}

std::string_view bytes_at(const void* data, size_t size, std::string_view name) {
  return {static_cast<const char*>(size > 0 ? required(data, name) : data), size};
}

template <class Integer = int>
Integer integer_of(std::string_view text) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) {
    fail("{} is not an integer from {} to {}", quote(text), std::numeric_limits<Integer>::min(),
         std::numeric_limits<Integer>::max());
  }
  return value;
}

void set_option(Options& options, std::string_view name, const std::string& value) {
  if (name == "device") {
    options.device = value;
  } else if (name == "precision") {
    options.precision = precision_named(value);
  } else if (name == "weight_bits") {
    options.weight_bits = integer_of(value);
  } else if (name == "keep_float") {
    options.keep_float.push_back(value);
  } else if (name == "threads") {
    options.threads = integer_of(value);
  } else if (name == "memory_limit") {
    options.memory_limit = integer_of<size_t>(value);
  } else if (name == "optimize" || name == "tf32") {
    (name == "tf32" ? options.tf32 : options.optimize) = integer_of(value) != 0;
  } else if (name == "data_parallel") {
    options.data_parallel = integer_of(value) != 0;
  } else if (name == "weights") {
    options.weights = value;
  } else if (name == "backend") {
    (options.backends ? *options.backends : options.backends.emplace()).push_back(value);
  } else if (name == "plugin") {
    options.plugins.emplace_back(value);
  } else if (name == "fetch") {
    options.fetch.push_back(value);
  } else if (name == "disable_pass") {
    options.disabled_passes.push_back(value);
  } else if (name == "startup") {
    options.startup = value;
  } else if (name == "seed") {
    options.seed = integer_of<uint32_t>(value);
  } else if (name == "wrt") {
    if (!options.wrt) options.wrt.emplace();
    if (!value.empty()) options.wrt->push_back(value);
  } else if (name == "shape" || name == "shapes") {
    const auto named = parse_named_shape(value);
    if (!named) fail("{} is not as in NAME=1x3x48x320, with -1 for an open size", quote(value));
    options.shapes[named->first] = named->second;
  } else {
    fail("there is no such option");
  }
}

pirogue_tensor view_of(const std::string& name, DType dtype, const Shape* shape, const void* data) {
  return {name.c_str(), pirogue_dtype(dtype), shape ? static_cast<int32_t>(shape->size()) : -1,
          shape ? shape->data() : nullptr, data};
}

pirogue_tensor view_of(const std::string& name, const Tensor& tensor) {
  return view_of(name, tensor.dtype(), &tensor.shape(), tensor.data());
}

std::vector<pirogue_tensor> descriptions_of(const std::vector<Port>& ports) {
  std::vector<pirogue_tensor> all;
  for (const auto& [name, dtype, shape] : ports) {
    all.push_back(view_of(name, dtype, shape ? &*shape : nullptr, nullptr));
  }
  return all;
}

pirogue_model* handle_of(const Model& model) {
  auto handle = std::make_unique<pirogue_model>(pirogue_model{model, descriptions_of(model.inputs()),
                                                              descriptions_of(model.optional_inputs()),
                                                              descriptions_of(model.outputs())});
  const Metadata& metadata = model.metadata();
  for (const auto& [key, value] : metadata.properties) {
    handle->properties.push_back({key.c_str(), value.c_str(), value.size()});
  }
  handle->metadata = {.producer = metadata.producer.c_str(),
                      .producer_version = metadata.producer_version.c_str(),
                      .description = metadata.description.c_str(),
                      .domain = metadata.domain.c_str(),
                      .graph_name = metadata.graph_name.c_str(),
                      .graph_description = metadata.graph_description.c_str(),
                      .version = metadata.version ? &*metadata.version : nullptr,
                      .properties = handle->properties.data(),
                      .property_count = handle->properties.size()};
  return handle.release();
}

template <class Load>
pirogue_status load_model(const pirogue_options* options, pirogue_model** model, const Load& load) {
  return guarded([&] {
    *required(model, "model") = nullptr;
    *model = handle_of(load(options ? options->options : Options()));
  });
}

pirogue_session* handle_of(const Session& session) {
  return new pirogue_session{session, descriptions_of(session.inputs()), descriptions_of(session.outputs())};
}

pirogue_call* call_of(const Model& model, const std::optional<Session>& session) {
  const size_t outputs = (session ? session->outputs() : model.outputs()).size();
  return new pirogue_call{.model = model, .session = session, .buffers = std::vector<std::span<std::byte>>(outputs)};
}

void give(const std::vector<pirogue_tensor>& tensors, const pirogue_tensor** first, size_t* count) {
  *required(first, "the place for the tensors") = tensors.data();
  *required(count, "count") = tensors.size();
}

Tensor borrowed(const pirogue_tensor& input) {
  // C lets an enum hold any int.
  unsigned dtype = 0;
  std::memcpy(&dtype, &input.dtype, sizeof dtype);
  if (dtype > PIROGUE_F64) fail("there is no dtype {}", dtype);
  if (input.rank < 0 || input.rank > int{kMaxRank}) fail("the rank cannot be {}", input.rank);
  const int64_t* sizes = input.rank > 0 ? required(input.shape, "input->shape") : nullptr;
  Shape shape(sizes, sizes + input.rank);
  if (checked_byte_size(DType(dtype), shape) > 0) required(input.data, "input->data");
  return Tensor::borrowing(DType(dtype), std::move(shape), input.data);
}

NamedTensors borrowed(const pirogue_tensor* values, size_t count) {
  NamedTensors tensors;
  for (const pirogue_tensor& value : items_at(values, count, "values")) {
    const std::string name = required(value.name, "a value's name");
    tensors.insert_or_assign(name, with_location(quote(name), [&] { return borrowed(value); }));
  }
  return tensors;
}

pirogue_state state_of(NamedTensors values) {
  pirogue_state state = {std::move(values)};
  for (const auto& [name, tensor] : state.values) state.views.push_back(view_of(name, tensor));
  return state;
}

std::vector<Tensor> results_of(pirogue_call& call, const Limits& limits) {
  if (call.on_device.inputs.empty() && call.device_buffers.empty()) {
    return call.session ? call.session->run(call.inputs, limits) : call.model.run(call.inputs, limits);
  }
  if (call.session) throw Refusal(PIROGUE_MISUSE, "a session takes only tensors in host memory");
  call.on_device.allocate = [&](size_t output, size_t bytes) -> std::shared_ptr<std::byte> {
    if (!call.device_buffers.contains(output) || bytes > call.buffers[output].size()) return nullptr;
    return {call.buffers[output].data(), [](std::byte*) {}};
  };
  return call.model.run_on_device(call.inputs, call.on_device, limits);
}

void run(pirogue_call& call) {
  call.outputs.reset();
  // The last results may be this run's inputs. If not, letting go of them first lets the run use their memory.
  const auto is_input = [&](const Tensor& result) {
    return std::ranges::any_of(call.inputs, [&](const auto& input) {
      return std::less_equal()(result.data(), input.second.data()) &&
             std::less()(input.second.data(), result.data() + result.byte_size());
    });
  };
  if (std::ranges::none_of(call.results, is_input)) call.results.clear();
  Limits limits = {.interrupt = &call.is_interrupted};
  if (call.timeout > 0) limits.deadline = deadline_in(call.timeout);
  try {
    call.results = results_of(call, limits);
  } catch (const Error& error) {
    if (call.is_interrupted.exchange(false)) throw Refusal(PIROGUE_INTERRUPTED, error.what());
    if (limits.is_late()) throw Refusal(PIROGUE_TIMED_OUT, error.what());
    throw;
  }
  call.is_interrupted = false;
}

void deliver(pirogue_call& call) {
  std::vector<pirogue_tensor>& outputs = call.outputs.emplace();
  for (size_t i = 0; i < call.results.size(); ++i) {
    outputs.push_back(view_of(call.output_ports()[i].name, call.results[i]));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const size_t needed = call.results[i].byte_size(), capacity = call.buffers[i].size();
    if (!call.buffers[i].data() || needed <= capacity) continue;
    throw Refusal(PIROGUE_BUFFER_TOO_SMALL, fmt::format("output {} takes {} bytes, and its buffer has {}",
                                                        quote(outputs[i].name), needed, capacity));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (std::byte* buffer = call.buffers[i].data(); buffer && !call.device_buffers.contains(i)) {
      outputs[i].data = std::memcpy(buffer, call.results[i].data(), call.results[i].byte_size());
    }
  }
}

}  // namespace

const char* pirogue_version() { return PIROGUE_VERSION; }
const char* pirogue_message() { return last_message.data(); }

pirogue_status pirogue_options_create(pirogue_options** options) {
  return guarded([&] {
    *required(options, "options") = nullptr;
    *options = new pirogue_options;
  });
}

pirogue_status pirogue_options_set(pirogue_options* options, const char* name, const char* value) {
  return guarded([&] {
    with_location("option " + quote(required(name, "name")),
                  [&] { set_option(required(options, "options")->options, name, required(value, "value")); });
  });
}

void pirogue_options_free(pirogue_options* options) { delete options; }

pirogue_status pirogue_model_load(const char* path, const pirogue_options* options, pirogue_model** model) {
  return load_model(options, model, [&](const Options& given) { return Model::load(required(path, "path"), given); });
}

pirogue_status pirogue_model_load_bytes(const void* program, size_t program_size, const void* weights,
                                        size_t weights_size, const pirogue_options* options, pirogue_model** model) {
  return load_model(options, model, [&](const Options& given) {
    return Model::load_bytes(bytes_at(program, program_size, "program"), bytes_at(weights, weights_size, "weights"),
                             given);
  });
}

pirogue_status pirogue_model_load_compiled(const char* path, const pirogue_options* options, pirogue_model** model) {
  return load_model(options, model,
                    [&](const Options& given) { return Model::load_compiled(required(path, "path"), given); });
}

pirogue_status pirogue_model_inputs(const pirogue_model* model, const pirogue_tensor** inputs, size_t* count) {
  return guarded([&] { give(required(model, "model")->inputs, inputs, count); });
}

pirogue_status pirogue_model_optional_inputs(const pirogue_model* model, const pirogue_tensor** inputs, size_t* count) {
  return guarded([&] { give(required(model, "model")->optional_inputs, inputs, count); });
}

pirogue_status pirogue_model_outputs(const pirogue_model* model, const pirogue_tensor** outputs, size_t* count) {
  return guarded([&] { give(required(model, "model")->outputs, outputs, count); });
}

pirogue_status pirogue_model_metadata(const pirogue_model* model, const pirogue_metadata** metadata) {
  return guarded([&] { *required(metadata, "metadata") = &required(model, "model")->metadata; });
}

pirogue_status pirogue_model_state(const pirogue_model* model, pirogue_state** state) {
  return guarded([&] {
    *required(state, "state") = nullptr;
    *state = new pirogue_state(state_of(required(model, "model")->model.state()));
  });
}

pirogue_status pirogue_model_set_state(const pirogue_model* model, const pirogue_tensor* values, size_t count) {
  return guarded([&] { required(model, "model")->model.set_state(borrowed(values, count)); });
}

pirogue_status pirogue_model_trim(const pirogue_model* model) {
  return guarded([&] { required(model, "model")->model.trim(); });
}

void pirogue_model_free(pirogue_model* model) { delete model; }

pirogue_status pirogue_state_values(const pirogue_state* state, const pirogue_tensor** values, size_t* count) {
  return guarded([&] { give(required(state, "state")->views, values, count); });
}

void pirogue_state_free(pirogue_state* state) { delete state; }

pirogue_status pirogue_call_create(const pirogue_model* model, pirogue_call** call) {
  return guarded([&] {
    *required(call, "call") = nullptr;
    *call = call_of(required(model, "model")->model, std::nullopt);
  });
}

pirogue_status pirogue_call_set_input(pirogue_call* call, const pirogue_tensor* input) {
  return guarded([&] {
    const std::vector<Port>& ports = required(call, "call")->input_ports();
    const std::string name = required(required(input, "input")->name, "input->name");
    // An input cannot be taken back, so a wrong name would break every later run.
    const auto is_among = [&](const std::vector<Port>& some) {
      return std::ranges::count(some, name, &Port::name) > 0;
    };
    if (call->session && std::ranges::count(call->session->carries(), name, &Carry::input) > 0) {
      fail("input {} is carried; pirogue_session_set_state sets it", quote(name));
    }
    if (!is_among(call->model.inputs()) && !is_among(call->model.optional_inputs())) {
      fail("there is no input {}; the model takes {}", quote(name),
           join(ports, [](const Port& port) { return quote(port.name); }));
    }
    call->inputs.insert_or_assign(name, with_location("input " + quote(name), [&] { return borrowed(*input); }));
    call->on_device.inputs.erase(name);
  });
}

pirogue_status pirogue_call_set_output(pirogue_call* call, size_t index, void* buffer, size_t capacity) {
  return guarded([&] {
    if (const size_t count = required(call, "call")->buffers.size(); index >= count) {
      throw Refusal(PIROGUE_MISUSE, fmt::format("there is no output {}; the model has {}", index, count));
    }
    call->buffers[index] = {static_cast<std::byte*>(buffer), buffer ? capacity : 0};
    call->device_buffers.erase(index);
  });
}

pirogue_status pirogue_call_set_device_input(pirogue_call* call, const pirogue_tensor* input) {
  const pirogue_status status = pirogue_call_set_input(call, input);
  return status != PIROGUE_OK ? status : guarded([&] { call->on_device.inputs.insert(input->name); });
}

pirogue_status pirogue_call_set_device_output(pirogue_call* call, size_t index, void* buffer, size_t capacity) {
  const pirogue_status status = pirogue_call_set_output(call, index, buffer, capacity);
  return status != PIROGUE_OK || !buffer ? status : guarded([&] { call->device_buffers.insert(index); });
}

pirogue_status pirogue_call_set_stream(pirogue_call* call, void* stream) {
  return guarded([&] { required(call, "call")->on_device.stream = stream; });
}

pirogue_status pirogue_call_set_timeout(pirogue_call* call, double seconds) {
  return guarded([&] {
    deadline_in(seconds);
    required(call, "call")->timeout = seconds;
  });
}

pirogue_status pirogue_call_run(pirogue_call* call) {
  return guarded([&] {
    run(*required(call, "call"));
    deliver(*call);
  });
}

pirogue_status pirogue_call_outputs(const pirogue_call* call, const pirogue_tensor** outputs, size_t* count) {
  return guarded([&] {
    if (!required(call, "call")->outputs) throw Refusal(PIROGUE_MISUSE, "the call has not run, or its last run failed");
    give(*call->outputs, outputs, count);
  });
}

void pirogue_call_interrupt(pirogue_call* call) {
  if (call) call->is_interrupted = true;
}

void pirogue_call_free(pirogue_call* call) { delete call; }

pirogue_status pirogue_session_create(const pirogue_model* model, const pirogue_carry* carries, size_t count,
                                      pirogue_session** session) {
  return guarded([&] {
    *required(session, "session") = nullptr;
    std::vector<Carry> all;
    for (const auto& [output, input] : items_at(carries, count, "carries")) {
      const std::string from = required(output, "a carry's output"), to = required(input, "a carry's input");
      all.push_back({from, to});
    }
    *session = handle_of(Session(required(model, "model")->model, all));
  });
}

pirogue_status pirogue_session_fork(const pirogue_session* session, pirogue_session** fork) {
  return guarded([&] {
    *required(fork, "fork") = nullptr;
    *fork = handle_of(required(session, "session")->session.fork());
  });
}

pirogue_status pirogue_session_inputs(const pirogue_session* session, const pirogue_tensor** inputs, size_t* count) {
  return guarded([&] { give(required(session, "session")->inputs, inputs, count); });
}

pirogue_status pirogue_session_outputs(const pirogue_session* session, const pirogue_tensor** outputs, size_t* count) {
  return guarded([&] { give(required(session, "session")->outputs, outputs, count); });
}

pirogue_status pirogue_session_call_create(const pirogue_session* session, pirogue_call** call) {
  return guarded([&] {
    *required(call, "call") = nullptr;
    const Session& steps = required(session, "session")->session;
    *call = call_of(steps.model(), steps);
  });
}

pirogue_status pirogue_session_state(pirogue_session* session, const pirogue_tensor** values, size_t* count) {
  return guarded([&] {
    required(session, "session");
    session->state = state_of(session->session.state());
    give(session->state.views, values, count);
  });
}

pirogue_status pirogue_session_set_state(pirogue_session* session, const pirogue_tensor* values, size_t count) {
  return guarded([&] { required(session, "session")->session.set_state(borrowed(values, count)); });
}

pirogue_status pirogue_session_reorder(pirogue_session* session, const int64_t* rows, size_t count) {
  return guarded([&] {
    const auto all = items_at(rows, count, "rows");
    required(session, "session")->session.reorder({all.begin(), all.end()});
  });
}

pirogue_status pirogue_session_reset(pirogue_session* session) {
  return guarded([&] { required(session, "session")->session.reset(); });
}

void pirogue_session_free(pirogue_session* session) { delete session; }
