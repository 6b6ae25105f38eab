"""Normalisations, losses and recurrent layers."""

import paddle as P
from paddle import nn
from paddle.nn import functional as F

from .case import legacy, op
from .inputs import NONE, H, N, W, f32, f64, fraction, i32, i64, positive, weight

REDUCTIONS = ("none", "mean", "sum")
LABELS, LENGTHS = i64.within(0, 4), i64.holding([7, 2], [1, 10, 4])

CASES = {
    "softmax_axes": op(lambda x: [F.softmax(x, 0), F.log_softmax(x, -2), F.softmax(x, 1, "float64")], f32(N, 3, W)),
    "softmax_0d_and_empty": op(lambda x, y: [F.softmax(x), F.log_softmax(x), F.softmax(y)], f32(), f32(NONE, 3)),
    "softmax_far_apart": op(lambda x: [F.softmax(x), F.log_softmax(x)], f32.holding([[0, -70, -200], [500, 400, 499]])),
    "prelu": op(lambda x, a, b: [F.prelu(x, a), F.prelu(x, b, "NHWC")], f32(N, 2, W, 3), weight(1), weight(3)),
    "prelu_matrix": op(F.prelu, f64(N, 3), f64(3)),
    "glu_normalize": op(lambda x: [F.glu(x, 1), F.normalize(x, 1, -1), F.cosine_similarity(x, x * x)], f32(N, 4, 3)),
    "dropout": op(
        lambda x: [F.dropout(x, p, training=False, mode="downscale_in_infer") for p in (0.3, 1.0)], f64(N, 3)
    ),
    "batch_norm_ranks": op(
        lambda x, y, m, v, w: [
            F.batch_norm(x, m, v, w, m, epsilon=1e-3),
            F.batch_norm(y, m, v, w, m, data_format="NDHWC"),
        ],
        f32(N, 3),
        f32(N, 2, 2, W, 3),
        weight(3),
        weight.within(0.1, 2)(3),
        weight(3),
    ),
    "layer_norm_parts": op(
        lambda x, w: [F.layer_norm(x, 5, w), F.layer_norm(x, 5, None, w, 1e-3)], f64(N, 2, 5), f64(5)
    ),
    "layer_norm_one_element": op(lambda x, w: F.layer_norm(x, 1, w, w), f32(N, 1), weight(1)),
    "group_norm_last": op(lambda x: nn.GroupNorm(2, 6, 0.1, data_format="NHWC")(x), f32(N, H, W, 6)),
    "group_norm_matrix": op(lambda x: nn.GroupNorm(2, 8, weight_attr=False, bias_attr=False)(x), f32(N, 8)),
    "instance_norm": op(
        lambda x, y, w: [F.instance_norm(x), F.instance_norm(y, weight=w, bias=w)],
        f32(N, 3, W),
        f32(2, 3, 2, 2, 4),
        weight(3),
    ),
    "local_response_norm": op(
        lambda x: [F.local_response_norm(x, 4, 0.5), F.local_response_norm(x, 3, data_format="NHWC")], f32(2, 5, 3, 4)
    ),
    "bilinear_no_bias": op(F.bilinear, f64(N, 3), f64(N, 2), f64(4, 3, 2)),
    "cross_entropy_weighted": op(
        lambda x, y, w: [F.cross_entropy(x, y, w, 2, how) for how in REDUCTIONS], f32(H, 4), LABELS(H), positive(4)
    ),
    "cross_entropy_middle_axis": op(
        lambda x, y: F.cross_entropy(x, y, axis=1, reduction="none"), f64(N, 4, 3), i32.within(0, 4)(N, 3)
    ),
    "cross_entropy_smoothed": op(lambda x, y: F.cross_entropy(x, y, label_smoothing=0.2), f32(5, 4), LABELS(5)),
    "cross_entropy_of_probabilities": op(
        lambda x, y: F.cross_entropy(x, y, use_softmax=False), fraction(H, 4), LABELS(H, 1)
    ),
    "cross_entropy_soft_probabilities": op(
        lambda x, y: F.cross_entropy(x, y, soft_label=True, axis=1, use_softmax=False),
        fraction(N, 4, 2),
        fraction(N, 4, 2),
    ),
    "nll_images": op(
        lambda x, y, w: [F.nll_loss(x, y, w, -100, how) for how in REDUCTIONS],
        f32(2, 4, 3, 2),
        LABELS(2, 3, 2),
        positive(4),
    ),
    "bce_certain": op(
        lambda x, y: [F.binary_cross_entropy(x, y, y, how) for how in REDUCTIONS], f32.holding([0, 1, 0.3]), fraction(3)
    ),
    "bce_logits_weighted": op(
        lambda x, y, w: F.binary_cross_entropy_with_logits(x, y, w, "none", w),
        f32(2, 3),
        fraction(2, 3),
        positive(2, 3),
    ),
    "focal_and_log_loss": op(
        lambda x, y: [F.sigmoid_focal_loss(x, y), F.log_loss(x, y, 0.01)], fraction(N, 1), fraction(N, 1)
    ),
    "kl_div": op(
        lambda x, y: [F.kl_div(x, y, how) for how in (*REDUCTIONS, "batchmean")], f64(N, 4), f64.within(0, 1)(N, 4)
    ),
    "distances": op(
        lambda x, y: [F.smooth_l1_loss(x, y, "none", 2.0), F.mse_loss(x, y), F.l1_loss(x, y, "sum")],
        f32(N, 4),
        f32(N, 4),
    ),
    "label_smooth_prior": op(lambda x, p: F.label_smooth(x, p, 0.3), fraction(N, 2, 4), fraction(1, 4)),
    "accuracy": op(lambda x, y: P.metric.accuracy(x, y, 2), f32(H, 4), LABELS(H, 1)),
    "ctc_last_blank": op(
        lambda x, y, n, m: F.ctc_loss(x, y, n, m, 4, "none"),
        f32(6, 2, 5),
        i32.within(0, 2)(2, 3),
        i64.holding([6, 4]),
        i64.holding([3, 1], [2, 0]),
    ),
    "lstm_lengths": op(lambda x, n: nn.LSTM(3, 5, 2, time_major=True)(x, None, n), f32(H, N, 3), LENGTHS),
    "gru_initial_state": op(lambda x, h: nn.GRU(3, 4, 2, "bidirect")(x, h), f32(N, H, 3), f32(4, N, 4)),
    "simple_rnn_lengths": op(lambda x, n: nn.SimpleRNN(3, 4, 2, "bidirect")(x, None, n), f32(N, H, 3), LENGTHS),
    "cells": op(lambda x: [nn.LSTMCell(3, 4)(x)[1], nn.GRUCell(3, 4)(x)[0]], f32(N, 3)),
    "viterbi_short": op(P.text.viterbi_decode, f32(3, 5, 4), f32(4, 4), i64.holding([1, 4, 2], [1, 1, 1])),
    "legacy_lrn": op(
        lambda x: legacy("lrn", {"X": x}, "Out MidOut", n=3, k=1.5, alpha=0.2, beta=0.6, data_format="NHWC")[0],
        f32(N, 2, 3, 5),
    ).only(2),
    "legacy_fake_quantize": op(
        lambda x: legacy(
            "fake_channel_wise_quantize_dequantize_abs_max", {"X": x}, "Out OutScale", bit_length=4, quant_axis=1
        ),
        f32(3, 4, 2),
    ).only(2),
    "swiglu": op(lambda x, y: [F.swiglu(x), F.swiglu(x, y)], f32(N, 6), f32(N, 6)).only(3),
    "rrelu": op(lambda x: F.rrelu(x, 0.1, 0.4, training=False), f32(N, 6)).only(3),
    "spectral_norm": op(lambda w: P.static.nn.spectral_norm(w, 1, 3), f32(3, 4, 2)),
    "fused_rms_norm": op(
        lambda x, r, w: [
            P.incubate.nn.functional.fused_rms_norm(x, w, w, 1e-3, 2, bias=w, residual=r)[:2],
            P.incubate.nn.functional.fused_rms_norm(x, w, None, 1e-3, 2)[0],
        ],
        f32(N, 3, 16),
        f32(N, 3, 16),
        f32(16),
    ).only(3),
    "attention": op(
        lambda q, k, m: [
            F.scaled_dot_product_attention(q, k, k, m),
            F.scaled_dot_product_attention(q, k, k, is_causal=True),
        ],
        f32(2, 3, 4, 8),
        f32(2, 3, 2, 8),
        f32(2, 1, 3, 3),
    ).only(3),
    "lp_pool": op(
        lambda x: [
            F.lp_pool2d(x, 2, 3, 2, 1),
            F.lp_pool2d(x.abs(), 1.5, [2, 3], 2, 0, True),
            F.lp_pool2d(x, 4, 2, 3, 1, True),
            F.lp_pool2d(x, 1, 2, 2, "SAME", data_format="NHWC"),
            F.lp_pool2d(x, float("inf"), 2),
            F.lp_pool1d(x[0], 2, 3),
        ],
        f32(N, 4, H, W),
    ).only(3),
    "fractional_pool": op(
        lambda x: [
            [F.fractional_max_pool2d(x, [3, 4], k, u, True) for k in (None, 2) for u in (0.1, 0.8)],
            F.fractional_max_pool3d(x.unsqueeze(0), 2, None, 0.4, True),
        ],
        f32(N, 5, H, W),
    ).only(3),
    "hsigmoid": op(
        lambda x, i, w, b, table, code: [
            F.hsigmoid_loss(x, i, 6, w, b),
            F.hsigmoid_loss(x, i, 6, w, None, table, code),
        ],
        f32(2, 4),
        i64.within(0, 6)(2, 1),
        f32(5, 4),
        f32(5, 1),
        i64.holding([[0, 2, -1], [0, 1, 4]]),
        i64.holding([[1, 0, -1], [0, 1, 1]]),
    ),
    "edit_distance": op(
        lambda x, y, m, n: [P.nn.functional.loss.edit_distance(x, y, normal, None, m, n) for normal in (False, True)],
        i64.within(0, 3)(4, 6),
        i64.within(0, 3)(4, 5),
        i64.within(0, 7)(4),
        i64.within(1, 6)(4),
    ).only(2),
    "other_losses": op(
        lambda x, y: [
            F.gaussian_nll_loss(x, y, y.abs()),
            F.poisson_nll_loss(x, y.abs(), full=True),
            F.soft_margin_loss(x, y.sign()),
            F.triplet_margin_loss(x, y, x * y),
        ],
        f32(3, 4),
        f32(3, 4),
    ).only(3),
}
