#include "tools/cli/picture_flags.h"

namespace pirogue::cli {
namespace {

/// Zero if `text` is no length in pixels.
int64_t length_in(std::string_view text) {
  int64_t length = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), length);
  return error == std::errc() && end == text.end() && length > 0 && length <= kMaxSide ? length : 0;
}

/// Reads `320x48`, or `224` for a square.
std::optional<Size> size_in(std::string_view text) {
  const size_t cross = text.find('x');
  const Size size = {length_in(text.substr(0, cross)), length_in(text.substr(cross + 1))};
  return size.shorter() > 0 ? std::optional(size) : std::nullopt;
}

SizeRule resize_rule(std::string_view text) {
  if (text == "none") return [](Size size) { return size; };
  if (const auto exact = size_in(text)) return [exact](Size) { return *exact; };
  const std::map<std::string_view, double (*)(Size)> sides = {
      {"short", [](Size size) { return size.shorter(); }},
      {"long", [](Size size) { return size.longer(); }},
      {"width", [](Size size) { return 1.0 * size.width; }},
      {"height", [](Size size) { return 1.0 * size.height; }},
  };
  const auto side = sides.find(text.substr(0, text.find(':')));
  const int64_t length = length_in(text.substr(text.find(':') + 1));
  if (side == sides.end() || length == 0) {
    throw UsageError(
        fmt::format("--resize takes WIDTHxHEIGHT, short:N, long:N, width:N, height:N or none; found {}", text));
  }
  return [length, measure = side->second](Size size) { return size.scaled(length / measure(size)); };
}

double number_for(std::string_view flag, const std::string& text) {
  if (const auto number = parse_fraction(text)) return *number;
  throw UsageError(fmt::format("{} takes numbers, as in 0.5 or 1/255; found {}", flag, text));
}

template <class T>
T& present(std::optional<T>& part) {
  return part ? *part : part.emplace();
}

/// A flag that takes one of some words.
template <class T>
CLI::Option* add_choice(CLI::App& command, const char* flag, const std::map<std::string, T>& choices,
                        const std::function<void(T)>& set, const char* help) {
  return command.add_option_function<std::string>(
                    flag, [=](const std::string& word) { set(choices.at(word)); }, help)
      ->check(CLI::IsMember(choices));
}

// CLI11 calls these back in the order in which they are added, so --resize comes first.
void add_geometry(CLI::App& command, std::optional<Geometry>& geometry) {
  CLI::Option* resize =
      command
          .add_option_function<std::string>(
              "--resize", [&](const std::string& text) { geometry = {.resize = resize_rule(text)}; },
              "WIDTHxHEIGHT; short:N, long:N, width:N or height:N, which keep the proportions; or none")
          ->type_name("SIZE");
  const auto round_sides = [&](int64_t multiple) {
    if (!geometry) return;
    geometry->resize = [rule = geometry->resize, multiple](Size size) { return rule(size).rounded_to(multiple); };
  };
  command.add_option_function<int64_t>("--multiple", round_sides, "Round each side of --resize to a multiple of this")
      ->check(CLI::Range(int64_t{1}, kMaxSide).description(""))
      ->type_name("N")
      ->needs(resize);
  using enum Interpolation;
  add_choice<Interpolation>(
      command, "--interpolation",
      {{"nearest", Nearest},
       {"linear", Linear},
       {"cubic", Cubic},
       {"pillow-linear", PillowLinear},
       {"pillow-cubic", PillowCubic}},
      [&](Interpolation kind) { present(geometry).interpolation = kind; },
      "For --resize; by default linear, as OpenCV's")
      ->needs(resize);
  const auto set_crop = [&](const std::string& text) {
    present(geometry).crop = size_in(text);
    if (!geometry->crop) throw UsageError(fmt::format("--crop takes WIDTHxHEIGHT; found {}", text));
  };
  command.add_option_function<std::string>("--crop", set_crop, "Keep the centre, after --resize")
      ->type_name("WIDTHxHEIGHT")
      ->needs(resize);
}

void add_normalization(CLI::App& command, std::optional<Normalization>& normalization) {
  const auto add_list = [&](const char* flag, Floats Normalization::* member, const char* help) {
    const auto set = [&normalization, flag, member](const Strings& texts) {
      Floats numbers;
      for (const std::string& text : texts) numbers.push_back(number_for(flag, text));
      present(normalization).*member = numbers;
    };
    command.add_option_function<Strings>(flag, set, help)->delimiter(',')->type_name("A,B,C")->allow_extra_args(false);
  };
  command
      .add_option_function<std::string>(
          "--scale", [&](const std::string& text) { present(normalization).scale = number_for("--scale", text); },
          "A pixel becomes (pixel * scale - mean) / std; by default, 1/255")
      ->type_name("X");
  add_list("--mean", &Normalization::mean, "For all channels, or for each; by default, 0");
  add_list("--std", &Normalization::deviation, "For all channels, or for each; by default, 1");
}

}  // namespace

void add_picture_flags(CLI::App& command, Arguments& arguments) {
  Preprocessing& steps = arguments.preprocessing;
  const size_t earlier = command.get_options().size();
  command.add_option("--config", arguments.config, "PaddleX's inference.yml, if it is not beside the model")
      ->type_name("FILE");
  add_geometry(command, steps.geometry);
  using enum Channels;
  add_choice<Channels>(
      command, "--channels", {{"rgb", Rgb}, {"bgr", Bgr}, {"grey", Grey}, {"gray", Grey}},
      [&](Channels order) { steps.channels = order; }, "What the model takes");
  add_normalization(command, steps.normalization);
  command.add_option("--max-pixels", arguments.max_pixels, "Refuse a picture that has more")
      ->check(CLI::Range(int64_t{1}, std::numeric_limits<int64_t>::max()).description(""))
      ->type_name("N")
      ->capture_default_str();
  const std::vector<CLI::Option*> options = command.get_options();
  for (CLI::Option* option : std::span(options).subspan(earlier)) option->group("Pictures");
}

}  // namespace pirogue::cli
