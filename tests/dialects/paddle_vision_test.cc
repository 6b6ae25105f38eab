// Paddle's ops on images, boxes and sequences.

#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "tests/support/matchers.h"
#include "tests/support/op_case.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

Tensor filled(const Shape& shape, double value) { return f32(shape, Floats(element_count(shape), value)); }
Tensor offsets(const Ints& values) { return i64({std::ssize(values)}, values); }

// clang-format off
std::vector<OpCase> image_cases() {
  const Tensor line = f32({1, 1, 1, 2}, {0, 4}), square = counting({1, 1, 2, 2}), channels = counting({1, 4, 1, 1});
  const Tensor ties = f32({1, 1, 3, 2}, {-0.5, 0, 0, 0, 0.5, 0}), row = counting({1, 1, 1, 4});
  return {
    {"BilinearCentres", "paddle.bilinear_interp_v2 {scale = [1, 2], align_corners = false, align_mode = 0}", {line}, {f32({1, 1, 1, 4}, {0, 1, 3, 4})}},
    {"BilinearStarts", "paddle.bilinear_interp {scale = [2.0], align_corners = false}", {line}, {f32({1, 1, 2, 4}, {0, 2, 4, 4, 0, 2, 4, 4})}},
    {"LinearCornersChannelsLast", R"(paddle.linear_interp_v2 {data_layout = "NHWC"})", {counting({1, 2, 2}), i32({1}, {3})}, {f32({1, 3, 2}, {1, 2, 2, 3, 3, 4})}},
    {"SingleIsTheFirst", "paddle.linear_interp_v2 {out_w = 1, align_corners = false, align_mode = 0}", {counting({1, 1, 4})}, {f32({1, 1, 1}, {1})}},
    {"SingleIsTheMiddle", "paddle.linear_interp_v2 {out_w = 1, align_corners = false, align_mode = 0, centre_single = true}", {counting({1, 1, 4})}, {f32({1, 1, 1}, {2.5})}},
    {"ScaleInF32", "paddle.linear_interp_v2 {scale = [0.7]}", {filled({1, 1, 90}, 1)}, {filled({1, 1, 63}, 1)}},
    {"ScaleInF64", "paddle.linear_interp_v2 {scale = [0.7], double_scales = true}", {filled({1, 1, 90}, 1)}, {filled({1, 1, 62}, 1)}},
    {"BicubicOvershoots", "paddle.bicubic_interp_v2 {out_h = 1, out_w = 4, align_corners = false}", {line}, {f32({1, 1, 1, 4}, {-0.421875, 0.90625, 3.09375, 4.421875})}},
    {"Trilinear", "paddle.trilinear_interp_v2 {out_d = 3, out_h = 1, out_w = 2}", {counting({1, 1, 2, 1, 2})}, {f32({1, 1, 3, 1, 2}, {1, 2, 2, 3, 3, 4})}},
    {"GridFadesToZero", "paddle.grid_sampler", {square, f32({1, 1, 3, 2}, {0, 0, 2, -1, 9, 9})}, {f32({1, 1, 1, 3}, {2.5, 1, 0})}},
    {"GridReflects", R"(paddle.grid_sampler {padding_mode = "reflection"})", {line, f32({1, 1, 1, 2}, {1.5, 0})}, {f32({1, 1, 1, 1}, {3})}},
    {"GridTiesAway", R"(paddle.grid_sampler {mode = "nearest", align_corners = false})", {row, ties}, {f32({1, 1, 1, 3}, {2, 3, 4})}},
    {"GridTiesToEven", R"(paddle.grid_sampler {mode = "nearest", align_corners = false, half_to_even = true})", {row, ties}, {f32({1, 1, 1, 3}, {1, 3, 3})}},
    {"AffineGrid", "paddle.affine_grid {output_shape = [1, 1, 1, 2], align_corners = false}", {f32({1, 2, 3}, {2, 0, 1, 0, 1, 5})}, {f32({1, 1, 2, 2}, {0, 5, 2, 5})}},
    {"PixelShuffle", "paddle.pixel_shuffle {upscale_factor = 2}", {counting({1, 4, 1, 2})}, {f32({1, 1, 2, 4}, {1, 3, 2, 4, 5, 7, 6, 8})}},
    {"PixelUnshuffle", "paddle.pixel_unshuffle {downscale_factor = 2}", {counting({1, 1, 2, 4})}, {f32({1, 4, 1, 2}, {1, 3, 2, 4, 5, 7, 6, 8})}},
    {"ChannelShuffle", R"(paddle.channel_shuffle {groups = 2, data_format = "NHWC"})", {counting({1, 1, 1, 6})}, {f32({1, 1, 1, 6}, {1, 4, 2, 5, 3, 6})}},
    {"TemporalShift", "paddle.temporal_shift {seg_num = 2}", {counting({2, 4, 1, 1})}, {f32({2, 4, 1, 1}, {0, 6, 3, 4, 1, 0, 7, 8})}},
    {"Maxout", "paddle.maxout {groups = 2}", {channels}, {f32({1, 2, 1, 1}, {2, 4})}},
    {"GroupNorm", "paddle.group_norm {groups = 2, epsilon = 0}", {channels, counting({4})}, {f32({1, 4, 1, 1}, {-1, 2, -3, 4})}},
    {"InstanceNorm", "paddle.instance_norm {epsilon = 0}", {f32({1, 2, 2}, {1, 3, 9, 1})}, {f32({1, 2, 2}, {-1, 1, 1, -1})}},
    {"AffineChannel", "paddle.affine_channel", {counting({1, 2}), f32({2}, {2, 3}), f32({2}, {1, 0})}, {f32({1, 2}, {3, 6})}},
    {"Lrn", "paddle.lrn {n = 3, k = 1, alpha = 1, beta = 1}", {counting({1, 3, 1, 1})}, {f32({1, 3, 1, 1}, {1. / 6, 2. / 15, 3. / 14}), f32({1, 3, 1, 1}, {6, 15, 14})}},
    {"MeanCountsAsMuchPaddingAfterAsBefore", R"(paddle.pool2d {pooling_type = "avg", ksize = [1, 2], paddings = [0, 0, 0, 1], exclusive = false})", {line}, {f32({1, 1, 1, 2}, {2, 4})}},
    {"Unfold", "paddle.unfold {kernel_sizes = [1, 2], paddings = [0, 1, 0, 0]}", {square}, {f32({1, 2, 4}, {0, 1, 0, 3, 1, 2, 3, 4})}},
    {"FoldAddsOverlaps", "paddle.fold {kernel_sizes = [1, 2], output_sizes = [1, 3]}", {counting({1, 2, 2})}, {f32({1, 1, 1, 3}, {1, 5, 4})}},
    {"ImageToSequence", "paddle.im2sequence {kernels = [2, 1]}", {square}, {f32({2, 2}, {1, 3, 2, 4}), offsets({0, 2})}},
    {"FirstMaximumWins", "paddle.max_pool2d_with_index {ksize = [1, 2]}", {f32({1, 1, 1, 3}, {1, 7, 7})}, {f32({1, 1, 1, 2}, {7, 7}), i32({1, 1, 1, 2}, {1, 1})}},
    {"AdaptiveMaxima", "paddle.max_pool2d_with_index {ksize = [1, 2], adaptive = true}", {counting({1, 1, 2, 3})}, {f32({1, 1, 1, 2}, {5, 6}), i32({1, 1, 1, 2}, {4, 5})}},
    {"Unpool", "paddle.unpool {ksize = [2, 2], strides = [2, 2]}", {counting({1, 2, 1, 1}), i32({1, 2, 1, 1}, {3, 0})}, {f32({1, 2, 2, 2}, {0, 0, 0, 1, 2, 0, 0, 0})}},
    {"DeformableConv", "paddle.deformable_conv", {line, f32({1, 2, 1, 2}, {0, 0.5, 0.25, 0}), filled({1, 1, 1, 1}, 3), f32({1, 1, 1, 2}, {1, 0.5})}, {f32({1, 1, 1, 2}, {3, 3})}},
  };
}

