"""Reading and writing quantised files, against ONNX Runtime, ONNX's reference and NumPy."""

import json
import struct
from collections import Counter
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper
from onnx.parser import parse_model
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from test_onnx_reading import load
from test_paddle_ops import program_of

import pirogue

RANDOM = np.random.default_rng(0)
MICROSOFT = "com.microsoft"
u8, i8, f16, f32, i32 = np.uint8, np.int8, np.float16, np.float32, np.int32
u4, i4 = ml_dtypes.uint4, ml_dtypes.int4


def floats(*shape):
    return RANDOM.standard_normal(shape, f32)


def scales(*shape, size=0.05):
    return np.asarray(RANDOM.uniform(size / 2, size, shape), f32)


def levels(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.asarray(RANDOM.integers(limits.min, limits.max + 1, shape)).astype(dtype)


def weights(*shape):
    """Of 7 bits, since ONNX Runtime's sums of u8 times i8 saturate without VNNI."""
    return levels(i8, *shape) // i8(2)


def extremes(dtype, *shape):
    return RANDOM.choice([np.iinfo(dtype).min, np.iinfo(dtype).max], shape).astype(dtype)


def run_in_onnxruntime(model, inputs, *, optimised_path=None):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    level = onnxruntime.GraphOptimizationLevel
    settings.graph_optimization_level = level.ORT_ENABLE_EXTENDED if optimised_path else level.ORT_DISABLE_ALL
    settings.optimized_model_filepath = str(optimised_path or "")
    return onnxruntime.InferenceSession(model.SerializeToString(), settings).run(None, inputs)


def op_counts(model):
    return Counter(node.op_type for node in model.graph.node)


@dataclass(frozen=True)
class Case:
    """One node. The arrays at `fed` are inputs, and the others are initializers."""

    op: str
    arrays: tuple
    attributes: dict
    domain: str = ""
    fed: tuple = (0,)
    outputs: int = 1
    by_reference: bool = False
    # For integers, how many levels a near-tie may be off by.
    tolerance: float = 0

    @property
    def inputs(self):
        return {f"x{i}": self.arrays[i] for i in self.fed}

    def model(self, *, is_open=False):
        names = ["" if array is None else f"x{i}" for i, array in enumerate(self.arrays)]
        results = [f"y{i}" for i in range(self.outputs)]
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim if is_open else x.shape
            )
            for name, x in self.inputs.items()
        ]
        stored = [
            numpy_helper.from_array(x, name)
            for name, x in zip(names, self.arrays, strict=True)
            if name and name not in self.inputs
        ]
        node = helper.make_node(self.op, names, results, domain=self.domain, **self.attributes)
        graph = helper.make_graph([node], "g", inputs, map(helper.make_empty_tensor_value_info, results), stored)
        imports = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, ir_version=10, opset_imports=imports)

    def fully_fed(self):
        fed = [i for i, x in enumerate(self.arrays) if x is not None and x.dtype not in (i4, u4)]
        return replace(self, fed=tuple(fed))

    def check(self, found):
        model = self.model()
        wanted = (
            ReferenceEvaluator(model).run(None, self.inputs)
            if self.by_reference
            else run_in_onnxruntime(model, self.inputs)
        )
        for ours, theirs in zip(found, wanted, strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            if theirs.dtype.kind == "f":
                bound = (self.tolerance or 1e-5) * np.abs(theirs).max(initial=0)
                assert_allclose(ours, theirs, rtol=0, atol=bound)
            else:
                assert_allclose(ours.astype(int), theirs.astype(int), rtol=0, atol=self.tolerance)
                assert np.count_nonzero(ours != theirs) <= theirs.size // 50


def case(op, *arrays, domain="", fed=(0,), outputs=1, by_reference=False, tolerance=0, **attributes):
    arrays = tuple(None if x is None else np.asarray(x) for x in arrays)
    return Case(op, arrays, attributes, domain, fed, outputs, by_reference, tolerance)


def reference(op, *arrays, **options):
    return case(op, *arrays, by_reference=True, **options)


def microsoft(op, *arrays, **options):
    return case(op, *arrays, domain=MICROSOFT, **options)


def quantised(dtype, *shape):
    return levels(dtype, *shape), *output(dtype)


def output(dtype, size=0.05):
    return scales(size=size), dtype(RANDOM.integers(-20, 20) + (128 if dtype == u8 else 0))


def n_bits(k, *, bits=4, size=16, zeros=None, groups=False, bias=False, dtype=f32, n=6, **options):
    blocks = -(-k // size)
    points = {
        None: None,
        "packed": levels(u8, n, -(-blocks * bits // 8)),
        "float": RANDOM.uniform(0, 2**bits, (n, blocks)).astype(dtype),
    }[zeros]
    return microsoft(
        "MatMulNBits",
        floats(2, 3, k).astype(dtype),
        levels(u8, n, blocks, size * bits // 8),
        scales(n, blocks).astype(dtype),
        points,
        RANDOM.permutation(np.arange(k) // size).astype(i32) if groups else None,
        floats(n).astype(dtype) if bias else None,
        K=k,
        N=n,
        bits=bits,
        block_size=size,
        **options,
    )


def look_up(table, scale, zero=None, **attributes):
    indices = np.array([[2, 0, -1], [1, 1, 3]])
    return microsoft("GatherBlockQuantized", table, indices, scale, zero, fed=(1,), block_size=16, **attributes)


def attention(*rest, per_column=False, **options):
    shape = (24,) if per_column else ()
    projection = levels(u8, 2, 3, 8), weights(8, 24), floats(24), scales(size=0.02), scales(*shape, size=0.02)
    return microsoft("QAttention", *projection, *rest, num_heads=2, **options)


def lstm(directions, *, per_column=False, lengths=None, **attributes):
    shape = (directions, 16) if per_column else (directions,)
    matrices = weights(directions, 5, 16), weights(directions, 4, 16), floats(directions, 32), lengths
    states = floats(directions, 2, 4), floats(directions, 2, 4), floats(directions, 12) if per_column else None
    parameters = [scales(*shape, size=0.02), np.zeros(shape, i8), scales(*shape, size=0.02), np.zeros(shape, i8)]
    arrays = floats(4, 2, 5), *matrices, *states, *parameters
    return microsoft("DynamicQuantizeLSTM", *arrays, outputs=3, hidden_size=4, tolerance=1e-4, **attributes)


TIES = np.array([-np.inf, -1e9, -128.5, -2.5, -1.5, -0.5, -0.0, 0.5, 1.5, 2.5, 126.5, 127.5, 255.5, 1e9, np.inf], f32)
FILTER = weights(4, 2, 3, 3), scales(4), np.zeros(4, i8)
CASES = {
    "quantize-ties-u8": case("QuantizeLinear", TIES, f32(1), u8(3)),
    "quantize-ties-i8": case("QuantizeLinear", TIES, f32(1), i8(-3)),
    "quantize-no-zero": reference("QuantizeLinear", floats(9), scales(), output_dtype=TensorProto.INT8),
    "quantize-axis": reference("QuantizeLinear", floats(2, 3, 4), scales(4), levels(i8, 4), axis=-1),
    "quantize-16-bits": reference("QuantizeLinear", floats(9) * 900, scales(), np.uint16(40001)),
    "quantize-f16": reference("QuantizeLinear", f16(floats(9) * 9), f16(0.25), np.int16(-20001)),
    "quantize-blocks": reference("QuantizeLinear", floats(3, 8), scales(3, 2), levels(u8, 3, 2), block_size=4),
    "quantize-ragged": reference("QuantizeLinear", floats(7, 2), scales(3, 2), levels(i8, 3, 2), block_size=3, axis=0),
    "quantize-empty": reference("QuantizeLinear", floats(0, 3), scales(3), levels(u8, 3)),
    "quantize-microsoft": microsoft("QuantizeLinear", floats(2, 3), scales(3), levels(np.int16, 3), axis=1),
    "dequantize-axis": reference("DequantizeLinear", levels(u8, 3, 4), scales(3), levels(u8, 3), axis=0),
    "dequantize-i8": reference("DequantizeLinear", levels(i8, 3, 4), scales(4), np.zeros(4, i8)),
    "dequantize-i32": reference("DequantizeLinear", levels(i32, 5), scales()),
    "dequantize-f16": reference("DequantizeLinear", levels(i8, 5), f16(0.3), i8(-7), tolerance=1e-3),
    "dequantize-ragged": reference("DequantizeLinear", levels(i8, 2, 7), scales(2, 2), levels(i8, 2, 2), block_size=4),
    "dequantize-microsoft": microsoft("DequantizeLinear", levels(np.int16, 5), scales(), np.int16(9)),
    "dequantize-int4": reference("DequantizeLinear", levels(i4, 3, 5), scales(), levels(i4), fed=(1,)),
    "dequantize-uint4-blocks": reference(
        "DequantizeLinear", levels(u4, 8, 6), scales(2, 6), levels(u4, 2, 6), block_size=4, axis=0, fed=(1,)
    ),
    "dynamic": reference("DynamicQuantizeLinear", floats(4, 50), outputs=3),
    "dynamic-positive": reference("DynamicQuantizeLinear", abs(floats(50)), outputs=3),
    "dynamic-zeros": case("DynamicQuantizeLinear", np.zeros(5, f32), outputs=3),
    **{
        f"matmul-extremes-{a.__name__}-{b.__name__}": reference(
            "MatMulInteger", extremes(a, 3, 700), extremes(b, 700, 5), extremes(a), extremes(b, 5)
        )
        for a in (u8, i8)
        for b in (u8, i8)
    },
    "matmul-largest": reference("MatMulInteger", np.full((2, 9001), 255, u8), np.full((9001, 2), 255, u8)),
    "matmul-batch": case("MatMulInteger", levels(u8, 2, 3, 9), weights(2, 9, 4), u8(9)),
    "matmul-row-zeros": reference("MatMulInteger", levels(u8, 3, 9), levels(u8, 9, 4), levels(u8, 3, 1)),
    "conv-extremes": reference(
        "ConvInteger", extremes(u8, 1, 40, 5, 5), extremes(u8, 3, 40, 3, 3), u8(255), u8(0), pads=[1, 0, 2, 1]
    ),
    "conv-channel-zeros": reference(
        "ConvInteger", levels(u8, 1, 2, 4, 4), levels(u8, 3, 2, 2, 2), u8(7), levels(u8, 3)
    ),
    "conv-same-lower": case("ConvInteger", levels(u8, 1, 2, 5), levels(u8, 3, 2, 2), u8(7), auto_pad="SAME_LOWER"),
    "conv-groups": case("ConvInteger", levels(u8, 2, 4, 7, 6), levels(u8, 4, 1, 3, 2), group=4, dilations=[2, 1]),
    "linear-matmul": case(
        "QLinearMatMul", *quantised(u8, 2, 5, 9), weights(9, 7), scales(7), np.zeros(7, i8), *output(u8, 0.5)
    ),
    "linear-matmul-i8": reference("QLinearMatMul", *quantised(i8, 5, 9), *quantised(i8, 9, 7), *output(i8, 0.5)),
    "linear-conv": case(
        "QLinearConv",
        *quantised(u8, 2, 4, 6, 5),
        *FILTER,
        *output(u8, 0.5),
        i32([900, -50, 0, 7]),
        group=2,
        pads=[1] * 4,
    ),
    "linear-conv-last": microsoft(
        "QLinearConv", *quantised(u8, 2, 6, 5, 2), *FILTER, *output(u8, 0.5), channels_last=1
    ),
    "max-pool": case("MaxPool", levels(i8, 1, 2, 7, 7), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    "max-pool-ceil": case("MaxPool", levels(u8, 1, 2, 7, 6), kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
    "gemm": microsoft(
        "QGemm",
        *quantised(u8, 9, 5),
        weights(7, 9),
        scales(7),
        np.zeros(7, i8),
        i32(levels(i8, 7)),
        *output(u8, 0.5),
        transA=1,
        transB=1,
        alpha=0.7,
    ),
    "gemm-to-float": microsoft("QGemm", *quantised(u8, 5, 9), *quantised(u8, 9, 7), i32(levels(i8, 5, 1))),
    "add": microsoft("QLinearAdd", *quantised(u8, 9, 40), *quantised(u8, 40), *output(u8), tolerance=1),
    "mul": microsoft("QLinearMul", *quantised(i8, 9, 40), *quantised(i8, 9, 1), *output(i8), tolerance=1),
    "add-no-output-zero": microsoft(
        "QLinearAdd", levels(u8, 99), scales(), u8(9), levels(u8, 99), scales(), u8(99), scales()
    ),
    "sigmoid": microsoft("QLinearSigmoid", *quantised(u8, 200), f32(1 / 256), u8(0), tolerance=1),
    "leaky-relu": microsoft("QLinearLeakyRelu", *quantised(i8, 200), *output(i8), alpha=0.2),
    "where": microsoft("QLinearWhere", floats(9, 9) > 0, *quantised(u8, 9, 9), *quantised(u8, 9), *output(u8)),
    "concat": microsoft("QLinearConcat", *output(i8), *quantised(i8, 3, 4), *quantised(i8, 3, 9), axis=-1, fed=(2,)),
    "softmax": microsoft("QLinearSoftmax", *quantised(u8, 9, 5, 6), f32(1 / 256), u8(0), axis=1, opset=13, tolerance=1),
    "softmax-flat": microsoft(
        "QLinearSoftmax", *quantised(i8, 30, 2, 3), f32(0.0071), i8(-99), axis=1, opset=11, tolerance=1
    ),
    "average-pool": microsoft(
        "QLinearAveragePool", *quantised(u8, 2, 3, 7, 7), *output(u8), kernel_shape=[3, 3], pads=[1] * 4, tolerance=1
    ),
    "average-pool-last": microsoft(
        "QLinearAveragePool",
        *quantised(i8, 2, 8, 8, 3),
        *output(i8),
        kernel_shape=[3, 3],
        strides=[2, 2],
        pads=[1] * 4,
        channels_last=1,
        count_include_pad=1,
        tolerance=1,
    ),
    "global-pool": microsoft("QLinearGlobalAveragePool", *quantised(u8, 2, 30, 3, 3), *output(u8), channels_last=0),
    "global-pool-last": microsoft(
        "QLinearGlobalAveragePool", *quantised(i8, 2, 3, 3, 30), *output(i8), channels_last=1
    ),
    "dynamic-matmul": microsoft(
        "DynamicQuantizeMatMul", floats(2, 3, 9), weights(9, 4), scales(4), weights(4), floats(4)
    ),
    "matmul-to-float": microsoft(
        "MatMulIntegerToFloat",
        levels(u8, 2, 3, 9),
        levels(u8, 9, 4),
        scales(1),
        scales(4),
        u8([3]),
        levels(u8, 4),
        floats(4),
    ),
    "attention": attention(i32([3, 2]), u8(120), i8(3)),
    "attention-past": attention(
        None, u8(120), weights(24), floats(2, 2, 2, 5, 4), per_column=True, unidirectional=1, outputs=2
    ),
    "lstm": lstm(1),
    "lstm-both-ways": lstm(2, per_column=True, direction="bidirectional"),
    "lstm-lengths": lstm(1, lengths=i32([4, 2])),
    "4-bits": n_bits(64, size=32),
    "4-bits-ragged": n_bits(40, zeros="packed", bias=True),
    "4-bits-int8": n_bits(80, size=32, zeros="packed", accuracy_level=4, tolerance=1e-4),
    "4-bits-f16": n_bits(32, dtype=f16, bias=True, tolerance=2e-3),
    "4-bits-float-zeros": n_bits(40, zeros="float"),
    # With g_idx, ONNX Runtime ignores packed zero points.
    "4-bits-groups": n_bits(48, zeros="float", groups=True),
    "8-bits": n_bits(40, bits=8, zeros="packed"),
    "8-bits-int8": n_bits(64, bits=8, size=32, accuracy_level=4, tolerance=1e-4),
    "2-bits": n_bits(80, bits=2, zeros="packed"),
    "look-up-int4": look_up(levels(i4, 5, 40), scales(5, 3), levels(i4, 5, 3)),
    "look-up-uint4": look_up(levels(u4, 5, 32), f16(scales(5, 2)), tolerance=1e-3),
    "look-up-columns": look_up(levels(i4, 20, 5), scales(2, 5), gather_axis=1, quantize_axis=0),
    "look-up-in-blocks": look_up(levels(u4, 20, 4), scales(2, 4), levels(u4, 2, 4), quantize_axis=0),
    "look-up-packed": look_up(levels(u8, 5, 24), scales(5, 3), levels(u8, 5, 2)),
    "look-up-packed-no-zeros": look_up(levels(u8, 5, 16), scales(5, 2)),
    "look-up-bytes": look_up(levels(u8, 5, 32), scales(5, 2), levels(u8, 5, 2), bits=8),
}


@pytest.mark.parametrize("name", CASES)
def test_an_op_agrees(name):
    each = CASES[name]
    each.check(load(each.model()).run(each.inputs))


@pytest.mark.parametrize("name", CASES)
def test_an_op_agrees_with_open_sizes(name):
    each = CASES[name]
    each.check(load(each.model(is_open=True)).run(each.inputs))


@pytest.mark.parametrize("name", list(CASES)[::4])
def test_an_op_agrees_without_constants(name):
    each = CASES[name].fully_fed()
    each.check(load(each.model()).run(each.inputs))


def translated(model, tmp_path, suffix="onnx", **options):
    onnx.save(model, tmp_path / "source.onnx")
    pirogue.translate(tmp_path / "source.onnx", tmp_path / f"target.{suffix}", **options)
    return tmp_path / f"target.{suffix}"


@pytest.mark.parametrize("opset", [13, 21])
@pytest.mark.parametrize("name", CASES)
def test_onnx_runtime_runs_a_translation(name, opset, tmp_path):
    each = CASES[name]
    # Without VNNI, ONNX Runtime's own sums of these saturate.
    if name == "matmul-extremes-uint8-int8":
        each = replace(each, by_reference=False)
    written = onnx.load(translated(each.model(), tmp_path, opset=opset))
    onnx.checker.check_model(written, full_check=True)
    each.check(run_in_onnxruntime(written, each.inputs))


@pytest.mark.parametrize(("suffix", "first"), [("pir", 0), ("json", 1), ("pdmodel", 2)])
def test_other_formats_give_the_same_answers(suffix, first, tmp_path):
    for each in list(CASES.values())[first::3]:
        if suffix != "pir" and any(x is not None and x.dtype == np.uint16 for x in each.arrays):
            continue  # Paddle has no such dtype.
        each.check(pirogue.load(translated(each.model(), tmp_path, suffix)).run(each.inputs))


def graph(text, **stored):
    model = parse_model(f'<ir_version: 10, opset_import: ["": 21, "{MICROSOFT}": 1]> g {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in stored.items())
    return model


@pytest.mark.parametrize(("dtype", "code"), [(i4, TensorProto.INT4), (u4, TensorProto.UINT4)])
def test_4_bit_values_saturate_move_and_wrap(dtype, code, tmp_path):
    model = graph(
        f"""(float[3, 5] x, int32[9] n) => (float[5, 3] y, int8[3, 5] stated, float[9] wrapped, int32[9] like) {{
          q = QuantizeLinear(x, s, z)
          t = Transpose(q)
          y = DequantizeLinear(t, s, z)
          p = QuantizeLinear <output_dtype = {code}> (x, s)
          stated = Cast <to = 3> (p)
          c = Cast <to = {code}> (n)
          wrapped = Cast <to = 1> (c)
          d = CastLike(n, z)
          like = Cast <to = 6> (d)
        }}""",
        s=f32(0.125),
        z=np.array(3).astype(dtype),
    )
    inputs = {"x": floats(3, 5), "n": i32([-200, -9, -8, -1, 0, 7, 8, 16, 200])}
    wanted = ReferenceEvaluator(model).run(None, inputs)
    written = onnx.load(translated(model, tmp_path))
    for found in load(model).run(inputs), run_in_onnxruntime(written, inputs):
        for ours, theirs in zip(found, wanted, strict=True):
            assert_array_equal(ours, theirs, strict=True)


def test_4_bit_constants_may_be_listed():
    model = graph("(float s) => (float[3] y) { q = Constant <value_int = 0> ()  y = DequantizeLinear(q, s) }")
    listed = helper.make_tensor("q", TensorProto.INT4, [3], [-8, 7, -1])
    model.graph.node[0].attribute[0].CopyFrom(helper.make_attribute("value", listed))
    assert_array_equal(load(model).run({"s": np.array(2, f32)})[0], [-16, 14, -2])


def test_quantised_ops_run_in_a_loop():
    model = graph(
        """(int64 n, float[2, 16] x) => (float[2, 16] y) {
          y = Loop(n, , x) <body = step (int64 i, bool go, float[2, 16] h) => (bool again, float[2, 16] next) {
            again = Identity(go)
            a = com.microsoft.MatMulNBits <K = 16, N = 16, bits = 4, block_size = 16> (h, packed, scales)
            b = com.microsoft.DynamicQuantizeMatMul(a, w, s)
            q = QuantizeLinear(b, s, z)
            next = DequantizeLinear(q, s, z)
          }>
        }""",
        packed=levels(u8, 16, 1, 8),
        scales=scales(16),
        w=weights(16, 16),
        s=f32(0.01),
        z=i8(3),
    )
    inputs = {"n": np.array(3), "x": floats(2, 16)}
    assert_allclose(load(model).run(inputs)[0], run_in_onnxruntime(model, inputs)[0], atol=1e-6)


NIBBLES = levels(i4, 4)
REFUSED = [
    (graph("(int4[4] x) => (float[4] y) { y = Cast <to = 1> (x) }"), "int4 is not supported"),
    (graph("(float[4] x) => (uint4[4] y) { y = Cast <to = 21> (x) }"), 'output "y": the element type uint4'),
    (graph("(float[4] x) => (int8[8] y) { y = Concat <axis = 0> (w, w) }", w=NIBBLES), "Concat.*int4 is not supported"),
    (n_bits(32, bits=3).model(), "bits = 3 is not supported"),
    (n_bits(48, size=24).model(), "block_size = 24 is not supported"),
    (n_bits(32, weight_prepacked=1).model(), "weight_prepacked = 1 is not supported"),
    (replace(n_bits(32), attributes={"K": 64, "N": 6, "block_size": 16}).model(), "MatMulNBits"),
    (look_up(levels(u8, 5, 16), scales(5, 2), gather_axis=1).model(), "must be gathered on its first axis"),
    (attention(do_rotary=1).model(), "do_rotary = 1 is not supported"),
    (case("MatMulInteger", floats(2, 2), floats(2, 2)).model(), "must be u8 or i8"),
    (microsoft("QLinearReduceMean", *quantised(u8, 4), *output(u8)).model(), "com.microsoft.QLinearReduceMean"),
]


@pytest.mark.parametrize(("model", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_the_rest_is_refused_by_name(model, message):
    with pytest.raises(pirogue.Error, match=message):
        load(model)


def cnn():
    model = graph(
        """(float[N, 3, 8, 8] x) => (float[N, 10] y) {
          a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
          b = Relu(a)
          c = Conv <pads = [1, 1, 1, 1], group = 16> (b, w2)
          d = LeakyRelu <alpha = 0.1> (c)
          e = Add(b, d)
          f = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (e)
          g = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (e)
          s = Sigmoid(g)
          t = Mul(s, g)
          h = Concat <axis = 1> (f, t)
          i = Conv(h, w3)
          j = GlobalAveragePool(i)
          k = Flatten(j)
          y = Gemm <transB = 1> (k, w4, b4)
        }""",
        w1=floats(16, 3, 3, 3) / 5,
        b1=floats(16),
        w2=floats(16, 1, 3, 3) / 3,
        w3=floats(512, 32, 1, 1) / 6,
        w4=floats(10, 512) / 20,
        b4=floats(10),
    )
    return model, {"x": floats(2, 3, 8, 8)}


def encoder():
    model = graph(
        """(int64[N, T] ids) => (float[N, T, 64] y) {
          x = Gather(table, ids)
          q = MatMul(x, wq)
          k = MatMul(x, wk)
          kt = Transpose <perm = [0, 2, 1]> (k)
          scores = MatMul(q, kt)
          p = Softmax <axis = -1> (scores)
          mixed = MatMul(p, x)
          sum = Add(x, mixed)
          n = LayerNormalization(sum, gain)
          up = MatMul(n, w1)
          biased = Add(up, b1)
          r = Relu(biased)
          y = MatMul(r, w2)
        }""",
        table=floats(50, 64),
        wq=floats(64, 64) / 24,
        wk=floats(64, 64) / 24,
        gain=1 + floats(64) / 9,
        w1=floats(64, 128) / 8,
        b1=floats(128),
        w2=floats(128, 64) / 11,
    )
    return model, {"ids": RANDOM.integers(0, 50, (2, 6))}


def recurrent():
    model = graph(
        """(float[T, N, 48] x) => (float[T, 2, N, 8] y) {
          h = LSTM <hidden_size = 48, direction = "bidirectional"> (x, w, r, b)
          y = MatMul(h, out)
        }""",
        w=floats(2, 192, 48) / 7,
        r=floats(2, 192, 48) / 7,
        b=floats(2, 384) / 4,
        out=floats(48, 8) / 3,
    )
    return model, {"x": floats(5, 2, 48)}


NETWORKS = {"cnn": cnn(), "encoder": encoder(), "lstm": recurrent()}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = [inputs]

    def get_next(self):
        return self.left.pop() if self.left else None


def quantise(network, method, folder, activations=None):
    model, inputs = NETWORKS[network]
    source, target = folder / "float.onnx", folder / "quantised.onnx"
    onnx.save(model, source)
    options = {"per_channel": True, "reduce_range": True}
    if method == "dynamic":
        quantization.quantize_dynamic(source, target, **options)
    else:
        form = quantization.QuantFormat.QDQ if method == "qdq" else quantization.QuantFormat.QOperator
        activations = activations or quantization.QuantType["QInt8" if method == "qdq" else "QUInt8"]
        quantization.quantize_static(source, target, Samples(inputs), form, activation_type=activations, **options)
    return onnx.load(target), inputs


def assert_near(found, wanted):
    """A tie that rounds the other way, as a mean of four levels may, changes a few results by a level."""
    assert np.linalg.norm(found[0] - wanted[0]) <= 1e-2 * np.linalg.norm(wanted[0])


def weight_bytes(model):
    return sum(each.ByteSize() for each in model.graph.initializer)


@pytest.mark.parametrize("method", ["qdq", "operator", "dynamic"])
@pytest.mark.parametrize("network", NETWORKS)
def test_a_file_from_onnx_runtimes_quantiser_runs_and_stays_quantised(network, method, tmp_path):
    model, inputs = quantise(network, method, tmp_path)
    wanted = run_in_onnxruntime(model, inputs)
    assert_near(load(model).run(inputs), wanted)
    written = onnx.load(translated(model, tmp_path))
    assert_near(run_in_onnxruntime(written, inputs), wanted)
    assert weight_bytes(written) < 1.15 * weight_bytes(model)
    for suffix in "pir", "pdmodel":
        assert_near(pirogue.load(translated(model, tmp_path, suffix)).run(inputs), wanted)
    assert (tmp_path / "target.pdiparams").stat().st_size < 1.15 * weight_bytes(model)


def test_onnx_runtime_fuses_the_translation_of_a_qdq_file(tmp_path):
    model, inputs = quantise("cnn", "qdq", tmp_path, quantization.QuantType.QUInt8)
    run_in_onnxruntime(onnx.load(translated(model, tmp_path)), inputs, optimised_path=tmp_path / "fused.onnx")
    assert op_counts(onnx.load(tmp_path / "fused.onnx"))["QLinearConv"] == 3


@pytest.mark.parametrize("form", ["QOperator", "QDQ"])
@pytest.mark.parametrize("is_symmetric", [False, True])
def test_a_file_with_4_bit_weights_runs_and_stays_packed(form, is_symmetric, tmp_path):
    quantizer = pytest.importorskip("onnxruntime.quantization.matmul_nbits_quantizer")
    source, inputs = NETWORKS["encoder"]
    job = quantizer.MatMulNBitsQuantizer(
        onnx.load_from_string(source.SerializeToString()),
        block_size=32,
        is_symmetric=is_symmetric,
        quant_format=quantization.QuantFormat[form],
        op_types_to_quantize=("MatMul", "Gather") if form == "QOperator" else ("MatMul",),
    )
    job.process()
    model = job.model.model
    wanted = run_in_onnxruntime(model, inputs)
    assert_allclose(load(model).run(inputs)[0], wanted[0], atol=1e-4)
    written = onnx.load(translated(model, tmp_path, opset=21))
    assert_allclose(run_in_onnxruntime(written, inputs)[0], wanted[0], atol=1e-4)
    assert op_counts(written)["MatMulNBits" if form == "QOperator" else "DequantizeLinear"] >= 4
    assert weight_bytes(written) < 1.15 * weight_bytes(model)


def paddle_program(tmp_path, body, **stored):
    """A .pdmodel of Paddle's ops from `%x` to `%y`, with the weights in f32."""
    lines = []
    for name, x in stored.items():
        kind = f"f32{list(x.shape)}"
        lines.append(f"%{name} = tensor.constant {{value = dense<{kind}, {x.astype(float).ravel().tolist()}>}}")
    text = f'pir 1\nprogram(%x: f32[2, 3, 6, 6]) -> ("y") {{\n{chr(10).join(lines)}\n{body}\ncf.return %y\n}}\n'
    (tmp_path / "source.pir").write_text(text)
    pirogue.translate(tmp_path / "source.pir", tmp_path / "model.pdmodel")
    return tmp_path / "model.pdmodel"


def saved_tensors(**stored):
    """A .pdiparams file."""
    data = b""
    for _, x in sorted(stored.items()):
        header = bytes([8, {"float32": 5, "int8": 21}[x.dtype.name], *(part for n in x.shape for part in (16, n))])
        data += bytes(16) + struct.pack("<I", len(header)) + header + x.tobytes()
    return data


IMAGE, KERNELS, LIMITS = floats(2, 3, 6, 6), weights(4, 3, 1, 1), scales(4, size=2)
CONVOLUTION = "{strides = [1, 1], paddings = [0, 0], dilations = [1, 1]}"


def convolved(image, lowest=-128):
    x = np.clip(np.rint(image * f32(127 / 2)), lowest, 127) * (2 / 127)
    return np.einsum("nchw,oc->nohw", x, KERNELS[:, :, 0, 0] * LIMITS[:, None] / 127)


def post_training_model(tmp_path):
    """A convolution, a batch norm's arithmetic and a ReLU between two pairs, and the answer for IMAGE."""
    gain, bias = f32([2, -0.5, 1, 0.25]).reshape(4, 1, 1), floats(4, 1, 1)
    stored = {"w": KERNELS, "limits": LIMITS, "limit": f32([2]), "gain": gain, "bias": bias, "zero": f32([0])}
    body = f"""
      %q = paddle.quantize_linear %x, %limit, %zero {{quant_axis = -1}}
      %d = paddle.dequantize_linear %q, %limit, %zero {{quant_axis = -1}}
      %f = paddle.dequantize_linear %w, %limits, %zero {{quant_axis = 0}}
      %c = paddle.conv2d %d, %f {CONVOLUTION}
      %m = paddle.elementwise_mul %c, %gain
      %a = paddle.elementwise_add %m, %bias
      %r = paddle.relu %a
      %p = paddle.quantize_linear %r, %limit, %zero {{quant_axis = -1}}
      %y = paddle.dequantize_linear %p, %limit, %zero {{quant_axis = -1}}"""
    wanted = np.clip(np.rint((convolved(IMAGE) * gain + bias) * (127 / 2)), 0, 127) * (2 / 127)
    return paddle_program(tmp_path, body, **stored), stored, wanted


def as_onnx_with_8_bit_weights(path):
    pirogue.translate(path, path.with_suffix(".onnx"))
    model = onnx.load(path.with_suffix(".onnx"))
    assert [each.data_type for each in model.graph.initializer if len(each.dims) == 4] == [TensorProto.INT8]
    return model


@pytest.mark.parametrize("is_stored_narrow", [False, True])
def test_paddles_post_training_quantisation_runs_and_translates(is_stored_narrow, tmp_path):
    path, stored, wanted = post_training_model(tmp_path)
    if is_stored_narrow:
        path.with_suffix(".pdiparams").write_bytes(saved_tensors(**stored | {"limits": LIMITS[None]}))
    assert_allclose(pirogue.load(path).run({"x": IMAGE})[0], wanted, atol=1e-6)
    written = as_onnx_with_8_bit_weights(path)
    found = run_in_onnxruntime(written, {"x": IMAGE}, optimised_path=tmp_path / "fused.onnx")[0]
    # ONNX Runtime rounds the bias to a step of the accumulators.
    assert_allclose(found, wanted, atol=2.01 / 127)
    assert np.mean(abs(found - wanted) > 1e-6) < 0.05
    fused = op_counts(onnx.load(tmp_path / "fused.onnx"))
    assert (fused["QLinearConv"], fused["Relu"]) == (1, 0)
    for suffix in "pir", "json", "pdmodel":
        pirogue.translate(path, tmp_path / f"again.{suffix}")
        assert_allclose(pirogue.load(tmp_path / f"again.{suffix}").run({"x": IMAGE})[0], wanted, atol=1e-6)


def test_other_weights_must_still_be_as_declared(tmp_path):
    path, stored, _ = post_training_model(tmp_path)
    for wrong in {"limits": LIMITS[:, None]}, {"w": KERNELS[:2]}:
        path.with_suffix(".pdiparams").write_bytes(saved_tensors(**stored | wrong))
        with pytest.raises(pirogue.Error, match="the program declares"):
            pirogue.load(path)


def test_paddle_3_may_declare_int8_weights_as_floats():
    inputs = {"w": f32(KERNELS), "limits": LIMITS, "zero": f32([0])}
    program = json.loads(program_of("dequantize_linear", inputs, quant_axis=0))
    ops = program["program"]["regions"][0]["blocks"][0]["ops"]
    ops[3]["I"] += [{"%": 0}] * 2
    ops[3]["O"] += [{"%": 0, "TT": {"#": "NULL"}}] * 3
    for place, name in enumerate(["w", "limits"]):
        ops[place] = {"#": "p", "A": [0, 1, 1, name], "O": ops[place]["O"][0]}
    model = pirogue.load_bytes(json.dumps(program).encode(), saved_tensors(w=KERNELS, limits=LIMITS[None]))
    assert_allclose(model.run({"zero": f32([0])})[0], KERNELS * LIMITS[:, None, None, None] / 127, rtol=1e-6)


FAKE_FORMS = {
    "frozen": f"""
      %q = paddle.fake_quantize_moving_average_abs_max %x, %limit {{is_test = true}}
      %c = paddle.conv2d %q, %w {CONVOLUTION}
      %y = paddle.fake_channel_wise_dequantize_max_abs %c, %limits, %limit
             {{slots = ["X", "Scales", "Scales"], quant_bits = [8, 8]}}""",
    "round trips": f"""
      %d = paddle.fake_quantize_dequantize_moving_average_abs_max %x, %limit {{is_test = true}}
      %f = paddle.fake_channel_wise_dequantize_max_abs %w, %limits
      %y = paddle.conv2d %d, %f {CONVOLUTION}""",
}


@pytest.mark.parametrize("form", FAKE_FORMS)
def test_paddles_fake_quantisation_gets_8_bit_weights(form, tmp_path):
    path = paddle_program(tmp_path, FAKE_FORMS[form], w=KERNELS, limits=LIMITS, limit=f32([2]))
    wanted = convolved(IMAGE, lowest=-127)
    assert_allclose(pirogue.load(path).run({"x": IMAGE})[0], wanted, atol=1e-5)
    assert_allclose(run_in_onnxruntime(as_onnx_with_8_bit_weights(path), {"x": IMAGE})[0], wanted, atol=1e-5)


def test_fractional_weights_stay_floats(tmp_path):
    path = paddle_program(tmp_path, FAKE_FORMS["round trips"], w=KERNELS / 4, limits=LIMITS, limit=f32([2]))
    assert_allclose(pirogue.load(path).run({"x": IMAGE})[0], convolved(IMAGE, lowest=-127) / 4, atol=1e-5)


def test_a_symmetric_pair_is_written_as_paddles_own(tmp_path):
    model = graph(
        "(float[9] x) => (float[9] y) { q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }",
        s=f32(0.01),
        z=i8(0),
    )
    path, inputs = translated(model, tmp_path, "pdmodel"), {"x": floats(9)}
    assert b"dequantize_linear" in path.read_bytes()
    assert b"cast" not in path.read_bytes()
    assert_allclose(pirogue.load(path).run(inputs)[0], run_in_onnxruntime(model, inputs)[0], atol=1e-6)


def test_onnx_runtime_is_not_led_to_quantise_float_activations(tmp_path):
    model = graph(
        "(float[2, 64] x) => (float[2, 8] y) { w = DequantizeLinear(q, s)  y = MatMul(x, w) }",
        q=weights(64, 8),
        s=scales(8),
    )
    written, inputs = onnx.load(translated(model, tmp_path)), {"x": floats(2, 64)}
    found = run_in_onnxruntime(written, inputs, optimised_path=tmp_path / "fused.onnx")
    assert_allclose(found[0], run_in_onnxruntime(model, inputs)[0], atol=1e-5)
    assert weight_bytes(written) < 1.15 * weight_bytes(model)
