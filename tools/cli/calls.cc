#include "tools/cli/calls.h"

#include <algorithm>

#include "support/text.h"
#include "translator/arrays/npy.h"
#include "translator/arrays/npz.h"

namespace pirogue::cli {
namespace {

bool is_named_array(const std::string& argument) {
  return argument.find('=') != std::string::npos && !argument.ends_with(".npz") && !is_file(argument);
}

arrays::NamedArrays read_argument(const std::string& argument) {
  if (!is_named_array(argument)) return arrays::read_npz(argument);
  const std::string path = argument.substr(argument.find('=') + 1);
  const FileBytes file(path);
  return {
      {argument.substr(0, argument.find('=')), with_location(path, [&] { return arrays::parse_npy(file.view()); })}};
}

Tensor bits_as_bf16(const Tensor& bits) { return Tensor::copy_of(DType::BF16, bits.shape(), bits.data()); }

}  // namespace

Calls::Calls(const Strings& arguments) {
  std::optional<size_t> named_call;
  for (const std::string& argument : arguments) {
    if (!is_named_array(argument) && argument.ends_with(".npy")) {
      throw UsageError(fmt::format("give {0} a name, as in NAME={0}", argument));
    }
    if (is_named_array(argument) && named_call) {
      calls_[*named_call].push_back(argument);
      continue;
    }
    if (is_named_array(argument)) named_call = calls_.size();
    calls_.push_back({argument});
  }
  if (calls_.empty()) calls_.emplace_back();
}

NamedTensors Calls::read(size_t index, const std::vector<Port>& ports) const {
  NamedTensors inputs;
  for (const std::string& argument : calls_[index]) {
    for (auto& [name, tensor] : read_argument(argument)) {
      if (!inputs.emplace(name, std::move(tensor)).second) fail("input {} is given twice", quote(name));
    }
  }
  for (auto& [name, tensor] : inputs) {
    if (tensor.dtype() != DType::U16) continue;
    const auto port = std::ranges::find(ports, name, &Port::name);
    if (port != ports.end() && port->dtype == DType::BF16) tensor = bits_as_bf16(tensor);
  }
  return inputs;
}

void Calls::about(size_t index, const std::function<void()>& body) const {
  calls_[index].empty() ? body() : with_location(join(calls_[index]), body);
}

std::optional<Session> session_for(const Model& model, const Arguments& arguments) {
  if (!arguments.in_session) return std::nullopt;
  return with_location(arguments.model, [&] {
    Session session(model, arguments.carries);
    if (session.carries().empty()) fail("no output present.X has an input past_key_values.X; name a pair with --carry");
    return session;
  });
}

void drop_carried(NamedTensors& inputs, const Session& session) {
  for (const Carry& carry : session.carries()) inputs.erase(carry.input);
}

std::vector<Port> all_inputs(const Model& model) {
  std::vector<Port> ports = model.inputs();
  ports.insert(ports.end(), model.optional_inputs().begin(), model.optional_inputs().end());
  return ports;
}

}  // namespace pirogue::cli
