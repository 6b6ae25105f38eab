"""Convolutions, pooling, resizing and boxes."""

import paddle as P
from paddle.nn import functional as F
from paddle.vision import ops as V

from .case import legacy, op
from .inputs import H, N, W, f32, f64, fraction, i32, positive, weight

IMAGE, IMAGE_LAST, LINE, VOLUME = f32(N, 4, H, W), f32(N, H, W, 4), f32(N, 4, W), f32(N, 4, 5, H, W)
BOXES = f32.holding([[0, 0, 5, 6], [1.5, 2.2, 3.1, 9], [-3, -2, 30, 4], [4, 4, 4.5, 4.25]])
BOXES_IN_IMAGES = i32.holding([1, 3], [2, 0, 2])
PADDINGS = ("zeros", "border", "reflection")


def pooled_proposals(
    scores: P.Tensor, deltas: P.Tensor, info: P.Tensor, corners: P.Tensor, x: P.Tensor
) -> list[P.Tensor]:
    """The middle of Faster R-CNN, as Paddle 1 had it: the boxes carry their sequence offsets."""
    anchors = P.concat([corners, corners + 9], -1)
    inputs = {
        "Scores": scores,
        "BboxDeltas": deltas,
        "ImInfo": info,
        "Anchors": anchors,
        "Variances": P.ones_like(anchors),
    }
    boxes, chances = legacy(
        "generate_proposals",
        inputs,
        "RpnRois RpnRoiProbs",
        pre_nms_topN=30,
        post_nms_topN=8,
        nms_thresh=0.5,
        min_size=4.0,
        eta=1.0,
    )
    return [
        boxes,
        chances,
        *legacy("roi_align", {"X": x, "ROIs": boxes}, pooled_height=2, pooled_width=2, spatial_scale=0.25),
    ]


