// Ops that make, decode and compare boxes. A box is (left, top, right, bottom).

#include <algorithm>
#include <cmath>

#include "dialects/attributes.h"
#include "dialects/paddle/ops/boxes.h"
#include "dialects/paddle/ops/segments.h"

namespace pirogue::paddle {
namespace {

constexpr size_t kMaxAnchorsPerCell = 1 << 16;

const Floats& reals(const Lowering& l, std::string_view attr_name) { return l.attr(attr_name).as_floats(); }

/// The (x, y) of each cell of x[image, channel, height, width], as [height, width, 2].
Term cells_of(const Term& x) {
  const Terms shape = {x.size(2), x.size(3), 1};
  return x.like(
      concat({x.places(3).unsqueeze({1}).broadcast(shape), x.places(2).unsqueeze({1, 2}).broadcast(shape)}, 2));
}

/// The (width, height) of x[image, channel, height, width].
Term extent_of(const Term& x) { return x.list({x.size(3), x.size(2)}); }

/// Adds a box, given by its centre and its size.
void add_box(Floats& boxes, double x, double y, double width, double height) {
  if (boxes.size() >= 4 * kMaxAnchorsPerCell) fail("a cell may have at most {} boxes", kMaxAnchorsPerCell);
  boxes.insert(boxes.end(), {x - width / 2, y - height / 2, x + width / 2, y + height / 2});
}

Term twice(const Term& pair) { return concat({pair, pair}, -1); }

Term box_table(const Term& like, const Floats& boxes) { return like.constant({std::ssize(boxes) / 4, 4}, boxes); }

Values with_variances(Lowering& l, const Term& boxes) {
  if (reals(l, "variances").size() != 4) l.refuse("variances");
  return {boxes, boxes.constant({4}, reals(l, "variances")).broadcast({boxes.shape()})};
}

/// The distance between cells in the image's pixels, as (x, y).
Term prior_step(Lowering& l) {
  const Term x = term(l, "Input", 4);
  if (l.real("step_w") != 0 && l.real("step_h") != 0) return x.constant({2}, {l.real("step_w"), l.real("step_h")});
  return x.like(extent_of(term(l, "Image", 4))) / x.like(extent_of(x));
}

/// `boxes` around the centre of each cell, as fractions of the image.
Term priors(Lowering& l, const Term& boxes) {
  const Term x = term(l, "Input", 4), centres = (cells_of(x) + l.real("offset")) * prior_step(l);
  const Term result = (twice(centres).unsqueeze({2}) + boxes) / twice(x.like(extent_of(term(l, "Image", 4))));
  return l.flag("clip") ? clamp(result, 0, 1) : result;
}

/// The distinct aspect ratios, starting with 1.
Floats prior_ratios(const Lowering& l) {
  Floats ratios = {1};
  for (const double ratio : reals(l, "aspect_ratios")) {
    if (std::ranges::any_of(ratios, [&](double other) { return std::abs(ratio - other) < 1e-6; })) continue;
    ratios.push_back(ratio);
    if (l.flag("flip")) ratios.push_back(1 / ratio);
  }
  return ratios;
}

Values prior_box(Lowering& l) {
  const Floats &min_sizes = reals(l, "min_sizes"), &max_sizes = reals(l, "max_sizes"), ratios = prior_ratios(l);
  if (!max_sizes.empty() && max_sizes.size() != min_sizes.size()) l.refuse("max_sizes");
  const size_t before_large = l.flag("min_max_aspect_ratios_order") ? 0 : ratios.size() - 1;
  Floats boxes;
  for (size_t i = 0; i < min_sizes.size(); ++i) {
    for (size_t k = 0; k < ratios.size(); ++k) {
      add_box(boxes, 0, 0, min_sizes[i] * std::sqrt(ratios[k]), min_sizes[i] / std::sqrt(ratios[k]));
      if (k != before_large || max_sizes.empty()) continue;
      add_box(boxes, 0, 0, std::sqrt(min_sizes[i] * max_sizes[i]), std::sqrt(min_sizes[i] * max_sizes[i]));
    }
  }
  return with_variances(l, priors(l, box_table(term(l, "Input"), boxes)));
}

// Each size is repeated on a density x density grid, whose points are a whole number of pixels apart.
Values density_prior_box(Lowering& l) {
  const Floats& sizes = reals(l, "fixed_sizes");
  const Ints& densities = l.ints("densities");
  if (densities.size() != sizes.size() || std::ranges::any_of(densities, [](int64_t n) { return n < 1; })) {
    l.refuse("densities");
  }
  Floats boxes, grid_points, divisors;
  for (size_t i = 0; i < sizes.size(); ++i) {
    for (const double ratio : reals(l, "fixed_ratios")) {
      for (int64_t row = 0; row < densities[i]; ++row) {
        for (int64_t column = 0; column < densities[i]; ++column) {
          add_box(boxes, 0, 0, sizes[i] * std::sqrt(ratio), sizes[i] / std::sqrt(ratio));
          add_box(grid_points, static_cast<double>(column) + 0.5, static_cast<double>(row) + 0.5, 0, 0);
          divisors.insert(divisors.end(), 4, static_cast<double>(densities[i]));
        }
      }
    }
  }
  const Term step = floor(prior_step(l).reduce(Reduction::Mean, {0}));
  const Term shifts = box_table(step, grid_points) * floor(step / box_table(step, divisors)) - step / 2;
  const Halves corners(priors(l, box_table(step, boxes) + shifts));
  const Term result = concat({max(corners.first, 0), min(corners.second, 1)}, -1);
  return with_variances(l, l.flag("flatten_to_2d") ? result.flatten(0, 2) : result);
}

Values anchor_generator(Lowering& l) {
  const Floats& stride = reals(l, "stride");
  if (stride.size() != 2) l.refuse("stride");
  Floats boxes;
  for (const double ratio : reals(l, "aspect_ratios")) {
    const double width = std::round(std::sqrt(stride[0] * stride[1] / ratio));
    const double height = std::round(round_to(DType::F32, width * ratio));
    for (const double size : reals(l, "anchor_sizes")) {
      add_box(boxes, l.real("offset") * (stride[0] - 1), l.real("offset") * (stride[1] - 1),
              size / stride[0] * width - 1, size / stride[1] * height - 1);
    }
  }
  const Term x = term(l, "Input", 4);
  return with_variances(l, twice(cells_of(x) * x.constant({2}, stride)).unsqueeze({2}) + box_table(x, boxes));
}

double edge_of(const Lowering& l) { return l.flag("box_normalized") ? 0 : 1; }

Values box_coder(Lowering& l) {
  const bool encodes = l.text("code_type") == "encode_center_size";
  if (!encodes && l.text("code_type") != "decode_center_size") l.refuse("code_type");
  if (l.integer("axis") != 0 && l.integer("axis") != 1) l.refuse("axis");
  const Floats& stated = reals(l, "variance");
  if (!stated.empty() && stated.size() != 4) l.refuse("variance");
  const Ints across = {encodes ? 0 : l.integer("axis")};
  const Term boxes = term(l, "PriorBox", 2).unsqueeze(across);
  const Term variances = l.optional_input("PriorBoxVar") ? term(l, "PriorBoxVar", 2).unsqueeze(across)
                                                         : boxes.constant({4}, stated.empty() ? Floats(4, 1) : stated);
  if (!encodes) return {decoded_boxes(boxes, term(l, "TargetBox", 3) * variances, edge_of(l))};
  const Halves prior(boxes), target(term(l, "TargetBox", 2).unsqueeze({1}));
  const Term size = prior.second - prior.first + edge_of(l);
  const Term shift = ((target.first + target.second) / 2 - (prior.first + size / 2)) / size;
  return {concat({shift, log(abs((target.second - target.first + edge_of(l)) / size))}, -1) / variances};
}

Values iou_similarity(Lowering& l) {
  const Halves a(term(l, "X", 2).unsqueeze({1})), b(term(l, "Y", 2));
  const double edge = edge_of(l);
  const Term shared = area_of(max(min(a.second, b.second) - max(a.first, b.first) + edge, 0));
  const Term total = area_of(a.second - a.first + edge) + area_of(b.second - b.first + edge);
  return {shared / (total - shared + 1e-10)};
}

// ImInfo has a row (height, width, scale) for each image.
Values box_clip(Lowering& l) {
  const Term x = term(l, "Input"), images = term(l, "ImInfo", 2);
  const Segments segments = x.rank() == 3 ? Segments::of(l, "Input", x.iota(x.size(0) + 1)) : Segments::of(l, "Input");
  const Term limits = (round(image_size(images, 2) / images.slice(1, 2, 3)) - 1).take(segments.segment_ids());
  const Term boxes = x.reshape({x.size(0), x.flatten(1).size(1) / 4, 4});
  return {clamp(boxes, 0, limits.unsqueeze({1})).reshape({x.shape()}), offsets_or_none(l, "Input")};
}

// The channels are an optional IoU per anchor, then per anchor: x, y, width, height, confidence, classes.
Values yolo_box(Lowering& l) {
  const Ints& anchors = l.ints("anchors");
  if (anchors.empty() || anchors.size() % 2 != 0) l.refuse("anchors");
  const int64_t count = std::ssize(anchors) / 2, classes = positive(l, "class_num");
  const Term x = term(l, "X", 4), grid = x.like(extent_of(x));
  const Term cells = (l.flag("iou_aware") ? x.from(1, count) : x)
                         .reshape({x.size(0), count, 5 + classes, x.size(2), x.size(3)})
                         .move_axis(2, -1);
  Term confidence = sigmoid(cells.slice(-1, 4, 5));
  if (l.flag("iou_aware")) {
    const double share = l.real("iou_aware_factor");
    confidence = pow(confidence, 1 - share) * pow(sigmoid(x.slice(1, 0, count)).unsqueeze({-1}), share);
  }
  const Term image = x.like(image_size(term(l, "ImgSize", 2))).unsqueeze({1, 2, 3});
  const double scale = l.real("scale_x_y");
  const Term centre = (cells_of(x) + sigmoid(cells.slice(-1, 0, 2)) * scale - (scale - 1) / 2) * image / grid;
  const Term half = exp(cells.slice(-1, 2, 4)) * x.constant({count, 1, 1, 2}, Floats(anchors.begin(), anchors.end())) *
                    image / (grid * l.integer("downsample_ratio")) / 2;
  const Term boxes = l.flag("clip_bbox") ? concat({max(centre - half, 0), min(centre + half, image - 1)}, -1)
                                         : concat({centre - half, centre + half}, -1);
  const Term is_dropped = confidence < l.real("conf_thresh");
  return {select(is_dropped, 0, boxes).flatten(1, 3),
          select(is_dropped, 0, confidence * sigmoid(cells.from(-1, 5))).flatten(1, 3)};
}

std::vector<AttrDef> with_prior_grid(std::vector<AttrDef> attrs) {
  attrs.insert(attrs.end(),
               {{"variances", Kind::Floats}, {"clip", true}, {"step_w", 0.0}, {"step_h", 0.0}, {"offset", 0.5}});
  return attrs;
}

}  // namespace

Rows anchor_rows() {
  const AttrDef normalized = {"box_normalized", true};
  return {
      {"prior_box",
       {"Input", "Image"},
       {"Boxes", "Variances"},
       with_prior_grid({{"min_sizes", Kind::Floats},
                        {"max_sizes", Floats{}},
                        {"aspect_ratios", Floats{}},
                        {"flip", true},
                        {"min_max_aspect_ratios_order", false}}),
       prior_box},
      {"density_prior_box",
       {"Input", "Image"},
       {"Boxes", "Variances"},
       with_prior_grid(
           {{"fixed_sizes", Floats{}}, {"fixed_ratios", Floats{}}, {"densities", Ints{}}, {"flatten_to_2d", false}}),
       density_prior_box,
       {"-"}},
      {"anchor_generator",
       {"Input"},
       {"Anchors", "Variances"},
       {{"anchor_sizes", Kind::Floats},
        {"aspect_ratios", Kind::Floats},
        {"variances", Kind::Floats},
        {"stride", Floats{16, 16}},
        {"offset", 0.5}},
       anchor_generator},
      {"box_coder",
       {"PriorBox", "TargetBox", "PriorBoxVar"},
       {"OutputBox"},
       {{"code_type", "encode_center_size"}, normalized, {"axis", 0}, {"variance", Floats{}}},
       box_coder,
       {"(PriorBox, PriorBoxVar?, TargetBox)"}},
      {"iou_similarity", {"X", "Y"}, {"Out"}, {normalized}, iou_similarity, {"-"}},
      {"box_clip", {"Input", "ImInfo", "Input.lod"}, {"Output", "Output.lod"}, {}, box_clip},
      {"yolo_box",
       {"X", "ImgSize"},
       {"Boxes", "Scores"},
       {{"anchors", Kind::Ints},
        {"class_num", Kind::Int},
        {"conf_thresh", double{0.01F}},
        {"downsample_ratio", 32},
        {"clip_bbox", true},
        {"scale_x_y", 1.0},
        {"iou_aware", false},
        {"iou_aware_factor", 0.5}},
       yolo_box},
  };
}

}  // namespace pirogue::paddle
