"""Reading ONNX Runtime's own ops, and the standard ops that share their code, against its CPU provider."""

from dataclasses import dataclass, replace

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from onnx import helper
from onnx.parser import parse_model
from test_onnx_reading import agree, load

import pirogue

RANDOM = np.random.default_rng(0)
HEADS, SHARED, WIDTH = 4, 2, 16


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def i32(values):
    return np.array(values, np.int32)


@dataclass(frozen=True)
class Node:
    op: str
    arrays: tuple
    outputs: int
    domain: str
    attributes: dict

    @property
    def inputs(self):
        return {f"x{i}": array for i, array in enumerate(self.arrays) if array is not None}

    def model(self, *, is_open=False):
        names = ["" if array is None else f"x{i}" for i, array in enumerate(self.arrays)]
        results = [f"y{i}" for i in range(self.outputs)]
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim if is_open else x.shape
            )
            for name, x in self.inputs.items()
        ]
        # ONNX Runtime does not infer the type of MultiHeadAttention's fourth output.
        outputs = [helper.make_empty_tensor_value_info(name) for name in results[:3]] + [
            helper.make_tensor_value_info(name, inputs[0].type.tensor_type.elem_type, None) for name in results[3:]
        ]
        only = helper.make_node(self.op, names, results, domain=self.domain, **self.attributes)
        imports = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(helper.make_graph([only], "g", inputs, outputs), ir_version=10, opset_imports=imports)

    def expected(self):
        return onnxruntime.InferenceSession(self.model().SerializeToString()).run(None, self.inputs)

    def with_input(self, index, array):
        arrays = [*self.arrays, *[None] * (index + 1 - len(self.arrays))]
        arrays[index] = array
        return replace(self, arrays=tuple(arrays))


def node(op, *arrays, outputs=1, domain="com.microsoft", **attributes):
    return Node(op, arrays, outputs, domain, attributes)


def tables(half, rows=12):
    angles = floats(rows, half)
    return np.cos(angles), np.sin(angles)


def gqa(steps, past, lengths, total, *more, packed=False, new=None, outputs=3, **attributes):
    """The past of each row holds NaN after the positions that the row keeps."""
    batch, new = len(lengths), steps if new is None else new
    qkv = [floats(batch, steps, HEADS * WIDTH), *floats(2, batch, new, SHARED * WIDTH)]
    if packed:
        qkv = [np.concatenate(qkv, 2), None, None]
    caches = [None, None] if past is None else floats(2, batch, SHARED, past, WIDTH)
    for row, length in enumerate(lengths if past else []):
        caches[:, row, :, max(length - new, 0) :] = np.nan
    inputs = *qkv, *caches, i32(lengths) - 1, i32(total), *more
    return node("GroupQueryAttention", *inputs, outputs=outputs, num_heads=HEADS, kv_num_heads=SHARED, **attributes)


def with_nan_padding(prompt):
    for row, last in enumerate(prompt.arrays[5]):
        prompt.arrays[1][row, last + 1 :] = prompt.arrays[2][row, last + 1 :] = np.nan
    return prompt


def mha(*more, steps=3, keys=3, past=None, **attributes):
    """`more` is the bias, the mask and the attention bias."""
    caches = [] if past is None else floats(2, 2, 2, past, 4)
    inputs = floats(2, steps, 8), *floats(2, 2, keys, 8), *more, *[None] * (3 - len(more)), *caches
    return node("MultiHeadAttention", *inputs, **{"num_heads": 2, "outputs": 1 if past is None else 3, **attributes})


def attention(*more, width=24, **attributes):
    return node("Attention", floats(2, 3, 5), floats(5, width) / 2, floats(width), *more, num_heads=2, **attributes)


def embedding(*more, segments=True, **attributes):
    ids, kinds = i32([[1, 6, 0], [3, 3, 2]]), i32([[0, 1, 1], [1, 0, 0]]) if segments else None
    weights = floats(7, 4), floats(5, 4), floats(2, 4) if segments else None, floats(4), floats(4)
    return node("EmbedLayerNormalization", ids, kinds, *weights, *more, outputs=3, **attributes)