CASES = {
    "conv1d": op(
        lambda x, w: [F.conv1d(x, w, None, 2, [3, 0], 2, 2), F.conv1d(x, w, None, 3, "SAME", 1, 2)],
        LINE,
        weight(6, 2, 3),
    ),
    "conv2d_uneven": op(
        lambda x, w, b: F.relu(F.conv2d(x, w, b, [3, 1], [0, 4], [1, 2])), IMAGE, weight(5, 4, 2, 3), weight(5)
    ),
    "conv2d_pointwise": op(
        lambda x, w: [F.conv2d(x, w, None, 2), F.conv2d(x, w, None, 1, 1)], IMAGE, weight(19, 4, 1, 1)
    ),
    "conv2d_fed_filter": op(
        lambda x, w: F.conv2d(x, w, None, 2, "VALID", groups=2, data_format="NHWC"), IMAGE_LAST, f32(6, 2, 3, 2)
    ),
    "conv2d_depthwise": op(
        lambda x, w: [F.conv2d(x, w, None, [2, 1], [2, 0, 1, 3], [1, 2], 4), F.conv2d(x, w, None, 3, "SAME", 1, 4)],
        IMAGE,
        weight(4, 1, 5, 2),
    ),
    "conv3d_last": op(
        lambda x, w: F.conv3d(x, w, None, [1, 2, 1], "SAME", 1, 2, "NDHWC"), f32(N, 3, H, W, 4), weight(2, 2, 2, 3, 2)
    ),
    "conv1d_transpose": op(lambda x, w: F.conv1d_transpose(x, w, None, 3, 1, 2, 2, 2), LINE, weight(4, 3, 2)),
    "conv2d_transpose_paddings": op(
        lambda x, w: [F.conv2d_transpose(x, w, None, [2, 3], p) for p in ("SAME", "VALID", [0, 2, 3, 1])],
        IMAGE,
        weight(4, 3, 3, 2),
    ),
    "conv2d_transpose_last": op(
        lambda x, w: F.conv2d_transpose(x, w, None, 2, 1, 1, dilation=2, groups=2, data_format="NHWC"),
        IMAGE_LAST,
        weight(4, 3, 3, 2),
    ),
    "conv3d_transpose_groups": op(
        lambda x, w: F.conv3d_transpose(x, w, None, [1, 2, 2], [0, 1, 0], groups=2), VOLUME, weight(4, 1, 2, 3, 1)
    ),
    "pool1d": op(lambda x: [F.avg_pool1d(x, 3, 2, 1, False, True), F.max_pool1d(x, 2, 3, 1, True, True)], LINE),
    "pool2d_ceil": op(lambda x: [f(x, [3, 2], [2, 3], 1, ceil_mode=True) for f in (F.max_pool2d, F.avg_pool2d)], IMAGE),
    "pool2d_paddings": op(
        lambda x: [
            [F.avg_pool2d(x, 3, 2, p, exclusive=False), F.max_pool2d(x, 3, 2, p)]
            for p in ("SAME", "VALID", [0, 2, 1, 0])
        ],
        IMAGE,
    ),
    "pool2d_divisor": op(lambda x: F.avg_pool2d(x, 2, 1, 1, divisor_override=3, data_format="NHWC"), f64(N, H, W, 2)),
    "pool3d": op(
        lambda x: [F.avg_pool3d(x, [2, 3, 2], 2, 1, True, False), F.max_pool3d(x, 2, [1, 2, 3], 1, True)], VOLUME
    ),
    "adaptive_1d": op(lambda x: [F.adaptive_avg_pool1d(x, 4), F.adaptive_max_pool1d(x, 4, True)], LINE),
    "adaptive_grows": op(
        lambda x: [F.adaptive_avg_pool2d(x, [11, 2], "NHWC"), F.adaptive_max_pool2d(x, [9, 5], True)], IMAGE_LAST
    ),
    "adaptive_3d": op(lambda x: F.adaptive_max_pool3d(x, [2, 3, 4], True), VOLUME),
    "unpool1d": op(lambda x: F.max_unpool1d(*F.max_pool1d(x, 2, return_mask=True), 2), f32(2, 3, 8)),
    "unpool3d": op(
        lambda x: F.max_unpool3d(*F.max_pool3d(x, 2, return_mask=True), 2, output_size=[5, 4, 4]), f32(1, 2, 5, 4, 4)
    ),
    "resize_down": op(
        lambda x: [F.interpolate(x, [3, 4], mode=m) for m in ("nearest", "bilinear", "bicubic", "area")], IMAGE
    ),
    "resize_to_one": op(
        lambda x: [F.interpolate(x, [1, 5], None, m, c) for m in ("bilinear", "bicubic") for c in (False, True)], IMAGE
    ),
    "resize_scales_last": op(
        lambda x: [
            F.interpolate(x, None, [0.6, 1.7], m, data_format="NHWC") for m in ("nearest", "bilinear", "bicubic")
        ],
        IMAGE_LAST,
    ),
    "resize_scale_corners": op(lambda x: F.interpolate(x, None, 1.5, "bilinear", True), f64(N, 1, H, W)),
    "resize_tensor_scale": op(
        lambda x, s: [F.interpolate(x, None, s, m) for m in ("nearest", "bilinear")],
        IMAGE,
        f32.holding([2, 1.5], [0.5, 3]),
    ),
    "resize_line": op(lambda x: F.interpolate(x, None, 2.5, "linear", False, 1, "NWC"), f32(N, W, 2)),
    "resize_volume": op(
        lambda x: [F.interpolate(x, [2, 9, 3], None, m, data_format="NDHWC") for m in ("nearest", "trilinear")], VOLUME
    ),
    "grid_sample": op(
        lambda x, g: [
            F.grid_sample(x, g, m, p, c) for m in ("bilinear", "nearest") for p in PADDINGS for c in (False, True)
        ],
        IMAGE,
        f32(N, 3, 4, 2),
    ),
    "grid_sample_volume": op(
        lambda x, g: [F.grid_sample(x, g, "bilinear", p, False) for p in PADDINGS],
        VOLUME,
        f32.within(-1.5, 1.5)(N, 2, 3, 2, 3),
    ),
    "affine_grid_volume": op(lambda t: [F.affine_grid(t, [2, 1, 2, 3, 4], c) for c in (False, True)], f64(2, 3, 4)),
    "shuffles_last": op(
        lambda x: [f(x, 2, "NHWC") for f in (F.pixel_shuffle, F.pixel_unshuffle, F.channel_shuffle)], f64(N, 4, 6, 8)
    ),
    "shift_and_maxout_last": op(
        lambda x: [F.temporal_shift(x, 3, 0.3, data_format="NHWC"), F.maxout(x, 5, -1)], f32(6, 2, 2, 10)
    ),
    "unfold_uneven": op(lambda x: F.unfold(x, [2, 3], [2, 1], [1, 0, 2, 3], [2, 1]), IMAGE),
    "fold_dilated": op(lambda x: F.fold(x, [5, 6], [2, 2], [1, 2], 1, 2), f64(2, 8, 15)),
    "deform_conv_groups": op(
        lambda x, o, w, m: V.deform_conv2d(x, o, w, None, 2, 1, 2, 2, 2, m),
        f32(2, 4, 5, 5),
        f32(2, 16, 3, 3),
        weight(6, 2, 2, 2),
        fraction(2, 8, 3, 3),
    ),
    "roi_align": op(
        lambda x, b, n: [V.roi_align(x, b, n, (2, 3), 0.7, -1, a) for a in (False, True)], IMAGE, BOXES, BOXES_IN_IMAGES
    ),
    "roi_pool": op(lambda x, b, n: V.roi_pool(x, b, n, (3, 2), 0.6), IMAGE, BOXES, BOXES_IN_IMAGES),
    "prior_box": op(
        lambda x, y: V.prior_box(
            x, y, [2.0, 4.0], [5.0, 9.0], [2.0, 0.5, 3.0], flip=True, clip=True, min_max_aspect_ratios_order=True
        ),
        f32(1, 1, N, 2),
        IMAGE,
    ),
    "box_coder_pixels": op(
        lambda b, v, t: V.box_coder(b, v, t, "decode_center_size", False, 1), BOXES, fraction(4, 4), fraction(4, N, 4)
    ),
    "yolo_box": op(
        lambda x, s: V.yolo_box(x, s, [4, 7, 9, 5], 2, 0.4, 8, scale_x_y=1.2),
        f32(N, 14, 3, 3),
        i32.within(20, 60)(N, 2),
    ),
    "nms_scores": op(lambda b, s: V.nms(P.concat([b, b + 2], 1), 0.2, s), positive(H, 2), fraction(H)),
    "antialias": op(
        lambda x: [
            F.interpolate(x, size, mode=mode, align_corners=corners, antialias=True)
            for mode in ("bilinear", "bicubic")
            for size in ([3, 4], [12, 2], [1, 13])
            for corners in (False, True)
        ],
        f32(N, 2, H, W),
    ).only(3),
    "antialias_scales": op(
        lambda x, s: [
            F.interpolate(x, None, [0.6, 1.3], "bilinear", antialias=True),
            F.interpolate(x, None, 0.7, "bicubic", True, antialias=True),
            F.interpolate(x, s, mode="bicubic", data_format="NHWC", antialias=True),
        ],
        f32(N, 6, H, W),
        i32.holding([4, 3], [2, 11]),
    ).only(3),
    "psroi_pool": op(
        lambda x, boxes, counts: P.vision.ops.psroi_pool(x, boxes, counts, (2, 3), 0.5),
        f32(2, 12, H, W),
        f32.holding([[0, 1, 9, 8], [3.4, 2, 4, 2], [-4, 5, 30, 30]]),
        i32.holding([1, 2], [3, 0]),
    ).only(3),
    "first_multiclass_nms": op(
        lambda corners, scores: legacy(
            "multiclass_nms",
            {"BBoxes": P.concat([corners, corners + 0.5], -1), "Scores": scores},
            score_threshold=0.3,
            nms_top_k=6,
            keep_top_k=7,
            nms_threshold=0.4,
        ),
        f32.within(0, 1)(N, 8, 2),
        f32.within(0, 1)(N, 3, 8),
    ).only(2),
    "first_multiclass_nms_finds_nothing": op(
        lambda boxes, scores: legacy(
            "multiclass_nms", {"BBoxes": boxes, "Scores": scores}, score_threshold=5.0, nms_top_k=6, keep_top_k=7
        ),
        f32(N, 8, 4),
        f32(N, 3, 8),
    ).only(2),
    "first_generate_proposals": op(
        pooled_proposals,
        f32(2, 3, 4, 4),
        f32.within(-0.3, 0.3)(2, 12, 4, 4),
        f32.holding([[30, 40, 1], [24, 24, 2]]),
        f32.within(0, 20)(4, 4, 3, 2),
        f32(2, 2, 8, 10),
    ).only(2),
}