std::vector<OpCase> box_cases() {
  const Tensor cell = filled({1, 1, 1, 1}, 0), image = filled({1, 1, 8, 8}, 0), prior = f32({1, 4}, {0, 0, 2, 4});
  const Tensor boxes = f32({1, 3, 4}, {0, 0, 4, 4, 0, 0, 4, 3, 5, 5, 6, 6}), scores = f32({1, 1, 3}, {0.8, 0.9, 0.7});
  const std::string selection = "nms_top_k = -1, keep_top_k = -1, background_label = -1, score_threshold = ";
  const std::string proposals = "{pre_nms_topN = 5, post_nms_topN = 5, nms_thresh = 0.5, pixel_offset = false, min_size = ";
  const std::vector<Tensor> anchors = {scores.reshaped({1, 3, 1, 1}), filled({1, 12, 1, 1}, 0), f32({1, 2}, {9, 5.5}), boxes, filled({3, 4}, 1)};
  return {
    {"PriorBox", "paddle.prior_box {min_sizes = [2], max_sizes = [8], aspect_ratios = [4], flip = false, variances = [1, 1, 1, 1]}", {cell, image},
     {f32({1, 1, 3, 4}, {.375, .375, .625, .625, .25, .4375, .75, .5625, .25, .25, .75, .75}), filled({1, 1, 3, 4}, 1)}},
    {"DensityPriorBox", "paddle.density_prior_box {fixed_sizes = [4], fixed_ratios = [1], densities = [2], variances = [1, 1, 1, 1], flatten_to_2d = true}", {cell, image},
     {f32({4, 4}, {0, 0, .5, .5, .5, 0, 1, .5, 0, .5, .5, 1, .5, .5, 1, 1}), filled({4, 4}, 1)}},
    {"AnchorGenerator", "paddle.anchor_generator {anchor_sizes = [32], aspect_ratios = [1], variances = [1, 2, 3, 4]}", {cell}, {f32({1, 1, 1, 4}, {-8, -8, 23, 23}), counting({1, 1, 1, 4})}},
    {"EncodeBox", "paddle.box_coder", {prior, f32({1, 4}, {1, 0, 3, 8})}, {f32({1, 1, 4}, {0.5, 0.5, 0, std::numbers::ln2})}},
    {"DecodeBox", R"(paddle.box_coder {code_type = "decode_center_size", variance = [0.5, 0.5, 1, 1]})", {prior, f32({1, 1, 4}, {1, 1, 0, std::numbers::ln2})}, {f32({1, 1, 4}, {1, 0, 3, 8})}},
    {"Overlaps", "paddle.iou_similarity", {prior, boxes.reshaped({3, 4})}, {f32({1, 3}, {0.5, 6. / 14, 0})}},
    {"ClipBoxes", "paddle.box_clip", {f32({1, 4}, {-1, 1, 9, 9}), f32({1, 3}, {8, 12, 2}), offsets({0, 1})}, {f32({1, 4}, {0, 1, 5, 3}), offsets({0, 1})}},
    {"YoloBox", "paddle.yolo_box {anchors = [16, 64], class_num = 1}", {filled({1, 6, 1, 1}, 0), i32({1, 2}, {10, 20})}, {f32({1, 1, 4}, {5, 0, 15, 9}), f32({1, 1, 1}, {0.25})}},
    {"MulticlassNms", "paddle.multiclass_nms3 {" + selection + "0.5}", {boxes, scores},
     {f32({2, 6}, {0, 0.9, 0, 0, 4, 3, 0, 0.7, 5, 5, 6, 6}), offsets({0, 2}), i32({2, 1}, {1, 2}), offsets({0, 2}), i32({1}, {2})}},
    {"NoBoxIsMinusOne", "paddle.multiclass_nms {" + selection + "1}", {boxes, scores}, {f32({1, 1}, {-1}), offsets({0, 1})}},
    {"MatrixNms", "paddle.matrix_nms {" + selection + "0.75}", {boxes, scores},
     {f32({2, 6}, {0, 0.9, 0, 0, 4, 3, 0, 0.2, 0, 0, 4, 4}), offsets({0, 2}), i32({2, 1}, {1, 0}), offsets({0, 2}), i32({1}, {2})}},
    {"Nms", "paddle.nms {iou_threshold = 0.5}", {boxes.reshaped({3, 4})}, {i64({2}, {0, 2})}},
    {"Proposals", "paddle.generate_proposals_v2 " + proposals + "1}", anchors, {f32({1, 4}, {0, 0, 4, 3}), offsets({0, 1}), f32({1, 1}, {0.9}), offsets({0, 1}), i32({1}, {1})}},
    {"NoProposalIsZeros", "paddle.generate_proposals_v2 " + proposals + "7}", anchors, {filled({1, 4}, 0), offsets({0, 1}), filled({1, 1}, 0), offsets({0, 1}), i32({1}, {1})}},
    {"RoiAlign", "paddle.roi_align {pooled_width = 2, aligned = true}", {counting({2, 1, 2, 2}), f32({1, 4}, {0, 0, 2, 2}), i32({2}, {0, 1})}, {f32({1, 1, 1, 2}, {6, 7})}},
    {"RoiPool", "paddle.roi_pool {pooled_width = 2}", {counting({1, 1, 2, 2}), f32({1, 4}, {0, 0, 3, 0}), i32({1}, {1})}, {f32({1, 1, 1, 2}, {2, 0})}},
    {"DistributeProposals", "paddle.distribute_fpn_proposals {min_level = 2, max_level = 3, refer_level = 3, refer_scale = 4, pixel_offset = false}", {f32({2, 4}, {0, 0, 4, 4, 0, 0, 3, 4}), i32({1}, {2})},
     {f32({1, 4}, {0, 0, 3, 4}), f32({1, 4}, {0, 0, 4, 4}), offsets({0, 1}), offsets({0, 1}), i32({2, 1}, {1, 0}), i32({1}, {1}), i32({1}, {1})}},
    {"CollectProposals", "paddle.collect_fpn_proposals {post_nms_topN = 2}", {boxes.reshaped({3, 4}), f32({3, 1}, {2, 1, 3}), i32({2}, {2, 1})}, {f32({2, 4}, {0, 0, 4, 4, 5, 5, 6, 6}), offsets({0, 1, 2}), i32({2}, {1, 1})}},
  };
}

