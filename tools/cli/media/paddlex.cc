// A model's inference.yml, with the meaning and the defaults that PaddleX 3.7 gives each step.

#include <yaml-cpp/yaml.h>

#include <cctype>
#include <set>

#include "support/text.h"
#include "tools/cli/media/codecs.h"

namespace pirogue::cli {
namespace {

/// Null if there is none.
YAML::Node child(const YAML::Node& node, const std::string& key) {
  return node.IsMap() && node[key] ? node[key] : YAML::Node();
}

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

/// The settings of one step. It notes which were read, so that no other can pass unnoticed.
class Settings {
 public:
  explicit Settings(const YAML::Node& node) : node_(node) {
    if (!node.IsMap() && !node.IsNull()) fail("its settings must be a mapping");
  }

  bool has(const std::string& key) { return !find(key).IsNull(); }
  void ignore(std::initializer_list<std::string> keys) { read_.insert(keys); }

  std::string word(const std::string& key, const std::string& fallback) {
    return has(key) ? lower_case(find(key).Scalar()) : fallback;
  }
  bool flag(const std::string& key, bool fallback) {
    if (has(key) && !YAML::convert<bool>::decode(find(key), fallback)) refuse(key);
    return fallback;
  }
  /// A lone number counts as a list of one.
  Floats numbers(const std::string& key, Floats fallback) {
    if (!has(key)) return fallback;
    const YAML::Node node = find(key);
    Floats all;
    for (size_t i = 0; i < std::max<size_t>(node.size(), 1); ++i) {
      const auto number = parse_fraction((node.IsSequence() && i < node.size() ? node[i] : node).Scalar());
      if (!number) refuse(key);
      all.push_back(*number);
    }
    return all;
  }
  double number(const std::string& key, double fallback) {
    const Floats all = numbers(key, {fallback});
    if (all.size() != 1) refuse(key);
    return all[0];
  }
  /// `count` lengths in pixels, for which one may stand. Without a fallback, the key is needed.
  Ints lengths(const std::string& key, size_t count, const Floats& fallback = {}) {
    Floats all = numbers(key, fallback);
    if (all.empty()) fail("{} is missing", key);
    if (all.size() == 1) all = Floats(count, all[0]);
    const auto is_length = [](double each) { return each >= 1 && each <= kMaxSide && each == std::floor(each); };
    if (all.size() != count || !std::ranges::all_of(all, is_length)) refuse(key);
    return {all.begin(), all.end()};
  }
  int64_t length(const std::string& key, const Floats& fallback = {}) { return lengths(key, 1, fallback)[0]; }
  Size width_first(const std::string& key, const Floats& fallback = {}) {
    const Ints both = lengths(key, 2, fallback);
    return {both[0], both[1]};
  }
  Size height_first(const std::string& key, const Floats& fallback = {}) {
    const Ints both = lengths(key, 2, fallback);
    return {both[1], both[0]};
  }

  [[noreturn]] void refuse(const std::string& key) {
    const auto text_of = [](const YAML::Node& node) { return node.Scalar(); };
    const YAML::Node node = find(key);
    fail("{}: {} is not supported", key, node.IsSequence() ? "[" + join(node, text_of) + "]" : quote(text_of(node)));
  }
  void refuse_unread() {
    for (const auto& entry : node_) {
      if (!read_.contains(entry.first.Scalar())) fail("the setting {} is not understood", quote(entry.first.Scalar()));
    }
  }

 private:
  YAML::Node find(const std::string& key) {
    read_.insert(key);
    return child(node_, key);
  }

