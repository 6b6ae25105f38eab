#include "tools/cli/calls.h"

#include <algorithm>
#include <cctype>

#include "support/text.h"
#include "tools/cli/literal.h"
#include "tools/cli/sounds.h"
#include "translator/arrays/npy.h"
#include "translator/arrays/npz.h"

namespace pirogue::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::array kPictureSuffixes = {".png", ".jpg", ".jpeg", ".jfif"};
constexpr std::array kSoundSuffixes = {".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff"};
/// The names of an input that takes a sound's rate.
constexpr std::array kRateNames = {"sr", "sample_rate", "sampling_rate"};

bool is_folder(const Path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::string names_of(const std::vector<Port>& ports) {
  return ports.empty() ? "no inputs" : join(ports, [](const Port& port) { return quote(port.name); });
}

Tensor read_array(const std::string& path) {
  if (!is_file(path) && path.find_first_not_of("0123456789+-.,e") == std::string::npos) {
    fail("there is no file {}, and a number is written as in 0.5, 16000 or -1e3", path);
  }
  const FileBytes file(path);
  if (!path.ends_with(".npy") && !file.view().starts_with("\x93NUMPY")) {
    fail("{} is not a .npy file, nor named as a picture ({}) or a sound ({})", path, join(kPictureSuffixes),
         join(kSoundSuffixes));
  }
  return with_location(path, [&] { return arrays::parse_npy(file.view()); });
}

Tensor bits_as_bf16(const Tensor& bits) { return Tensor::copy_of(DType::BF16, bits.shape(), bits.data()); }

}  // namespace

Calls::Calls(const Arguments& arguments, std::vector<Port> ports) : ports_(std::move(ports)) {
  std::optional<size_t> named_call;
  for (const std::string& argument : arguments.inputs) {
    const Input input = parse(argument);
    const bool is_named = input.kind != Kind::Arrays;
    if (is_named && !named_call) named_call = calls_.size();
    if (!is_named || *named_call == calls_.size()) calls_.emplace_back();
    Call& call = is_named ? calls_[*named_call] : calls_.back();
    call.inputs.push_back(input);
    if (call.subject.empty() && (input.kind == Kind::Picture || input.kind == Kind::Sound)) call.subject = input.value;
  }
  if (calls_.empty()) calls_.emplace_back();
  expand_folder();

  if (!arguments.config.empty()) pictures_.emplace(arguments);
  for (const Call& call : calls_) {
    const auto picture = std::ranges::find(call.inputs, Kind::Picture, &Input::kind);
    if (picture == call.inputs.end()) continue;
    if (!pictures_) pictures_.emplace(arguments);
    channels_ = pictures_->preprocessing_for(port(picture->name)).channels;
    break;
  }
}

Calls::Kind Calls::kind_of_file(const Path& path) {
  std::string suffix = path.extension();
  std::ranges::transform(suffix, suffix.begin(), [](unsigned char c) { return std::tolower(c); });
  if (std::ranges::count(kPictureSuffixes, suffix) > 0) return Kind::Picture;
  return std::ranges::count(kSoundSuffixes, suffix) > 0 ? Kind::Sound : Kind::Array;
}

Calls::Input Calls::parse(const std::string& argument) const {
  // A name and a path may both hold '=', so the longest name that the model has is taken.
  size_t equals = argument.find('=');
  for (size_t at = equals; at != std::string::npos; at = argument.find('=', at + 1)) {
    if (find_port(argument.substr(0, at))) equals = at;
  }
  const std::string name = argument.substr(0, equals), value = argument.substr(equals + 1);
  if (equals == std::string::npos || is_file(argument) ||
      (argument.ends_with(".npz") && !find_port(name) && !is_file(value))) {
    if (argument.ends_with(".npy") || kind_of_file(argument) != Kind::Array || is_folder(argument)) {
      throw UsageError(fmt::format("give {0} a name, as in NAME={0}; the model takes {1}", argument, names_of(ports_)));
    }
    return {Kind::Arrays, "", argument};
  }
  if (value.ends_with(".npz")) {
    throw UsageError(
        fmt::format("{}: a .npz file names its own arrays; give {} alone, or {}=FILE.npy", argument, value, name));
  }
  if (value.empty() || find_port(argument)) {
    throw UsageError(
        fmt::format("{0} has no value; give one, as in {1}=FILE.npy", argument, value.empty() ? name : argument));
  }
  const Kind kind = is_literal(value) ? Kind::Literal : is_folder(value) ? Kind::Folder : kind_of_file(value);
  // An array may also set a state variable, which is no port.
  if (kind != Kind::Array || (!is_file(value) && value.find('=') != std::string::npos)) port(name);
  return {kind, name, value};
}