std::vector<OpCase> sequence_cases() {
  const Tensor x = counting({3, 1}), cut = offsets({0, 2, 2, 3}), two = offsets({0, 1, 3});
  const Tensor one = filled({1, 1}, 1), zero = filled({1}, 0), emissions = f32({1, 3, 2}, {3, 0, 0, 1, 0, 9});
  const std::string linear = R"(gate_activation = "identity", )";
  return {
    {"PoolAverage", "paddle.sequence_pool {pad_value = 9}", {x, cut}, {f32({3, 1}, {1.5, 9, 3})}},
    {"PoolLast", R"(paddle.sequence_pool {pooltype = "LAST"})", {x, cut}, {f32({3, 1}, {2, 0, 3})}},
    {"Softmax", "paddle.sequence_softmax", {filled({3}, 99), cut}, {f32({3}, {0.5, 0.5, 1}), cut}},
    {"Reverse", "paddle.sequence_reverse", {x, cut}, {f32({3, 1}, {2, 1, 3}), cut}},
    {"Concat", R"(paddle.sequence_concat {slots = ["X", "X", "X.lod", "X.lod"]})", {x, x, two, offsets({0, 2, 3})}, {f32({6, 1}, {1, 1, 2, 2, 3, 3}), offsets({0, 3, 6})}},
    {"Expand", "paddle.sequence_expand", {x, x, two, two}, {f32({5, 1}, {1, 2, 3, 2, 3}), offsets({0, 1, 3, 5})}},
    {"ExpandAs", "paddle.sequence_expand_as", {x, x, cut}, {f32({3, 1}, {1, 1, 3}), cut}},
    {"Slice", "paddle.sequence_slice", {x, two, i64({2, 1}, {0, 1}), i64({2, 1}, {1, 1})}, {f32({2, 1}, {1, 3}), offsets({0, 1, 2})}},
    {"Reshape", "paddle.sequence_reshape {new_dim = 1}", {counting({3, 2}), two}, {counting({6, 1}), offsets({0, 2, 6})}},
    {"Pad", "paddle.sequence_pad", {x, two, f32({1}, {9})}, {f32({2, 2, 1}, {1, 9, 2, 3}), i64({2}, {1, 2})}},
    {"Unpad", "paddle.sequence_unpad", {counting({2, 2}), i64({2}, {1, 2})}, {f32({3, 1}, {1, 3, 4}), two}},
    {"Mask", "paddle.sequence_mask {out_dtype = 0}", {i64({2}, {1, 2})}, {bools({2, 2}, {1, 0, 1, 1})}},
    {"Conv", "paddle.sequence_conv {contextStart = -1, contextLength = 2}", {x, two, f32({2, 1}, {10, 1})}, {f32({3, 1}, {1, 2, 23}), two}},
    {"ResetFromElements", "paddle.lod_reset", {x, i32({3}, {0, 1, 3})}, {x, two}},
    {"PositionEncoding", "paddle.add_position_encoding {beta = 2}", {filled({1, 2, 4}, 0)},
     {f32({1, 2, 4}, {0, 0, 2, 2, 2 * std::sin(1), 2e-4, 2 * std::cos(1), 2}), offsets({})}},
    {"RnnBothWaysWithLengths", R"(paddle.rnn {mode = "RNN_RELU", is_bidirec = true, slots = ["Input", "PreState", "SequenceLength", "WeightList", "WeightList", "WeightList", "WeightList", "WeightList", "WeightList", "WeightList", "WeightList"]})",
     {counting({3, 1, 1}), filled({2, 1, 1}, 0), i32({1}, {2}), one, one, one, one, zero, zero, zero, zero}, {f32({3, 1, 2}, {1, 3, 3, 2, 0, 0}), f32({2, 1, 1}, {3, 3})}},
    {"LstmWithPeepholes", "paddle.lstm {" + linear + R"(cell_activation = "identity", candidate_activation = "identity"})", {filled({2, 4}, 1), offsets({0, 2}), f32({1, 4}, {1, 0, 0, 0}), f32({1, 7}, {0, 0, 0, 0, 0, 0, 1})},
     {f32({2, 1}, {2, 20}), offsets({0, 2}), f32({2, 1}, {1, 4}), offsets({0, 2})}},
    {"GruBackwards", "paddle.gru {" + linear + R"(activation = "identity", is_reverse = true})", {f32({2, 3}, {0.5, 1, 2, 0.5, 1, 8}), offsets({0, 2}), f32({1, 3}, {0, 0, 1})}, {f32({2, 1}, {5, 4}), offsets({0, 2})}},
    {"GruUnit", "paddle.gru_unit {activation = 0, origin_mode = true}", {f32({1, 3}, {0, 0, 6}), filled({1, 1}, 4), f32({1, 3}, {0, 0, 1})}, {filled({1, 1}, 6), f32({1, 3}, {0.5, 0.5, 8}), filled({1, 1}, 2)}},
    {"Viterbi", "paddle.viterbi_decode {include_bos_eos_tag = false}", {emissions, f32({2, 2}, {0, -5, 0, 0}), i64({1}, {2})}, {f32({1}, {3}), i64({1, 2}, {0, 0})}},
    {"Crf", "paddle.crf_decoding", {emissions.reshaped({3, 2}), f32({4, 2}, {0, 0, 0, 0, 0, -5, 0, 0}), two}, {i64({3, 1}, {0, 1, 1}), two}},
    {"GatherTree", "paddle.gather_tree", {i64({2, 1, 2}, {5, 6, 7, 8}), i64({2, 1, 2}, {0, 0, 1, 1})}, {i64({2, 1, 2}, {6, 6, 7, 8})}},
    {"CtcAlign", "paddle.ctc_align", {i32({5, 1}, {1, 1, 0, 1, 1}), offsets({0, 4, 5})}, {i32({3, 1}, {1, 1, 1}), offsets({0, 2, 3}), i32({2, 1}, {2, 1})}},
    {"CtcLossCountsThreePaths", "paddle.warpctc", {filled({2, 1, 2}, 0), i32({1, 1}, {1}), i64({1}, {2}), i64({1}, {1})}, {f32({1, 1}, {-std::log(0.75)})}},
  };
}
// clang-format on