def conv(*more, **attributes):
    inputs = floats(2, 3, 5, 5), floats(4, 3, 3, 3) / 4, floats(4), *more
    return node("FusedConv", *inputs, pads=[1] * 4, strides=[2, 1], **attributes)


def gemm(activation, **attributes):
    inputs = floats(3, 4), floats(5, 4), floats(5)
    return node("FusedGemm", *inputs, transB=1, alpha=0.5, beta=2.0, activation=activation, **attributes)


NO_ROTARY = None, None, None
HIDING = np.where(np.arange(3)[:, None] == 1, -np.inf, floats(2, 1, 3, 3)).astype(np.float32)
POSITIONS = np.array([[5, 9, 7], [1, 3, 2]])
CASES = {
    "gqa-no-past": gqa(3, None, [3, 3], 3),
    "gqa-empty-past": gqa(3, 0, [3, 3], 3, scale=0.5),
    "gqa-padded-prompt": gqa(4, 0, [4, 2, 1], 4),
    "gqa-nan-padding": with_nan_padding(gqa(4, 0, [4, 2], 4)),
    "gqa-nan-padding-softcap": with_nan_padding(gqa(4, 0, [4, 2], 4, softcap=2.0)),
    "gqa-prompt-into-capacity": gqa(3, 7, [2, 3], 3),
    "gqa-step": gqa(1, 4, [5, 5], 5),
    "gqa-ragged-step": gqa(1, 4, [5, 2, 1], 5),
    "gqa-step-into-capacity": gqa(1, 8, [5, 2], 5),
    "gqa-step-fills-capacity": gqa(1, 5, [5, 5], 5),
    "gqa-chunk": gqa(3, 2, [5], 5),
    "gqa-chunk-into-capacity": gqa(3, 9, [5], 5),
    "gqa-packed": gqa(1, 4, [5, 3], 5, *tables(8), packed=True, do_rotary=1),
    "gqa-shared-cache": gqa(2, 5, [5], 5, *tables(8), new=0, do_rotary=1),
    "gqa-rotary-prompt": gqa(3, 0, [3, 2], 3, *tables(8), do_rotary=1),
    "gqa-rotary-interleaved": gqa(2, 3, [5], 5, *tables(8), do_rotary=1, rotary_interleaved=1),
    "gqa-rotary-partial": replace(
        gqa(3, None, [3, 2], 3, *tables(8), packed=True), attributes={"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1}
    ),
    "gqa-position-ids-prompt": gqa(3, 0, [3, 2], 3, *tables(8), POSITIONS, do_rotary=1),
    "gqa-position-ids-chunk": gqa(3, 2, [5], 5, *tables(8), POSITIONS[:1], do_rotary=1),
    "gqa-position-ids-step": gqa(1, 2, [3, 2], 3, *tables(8), POSITIONS[:, :1].copy(), do_rotary=1),
    "gqa-window-prompt": gqa(5, 0, [5, 1], 5, local_window_size=2),
    "gqa-window-step": gqa(1, 6, [7, 2], 7, local_window_size=3),
    "gqa-window-of-0": gqa(1, 2, [3], 3, local_window_size=0),
    "gqa-bidirectional": gqa(3, 0, [3, 2], 3, causal=0),
    "gqa-softcap": gqa(1, 8, [5, 2], 5, *NO_ROTARY, floats(1, HEADS, 1, 5), softcap=0.7),
    "gqa-bias": gqa(1, 8, [5, 2], 5, *NO_ROTARY, floats(2, 1, 1, 5)),
    "gqa-bias-hides-a-row": gqa(3, 0, [3, 2], 3, *NO_ROTARY, HIDING),
    "gqa-smooth": gqa(3, 0, [3, 1], 3, smooth_softmax=1),
    "gqa-sinks": gqa(1, 6, [5, 2], 5, *NO_ROTARY, None, floats(HEADS), smooth_softmax=1),
    "gqa-scores": gqa(3, 6, [5], 5, outputs=4, qk_output=1, local_window_size=2, softcap=2.0),
    "gqa-weights": gqa(1, 4, [5, 2], 5, outputs=4, qk_output=2),
    "gqa-spelt-defaults": gqa(1, 1, [2], 2, smooth_softmax=-1, k_quant_type="NONE", sliding_window_cache=0, scale=0.0),
    "mha": mha(floats(24), keys=5, scale=0.3),
    "mha-narrow-values": mha(floats(22)).with_input(2, floats(2, 3, 6)),
    "mha-cached-cross": node("MultiHeadAttention", floats(2, 1, 8), *floats(2, 2, 2, 5, 4), floats(24), num_heads=2),
    "mha-lengths": mha(None, i32([2, 0]), mask_filter_value=-4.0),
    "mha-lengths-and-offsets": mha(None, i32([2, 3, 0, 3, 6, 0, 3, 6])),
    "mha-padding": mha(None, i32([[0, 1, 1], [2, -1, 1]]), floats(1, 2, 3, 3)),
    "mha-mask-per-query": mha(None, i32(RANDOM.integers(0, 2, (2, 3, 3)) | np.eye(3, dtype=int))),
    "mha-causal": mha(None, i32([[1, 1, 0], [1, 0, 1]]), unidirectional=1),
    "mha-causal-cross": mha(steps=2, keys=4, unidirectional=1),
    "mha-past": mha(floats(24), i32([5, 4]), past=2, unidirectional=1),
    "mha-empty-past": mha(past=0, unidirectional=1),
    "mha-scores": mha(None, i32([2, 3]), floats(2, 1, 3, 3), outputs=4, unidirectional=1),
    "attention": attention(scale=0.4),
    "attention-no-bias": attention().with_input(2, None),
    "attention-lengths": attention(i32([2, 3]), None, floats(2, 2, 3, 3)),
    "attention-left-padding": attention(i32([3, 2, 1, 0])),
    "attention-padding": attention(i32([[1, 0, 1], [0, 0, 0]]), mask_filter_value=-3.0),
    "attention-one-column": attention(i32([[0], [1]])),
    "attention-widths": attention(width=22, qkv_hidden_sizes=[8, 8, 6]),
    "attention-past": attention(i32([[0, 1, 1, 1, 1]] * 2), floats(2, 2, 2, 2, 4), unidirectional=1, outputs=2),
    "attention-empty-past": attention(None, floats(2, 2, 2, 0, 4), unidirectional=1, outputs=2),
    "rotary": node("RotaryEmbedding", floats(2, 3, 16), POSITIONS, *tables(4)),
    "rotary-offset": node("RotaryEmbedding", floats(2, 3, 16), np.array([4]), *tables(4), interleaved=1),
    "rotary-by-head": node("RotaryEmbedding", floats(2, 4, 3, 8), POSITIONS, *tables(4), interleaved=1),
    "rotary-partial": node(
        "RotaryEmbedding", floats(2, 3, 16), POSITIONS, *tables(2), num_heads=2, rotary_embedding_dim=4
    ),
    "standard-rotary": node("RotaryEmbedding", floats(2, 4, 3, 8), *tables(4), POSITIONS, domain=""),
    "standard-attention": node(
        "Attention", floats(2, 4, 3, 8), *floats(2, 2, 2, 3, 8), HIDING, domain="", is_causal=1, outputs=1
    ),
    "standard-rms": node("RMSNormalization", floats(2, 3, 8), floats(8), domain=""),
    "skip-norm": node("SkipLayerNormalization", *floats(2, 2, 3, 8), *floats(3, 8), outputs=4, epsilon=0.1),
    "skip-norm-tiny": node("SkipLayerNormalization", floats(2, 3, 8) / 1e6, floats(3, 8) / 1e6, floats(8)),
    "skip-rms": node("SkipSimplifiedLayerNormalization", *floats(2, 2, 3, 8), *floats(2, 8), outputs=4),
    "skip-rms-rows": node("SkipSimplifiedLayerNormalization", *floats(2, 5, 8), floats(8), epsilon=0.1),
    "rms": node("SimplifiedLayerNormalization", floats(2, 3, 8), floats(8), domain="", outputs=2),
    "rms-two-axes": node("SimplifiedLayerNormalization", floats(2, 3, 8), floats(3, 8), domain="", axis=1, outputs=2),
    "embedding": embedding(i32([[1, 1, 0], [1, 2, 1]]), mask_index_type=1),
    "embedding-positions": embedding(None, i32([[4, 0, 2]]), segments=False, epsilon=0.1),
    "matmul": node("FusedMatMul", floats(2, 4, 3), floats(5, 4), transA=1, transB=1, alpha=0.5),
    "matmul-vector": node("FusedMatMul", floats(3), floats(2, 3, 4), transA=1),
    "matmul-batch": node("FusedMatMul", floats(3, 2, 4, 5), floats(3, 2, 4, 6), transBatchA=1, transBatchB=1, transA=1),
    "matmul-old-name": node("TransposeMatMul", floats(3, 4), floats(5, 4), transB=1, alpha=2.0),
    **{f"gemm-{name}": gemm(name) for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")},
    **{f"gemm-{name}": gemm(name, activation_alpha=0.3) for name in ("Celu", "Elu", "LeakyRelu", "ThresholdedRelu")},
    "gemm-HardSigmoid": gemm("HardSigmoid", activation_alpha=0.3, activation_beta=0.4),
    "gemm-Selu": gemm("Selu", activation_alpha=0.3, activation_gamma=1.4),
    **{f"conv-{name}": conv(activation=name) for name in ("Relu", "Tanh", "Sigmoid", "HardSwish")},
    **{f"conv-{name}": conv(activation=name, activation_params=[0.2, 0.6]) for name in ("Clip", "HardSigmoid")},
    "conv-sum": conv(floats(2, 4, 3, 5)),
    "conv-sum-LeakyRelu": conv(floats(2, 4, 3, 5), activation="LeakyRelu", activation_params=[0.2]),
    "gelu": node("Gelu", floats(3, 8) * 3),
    "bias-gelu": node("BiasGelu", floats(3, 8), floats(8)),
    "fast-gelu": node("FastGelu", floats(3, 8) * 3),
    "fast-gelu-bias": node("FastGelu", floats(3, 8), floats(8)),
    "quick-gelu": node("QuickGelu", floats(3, 8)),
    "quick-gelu-silu": node("QuickGelu", floats(3, 8), alpha=1.0),
}
SAMPLE = [
    "gqa-step",
    "gqa-packed",
    "gqa-window-prompt",
    "gqa-position-ids-prompt",
    "gqa-bias",
    "gqa-sinks",
    "mha-past",
    "standard-attention",
    "attention-past",
    "rotary-partial",
    "skip-norm",
    "skip-rms",
    "rms",
    "embedding",
    "matmul-batch",
    "conv-sum-LeakyRelu",
    "fast-gelu-bias",
]


def assert_close(found, wanted, tolerance=1e-4):
    for ours, theirs in zip(found, wanted, strict=True):
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize("name", CASES)
def test_an_op_agrees(name, is_open):
    case = CASES[name]
    assert_close(load(case.model(is_open=is_open)).run(case.inputs), case.expected())


@pytest.mark.parametrize("suffix", ["onnx", "json", "pdmodel"])
@pytest.mark.parametrize("name", SAMPLE)
def test_a_translation_agrees(name, suffix, tmp_path):
    case, source, target = CASES[name], tmp_path / "source.onnx", tmp_path / f"target.{suffix}"
    onnx.save(case.model(is_open=name == "gqa-packed"), source)
    pirogue.translate(source, target)
    if suffix == "onnx":
        assert not any(each.domain for each in onnx.load(target).graph.node)
        assert_close(onnxruntime.InferenceSession(target).run(None, case.inputs), case.expected())
    assert_close(pirogue.load(target).run(case.inputs), case.expected())


@pytest.mark.parametrize("name", SAMPLE)
def test_f16_agrees(name):
    case = CASES[name]
    assert_close(load(case.model(), precision="f16").run(case.inputs), case.expected(), 2e-2)
    is_f32 = [array is not None and array.dtype == np.float32 for array in case.arrays]
    half = replace(
        case, arrays=tuple(x.astype(np.float16) if y else x for x, y in zip(case.arrays, is_f32, strict=True))
    )
    found = load(half.model()).run(half.inputs)
    assert found[0].dtype == np.float16
    assert_close([x.astype(np.float32) if x.dtype == np.float16 else x for x in found], case.expected(), 2e-2)


def test_a_decoder_feeds_its_present_back_through_both_kinds_of_update():
    angles = tables(8)
    prompt = gqa(3, 0, [3, 3], 3, *angles, do_rotary=1)
    model = load(prompt.model(is_open=True))
    found = model.run(prompt.inputs)
    # The second row takes back two tokens, and catches up with the first while that one repeats a position.
    for lengths in [4, 4], [5, 5], [6, 4], [6, 5], [6, 6], [7, 7], [8, 8]:
        step = gqa(1, 0, lengths, max(lengths), *angles, do_rotary=1).with_input(3, found[1]).with_input(4, found[2])
        wanted = step.expected()
        found = model.run(step.inputs)
        assert_close(found, wanted)


def test_a_loop_carries_a_cache():
    model = parse_model("""<ir_version: 10, opset_import: ["": 17, "com.microsoft": 1]>
    g (int64 n, float[B, 1, 32] x, float[B, 1, P, 8] k, float[B, 1, P, 8] v, int32[B] last, int32 total)
        => (float[B, 1, 32] y, float[B, 1, T, 8] keys, float[B, 1, T, 8] values, int32[B] end, int32 size) {
      y, keys, values, end, size = Loop(n, , x, k, v, last, total) <body = step (
          int64 i, bool go, float[B, 1, 32] x0, float[B, 1, ?, 8] k0, float[B, 1, ?, 8] v0, int32[B] l0, int32 t0)
          => (bool go1, float[B, 1, 32] x1, float[B, 1, ?, 8] k1, float[B, 1, ?, 8] v1, int32[B] l1, int32 t1) {
        one = Constant <value = int32 {1}> ()
        go1 = Identity(go)
        l1 = Add(l0, one)
        t1 = Add(t0, one)
        h, k1, v1 = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1> (x0, , , k0, v0, l1, t1)
        x1 = Concat <axis = 2> (h, h)
      }>
    }""")
    start = {"x": floats(2, 1, 32), "k": floats(2, 1, 2, 8), "v": floats(2, 1, 2, 8), "total": i32(2)}
    agree(model, *({**start, "n": np.array(n), "last": i32(last)} for n in (0, 5) for last in ([1, 1], [1, 0])))


@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize(
    "case", [gqa(1, 2, [], 3), gqa(0, 2, [2], 2), mha(steps=0, past=1)], ids=["rows", "gqa", "mha"]
)
def test_no_queries_give_an_empty_output(case, is_open):
    y, keys, _ = load(case.model(is_open=is_open)).run(case.inputs)
    assert y.shape == case.arrays[0].shape
    assert keys.shape[2] == case.arrays[1].shape[1] + case.arrays[6 if case.op[0] == "M" else 3].shape[2]


@pytest.mark.parametrize("softcap", [0.0, 2.0])
def test_standard_attention_reads_nothing_past_the_lengths(softcap):
    q, (k, v), lengths = floats(2, 4, 1, 8), floats(2, 2, 2, 5, 8), np.array([5, 2])
    case = node("Attention", q, k, v, None, None, None, lengths, domain="", softcap=softcap)
    model = load(case.model())
    wanted = model.run(case.inputs)
    k[1, :, 2:] = v[1, :, 2:] = np.nan
    assert np.isfinite(wanted[0]).all()
    assert_close(model.run(case.inputs), wanted, 0)


def test_a_nan_query_is_not_taken_for_a_masked_row():
    case = gqa(3, 0, [3, 1], 3, local_window_size=2)
    case.arrays[0][0, 1, 0] = np.nan
    y = load(case.model()).run(case.inputs)[0]
    assert np.isnan(y[0, 1, :WIDTH]).all()
    assert np.isnan(y).sum() == WIDTH
    assert not y[1, 2].any()


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (gqa(1, 1, [2], 2, sliding_window_cache=1), "sliding_window_cache = 1 is not supported"),
        (gqa(1, 1, [2], 2, k_quant_type="PER_TENSOR"), 'k_quant_type = "PER_TENSOR" is not supported'),
        (gqa(1, 1, [2], 2).with_input(16, i32([1])), "input 16 is not supported"),
        (gqa(1, 1, [2], 2, causal=0, local_window_size=2), "local_window_size must be -1"),
        (gqa(1, 1, [2], 2, outputs=4), "qk_output is missing"),
        (gqa(1, 1, [2], 2, do_rotary=1), "input 7 is missing"),
        (gqa(1, 1, [2], 2, ring=1), 'attribute "ring" is not supported'),
        (replace(CASES["gqa-step"], attributes={"num_heads": 4, "kv_num_heads": 3}), "multiple of kv_num_heads"),
        (gqa(1, 3, [6], 6), "total_sequence_length must be"),
        (gqa(1, 3, [5], 4), "seqlens_k is too large"),
        (gqa(2, 0, [3], 2), "seqlens_k is too large"),
        (gqa(2, 0, [0], 2), "seqlens_k is too small"),
        (gqa(3, 2, [2], 5), "seqlens_k is too small"),
        (gqa(2, 0, [3], 3, new=3), "a new key for each query"),
        (gqa(1, 3, [4], 4, *NO_ROTARY, floats(1, 1, 1, 3)), "attention_bias must have"),
        (gqa(1, 3, [4], 4, *tables(8, rows=3), do_rotary=1), "index 3"),
        (gqa(1, 3, [4], 4, *tables(16), do_rotary=1), "broadcast|differ in width"),
        (gqa(1, 3, [4, 4], 4).with_input(5, i32([3])), "reshape"),
        (node("MultiHeadAttention", floats(1, 2, 2, 3, 4), num_heads=2), "packed QKV"),
        (mha(past=1).with_input(8, i32([1])), "input 8 is not supported"),
        (mha(None, i32([1, 2, 3])), "a mask with one axis"),
        (mha(num_heads=3), "reshape"),
        (mha(num_heads=0), "num_heads = 0 is not supported"),
        (attention(do_rotary=1), "do_rotary = 1 is not supported"),
        (attention(past_present_share_buffer=1), "past_present_share_buffer = 1 is not supported"),
        (attention(np.ones((2, 1, 3, 3), np.int32)), "a mask of rank 4 is not supported"),
        (attention(qkv_hidden_sizes=[8, 8, 6]), "must add up"),
        (attention(qkv_hidden_sizes=[8, 6, 10]), "qkv_hidden_sizes = .* is not supported"),
        (node("RotaryEmbedding", floats(2, 3, 16), POSITIONS, *tables(4), scale=2.0), "scale = 2"),
        (node("RotaryEmbedding", floats(2, 3, 16), -POSITIONS, *tables(4)), "index -. is out of range"),
        (
            node("RotaryEmbedding", floats(2, 3, 16), POSITIONS, *tables(4), num_heads=2, rotary_embedding_dim=4),
            "broadcast|width",
        ),
        (embedding().with_input(0, i32([[7, 0, 0], [0, 0, 0]])), "index 7"),
        (conv(activation="Elu"), 'activation = "Elu" is not supported'),
        (conv(activation="Clip", activation_params=[0.0]), "activation_params"),
        (gemm("ScaledTanh"), 'activation = "ScaledTanh" is not supported'),
        (node("FusedMatMul", floats(3, 3), floats(3, 3), transBatchA=1), "transBatchA needs three axes"),
        (node("MoE", floats(2)), "unsupported ops"),
        (node("FastGelu", floats(2), domain=""), "unsupported ops"),
    ],
    ids=lambda each: getattr(each, "op", ""),
)
@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
def test_an_error_names_the_op_and_the_cause(case, message, is_open):
    with pytest.raises(pirogue.Error, match=message) as caught:
        load(case.model(is_open=is_open)).run(case.inputs)
    assert case.op in str(caught.value)