  const YAML::Node node_;
  std::set<std::string> read_;
};

/// What the steps so far amount to.
struct Pipeline {
  void resize(SizeRule rule, Interpolation interpolation = Interpolation::Linear) {
    if (geometry.resize || geometry.crop || geometry.pad) fail("it cannot follow a resize, a crop or padding");
    geometry.resize = std::move(rule);
    geometry.interpolation = interpolation;
  }
  void crop(Size size) {
    if (geometry.crop || geometry.pad) fail("it cannot follow a crop or padding");
    geometry.crop = size;
  }
  void pad(SizeRule rule, Floats fill = {0}) {
    if (geometry.pad) fail("it cannot follow padding");
    geometry.pad = std::move(rule);
    geometry.fill = std::move(fill);
    geometry.is_fill_normalized = normalization.has_value();
  }
  void normalize(Normalization given) {
    if (normalization) fail("it cannot follow a normalisation");
    normalization = std::move(given);
  }

  std::string model_name;
  Channels channels = Channels::Rgb;
  Geometry geometry;
  std::optional<Normalization> normalization;
};

SizeRule exactly(Size size) {
  return [size](Size) { return size; };
}

/// The largest size of the same proportions that fits in `box`, whichever way round that lies.
SizeRule within(Size box) {
  return
      [box](Size size) { return size.scaled(std::min(box.longer() / size.longer(), box.shorter() / size.shorter())); };
}

/// By name, or by OpenCV's number.
Interpolation interpolation_of(Settings& s, const std::string& key, const std::string& fallback = "linear") {
  const std::string name = s.word(key, fallback), backend = s.word("backend", "cv2");
  if (backend != "cv2" && backend != "pil") s.refuse("backend");
  const bool is_pillow = backend == "pil";
  if (name == "linear" || name == "bilinear" || name == "1") {
    return is_pillow ? Interpolation::PillowLinear : Interpolation::Linear;
  }
  if (name == "bicubic" || name == "2") return is_pillow ? Interpolation::PillowCubic : Interpolation::Cubic;
  if (is_pillow || (name != "nearest" && name != "0")) s.refuse(key);
  return Interpolation::Nearest;
}

Normalization by_imagenet(Settings& s, double scale) {
  return {scale, s.numbers("mean", {0.485, 0.456, 0.406}), s.numbers("std", {0.229, 0.224, 0.225})};
}

// The steps of PaddleOCR and PaddleClas.

void decode(Settings& s, Pipeline& p) {
  if (s.flag("channel_first", false)) s.refuse("channel_first");
  const std::string mode = s.word("img_mode", "bgr");
  if (mode != "rgb" && mode != "bgr" && mode != "gray") s.refuse("img_mode");
  p.channels = mode == "rgb" ? Channels::Rgb : mode == "bgr" ? Channels::Bgr : Channels::Grey;
}

void resize_for_text_detection(Settings& s, Pipeline& p) {
  constexpr int64_t kStride = 32, kMaxPageSide = 4000;
  p.geometry.canvas = [](Size size) {
    const bool is_tiny = size.width + size.height < 2 * kStride;
    return is_tiny ? Size{std::max(size.width, +kStride), std::max(size.height, +kStride)} : size;
  };
  if (s.has("image_shape")) {
    const Size target = s.height_first("image_shape");
    if (!s.flag("keep_ratio", false)) return p.resize(exactly(target));
    return p.resize([height = target.height](Size size) {
      return Size{std::lrint(std::ceil(1.0 * size.width * height / size.height / kStride)) * kStride, height};
    });
  }
  // PaddleX takes these defaults from the model's name.
  const bool reads_pages = p.model_name.starts_with("PP-OCR") && p.model_name.find("seal") == std::string::npos;
  const int64_t usual = s.length("resize_long", {reads_pages ? 960.0 : 736.0});
  const double limit = s.length("limit_side_len", {static_cast<double>(usual)});
  const std::string kind = s.word("limit_type", reads_pages ? "max" : "min");
  if (kind != "max" && kind != "min" && kind != "resize_long") s.refuse("limit_type");
  p.resize([limit, kind](Size size) {
    const auto scale = [&](double factor) { size = {truncate(size.width * factor), truncate(size.height * factor)}; };
    const double factor = limit / (kind == "min" ? size.shorter() : size.longer());
    scale(kind == "max" ? std::min(factor, 1.0) : kind == "min" ? std::max(factor, 1.0) : factor);
    if (size.longer() > kMaxPageSide) scale(kMaxPageSide / size.longer());
    return size.rounded_to(kStride);
  });
}

void resize_text_line(Settings& s, Pipeline& p) {
  constexpr int64_t kMaxLineWidth = 3200;
  s.ignore({"eval_mode"});
  const Ints shape = s.lengths("image_shape", 3);
  const int64_t height = shape[1], width = shape[2];
  p.resize([height, width](Size size) {
    const double fitted = height * (1.0 * size.width / size.height);
    const int64_t rounded = truncate(fitted > width ? fitted : std::ceil(fitted));
    return Size{std::min(rounded, +kMaxLineWidth), height};
  });
  p.normalize({.mean = {0.5}, .deviation = {0.5}});
  p.pad([width](Size size) { return Size{std::max(size.width, width), size.height}; });
}

void resize_table(Settings& s, Pipeline& p) {
  s.ignore({"resize_bboxes"});
  const int64_t side = s.length("max_len", {488});
  p.resize(within({side, side}));
}

void pad_table(Settings& s, Pipeline& p) { p.pad(exactly(s.height_first("size", {488})), s.numbers("pad_value", {0})); }

void resize_to_classify(Settings& s, Pipeline& p) {
  s.ignore({"return_numpy"});
  const Interpolation interpolation = interpolation_of(s, "interpolation");
  if (!s.has("resize_short")) return p.resize(exactly(s.width_first("size")), interpolation);
  p.resize([side = s.length("resize_short")](Size size) { return size.scaled(side / size.shorter()); }, interpolation);
}

void crop(Settings& s, Pipeline& p) { p.crop(s.width_first("size", {224})); }

void normalize(Settings& s, Pipeline& p) {
  if (const std::string order = s.word("order", ""); !order.empty() && order != "hwc") s.refuse("order");
  if (s.number("channel_num", 3) != 3) s.refuse("channel_num");
  p.normalize(by_imagenet(s, s.number("scale", 1.0 / 255)));
}

// PaddleDetection's.

void resize_to_detect(Settings& s, Pipeline& p) {
  const Size target = s.height_first("target_size");
  p.resize(s.flag("keep_ratio", false) ? within(target) : exactly(target), interpolation_of(s, "interp", "bicubic"));
}

// Under `none`, PaddleX still scales, and applies the mean and deviation that are stated.
void normalize_to_detect(Settings& s, Pipeline& p) {
  if (const std::string kind = s.word("norm_type", "none"); kind != "none" && kind != "mean_std") s.refuse("norm_type");
  p.normalize(by_imagenet(s, s.flag("is_scale", true) ? 1.0 / 255 : 1));
}

void pad(Settings& s, Pipeline& p) { p.pad(exactly(s.height_first("size")), s.numbers("fill_value", {127.5})); }

void pad_to_stride(Settings& s, Pipeline& p) {
  if (s.number("stride", 32) <= 0) return;
  p.pad([stride = s.length("stride", {32})](Size size) { return size.rounded_up_to(stride); });
}

// PaddleSeg's.

void resize_to_segment(Settings& s, Pipeline& p) {
  // PaddleX's detector of anomalies has the same format, with other defaults.
  const bool segments = p.model_name != "STFPM", keeps_ratio = s.flag("keep_ratio", segments);
  const int64_t multiple = s.length("size_divisor", {segments ? 32.0 : 1.0});
  const Interpolation interpolation = interpolation_of(s, "interp");
  if (s.numbers("target_size", {-1})[0] == -1) return;
  const Size target = s.width_first("target_size");
  const SizeRule rule = keeps_ratio ? within(target) : exactly(target);
  p.resize([rule, multiple](Size size) { return rule(size).rounded_up_to(multiple); }, interpolation);
}

void normalize_to_segment(Settings& s, Pipeline& p) {
  p.normalize({.mean = s.numbers("mean", {0.5}), .deviation = s.numbers("std", {0.5})});
}

/// The shape of the model's input says where its channels go.
void transpose(Settings& /*s*/, Pipeline& /*p*/) {}

/// A null function is for a step that touches only the labels of training.
using Steps = std::map<std::string, void (*)(Settings&, Pipeline&)>;

const Steps kTransformOps = {
    {"DecodeImage", decode},
    {"DetResizeForTest", resize_for_text_detection},
    {"RecResizeImg", resize_text_line},
    {"ResizeTableImage", resize_table},
    {"PaddingTableImage", pad_table},
    {"ResizeImage", resize_to_classify},
    {"CropImage", crop},
    {"NormalizeImage", normalize},
    {"ToCHWImage", transpose},
    {"DetLabelEncode", nullptr},
    {"MultiLabelEncode", nullptr},
    {"CTCLabelEncode", nullptr},
    {"TableLabelEncode", nullptr},
    {"TableBoxEncode", nullptr},
    {"KeepKeys", nullptr},
};
const Steps kDetectionSteps = {
    {"Resize", resize_to_detect}, {"NormalizeImage", normalize_to_detect}, {"Pad", pad}, {"PadStride", pad_to_stride},
    {"Permute", transpose},
};
const Steps kSegmentationSteps = {{"Resize", resize_to_segment}, {"Normalize", normalize_to_segment}};

/// A step is `NAME: SETTINGS`, or its settings with `type: NAME` among them.
void apply(const YAML::Node& step, const Steps& known, Pipeline& pipeline) {
  const bool is_typed = child(step, "type").IsScalar();
  if (!is_typed && (!step.IsMap() || step.size() != 1)) fail("this is not a step");
  const std::string name = is_typed ? step["type"].Scalar() : step.begin()->first.Scalar();
  if (!known.contains(name)) fail("the step {} is not supported", quote(name));
  if (!known.at(name)) return;
  with_location(name, [&] {
    Settings settings(is_typed ? step : child(step, name));
    settings.ignore({"type"});
    known.at(name)(settings, pipeline);
    settings.refuse_unread();
  });
}

Preprocessing preprocessing_of(const YAML::Node& root) {
  const std::pair<YAML::Node, const Steps*> lists[] = {
      {child(child(root, "PreProcess"), "transform_ops"), &kTransformOps},
      {child(root, "Preprocess"), &kDetectionSteps},
      {child(child(root, "Deploy"), "transforms"), &kSegmentationSteps}};
  for (const auto& [steps, known] : lists) {
    if (!steps.IsSequence()) continue;
    Pipeline pipeline = {.model_name = child(child(root, "Global"), "model_name").Scalar()};
    for (const YAML::Node& step : steps) {
      with_location(fmt::format("line {}", step.Mark().line + 1),
                    [&, known = known] { apply(step, *known, pipeline); });
    }
    return {pipeline.channels, pipeline.geometry, pipeline.normalization.value_or(Normalization{.scale = 1})};
  }
  return {};
}

Labels labels_of(const YAML::Node& root) {
  Labels labels;
  for (const char* key : {"Topk", "MultiLabelThreshOutput"}) {
    const YAML::Node step = child(child(root, "PostProcess"), key), names = child(step, "label_list");
    if (!names.IsSequence()) continue;
    labels = {.shown = with_location(key, [&] { return Settings(step).length("topk", {5}); })};
    for (const YAML::Node& name : names) labels.names.push_back(name.IsNull() ? "null" : name.Scalar());
  }
  return labels;
}

YAML::Node parse(std::string_view text) {
  try {
    return YAML::Load(std::string(text));
  } catch (const YAML::Exception& error) {
    fail("line {}: this is not YAML: {}", error.mark.line + 1, error.msg);
  }
}

}  // namespace

ModelConfig read_config(const Path& path) {
  const FileBytes file(path);
  return with_location(path.string(), [&] {
    const YAML::Node root = parse(file.view());
    const auto preprocessing = [root, path] {
      return with_location(path.string(), [&] { return preprocessing_of(root); });
    };
    return ModelConfig{preprocessing, labels_of(root)};
  });
}

}  // namespace pirogue::cli