class VisionOp : public testing::TestWithParam<OpCase> {};

TEST_P(VisionOp, GivesTheKnownAnswer) {
  const OpCase& row = GetParam();
  EXPECT_THAT(compile_plainly(row.text()).run(as_operands(row.operands)), AreCloseTo(row.results));
  EXPECT_THAT(run_text(row.text(), as_operands(row.operands)), AreCloseTo(row.results));
}

INSTANTIATE_TEST_SUITE_P(Images, VisionOp, testing::ValuesIn(image_cases()), ByName());
INSTANTIATE_TEST_SUITE_P(Boxes, VisionOp, testing::ValuesIn(box_cases()), ByName());
INSTANTIATE_TEST_SUITE_P(Sequences, VisionOp, testing::ValuesIn(sequence_cases()), ByName());

TEST(Offsets, AreCheckedAndNamed) {
  const Executable model = compile(one_op_text("paddle.sequence_pool", {"f32[N, 1]", "i64[K]"}));
  for (const Ints& wrong : {Ints{}, Ints{1, 3}, Ints{0, 2}, Ints{0, 4}, Ints{0, 2, 1, 3}}) {
    EXPECT_THAT([&] { model.run(as_operands({counting({3, 1}), offsets(wrong)})); }, FailsWith("do not rise from 0"));
  }
  EXPECT_THAT([] { parse_text(one_op_text("paddle.sequence_pool", {"f32[N, 1]"})); }, FailsWith(".lod0"));
}