void Calls::expand_folder() {
  size_t folders = 0;
  for (const Call& call : calls_) folders += std::ranges::count(call.inputs, Kind::Folder, &Input::kind);
  if (folders == 0) return;
  if (folders > 1 || calls_.size() > 1) throw UsageError("a folder cannot be given with another, or with a .npz file");
  Call call = calls_[0];
  Input& input = *std::ranges::find(call.inputs, Kind::Folder, &Input::kind);
  const Path folder = input.value;
  std::error_code error;
  std::vector<Path> files(fs::directory_iterator(folder, error), {});
  if (error) fail("cannot read {}: {}", folder.string(), error.message());
  std::erase_if(files, [](const Path& file) { return file.filename().string().starts_with('.') || is_folder(file); });
  const size_t others = std::erase_if(files, [](const Path& file) { return kind_of_file(file) == Kind::Array; });
  if (files.empty()) {
    fail("{} holds no picture ({}) or sound ({})", folder.string(), join(kPictureSuffixes), join(kSoundSuffixes));
  }
  if (others > 0) {
    fmt::print(stderr, "pirogue: {}: files left out, as no PNG, JPEG or sound: {}\n", folder.string(), others);
  }
  std::ranges::sort(files);
  calls_.clear();
  for (const Path& file : files) {
    input = {kind_of_file(file), input.name, file};
    calls_.push_back({call.inputs, file});
  }
}

const Port* Calls::find_port(const std::string& name) const {
  const auto found = std::ranges::find(ports_, name, &Port::name);
  return found == ports_.end() ? nullptr : &*found;
}

const Port& Calls::port(const std::string& name) const {
  if (!find_port(name)) fail("there is no input {}; the model takes {}", quote(name), names_of(ports_));
  return *find_port(name);
}

/// Notes a value for the input `name`, if the model has one.
void Calls::imply(const std::string& name, const Floats& values, NamedTensors& implied) const {
  const Port* input = find_port(name);
  if (!input) return;
  Shape shape = values.size() > 1 ? Shape{std::ssize(values)} : Shape{};
  while (input->shape && shape.size() < input->shape->size()) shape.insert(shape.begin(), 1);
  implied.emplace(name, Tensor::of_floats(input->dtype, shape, values));
}

Tensor Calls::read(const Input& input, NamedTensors& implied) const {
  const auto& [kind, name, value] = input;
  if (kind == Kind::Array) return read_array(value);
  if (kind == Kind::Literal) {
    return with_location(input.name + "=" + input.value, [&] { return parse_literal(input.value, port(input.name)); });
  }
  if (kind == Kind::Sound) {
    const Sound sound = with_location(value, [&] { return media().read_sound(input.value); });
    for (const char* rate : kRateNames) imply(rate, {static_cast<double>(sound.rate)}, implied);
    return waveform_for(sound, port(name));
  }
  const auto [tensor, original, resized] = pictures_->read(value, port(name));
  // What PaddleDetection's models need to give boxes in the pixels of the original.
  imply("im_shape", {1.0 * resized.height, 1.0 * resized.width}, implied);
  imply("scale_factor", {1.0 * resized.height / original.height, 1.0 * resized.width / original.width}, implied);
  return tensor;
}

NamedTensors Calls::read(size_t index) const {
  NamedTensors inputs, implied;
  for (const Input& input : calls_[index].inputs) {
    const arrays::NamedArrays given = input.kind == Kind::Arrays
                                          ? arrays::read_npz(input.value)
                                          : arrays::NamedArrays{{input.name, read(input, implied)}};
    for (const auto& [name, tensor] : given) {
      const bool is_bf16 = tensor.dtype() == DType::U16 && find_port(name) && port(name).dtype == DType::BF16;
      if (!inputs.emplace(name, is_bf16 ? bits_as_bf16(tensor) : tensor).second) {
        fail("input {} is given twice", quote(name));
      }
    }
  }
  inputs.merge(implied);
  // What is left was given too.
  for (const char* rate : kRateNames) {
    if (!implied.contains(rate) || implied.at(rate).floats() == inputs.at(rate).floats()) continue;
    fail("{} is sampled at {} Hz, but {} is {}; resample the sound first", subject(index).string(),
         join(implied.at(rate).floats()), rate, join(inputs.at(rate).floats()));
  }
  return inputs;
}

void Calls::about(size_t index, const std::function<void()>& body) const {
  const auto spell = [](const Input& input) {
    return input.kind == Kind::Arrays ? input.value : input.name + "=" + input.value;
  };
  calls_[index].inputs.empty() ? body() : with_location([&] { return join(calls_[index].inputs, spell); }, body);
}

std::vector<Path> Calls::files() const {
  std::vector<Path> paths;
  for (const Call& call : calls_) {
    for (const Input& input : call.inputs) {
      if (input.kind != Kind::Literal) paths.emplace_back(input.value);
    }
  }
  return paths;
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