TEST(Unpool, RefusesAnIndexInAnotherPlane) {
  const Executable model =
      compile(one_op_text("paddle.unpool {ksize = [1, 1]}", {"f32[1, 2, 1, 1]", "i32[1, 2, 1, 1]"}));
  const NamedTensors inputs = as_operands({counting({1, 2, 1, 1}), i32({1, 2, 1, 1}, {1, 0})});
  EXPECT_THAT([&] { model.run(inputs); }, FailsWith("an index is outside the output"));
}

TEST(Interpolate, LetsTransposesCancel) {
  const Executable model = compile(program_text("%x: f32[N, H, W, 3], %size: i64[2]", R"(
    %first = tensor.transpose %x {perm = [0, 3, 1, 2]}
    %large = paddle.bilinear_interp_v2 %first, %size
    %last = tensor.transpose %large {perm = [0, 2, 3, 1]}
    cf.return %last)"));
  EXPECT_THAT(kernel_choices(model.program()), testing::Not(testing::Contains(testing::HasSubstr("transpose"))));
}

TEST(Sample, ReadsNothingAtWildPoints) {
  const Tensor points = f32({3, 1}, {std::nan(""), 1e30, -HUGE_VAL});
  EXPECT_THAT(
      run_text(one_op_text("tensor.sample", {"f32[2, 1]", "f32[3, 1]"}), as_operands({counting({2, 1}), points})),
      AreCloseTo({filled({3, 1}, 0)}));
}

}  // namespace
}  // namespace pirogue::test
