"""Reading ONNX, against ONNX Runtime. ONNX's own node tests, which .ci/onnx runs, cover each op at its newest."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper
from onnx.parser import parse_model

import pirogue
from pirogue import onnx_backend

onnxruntime.set_default_logger_severity(4)


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int64)


def reals(*values):
    return np.array(values, np.float32)


def parsed(text, opset=17):
    return parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> {text}')


def load(model, **options):
    return pirogue.load_bytes(model.SerializeToString(), **options)


def agree(model, *calls, **options):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session, ours = onnxruntime.InferenceSession(model.SerializeToString(), settings), load(model, **options)
    for inputs in calls:
        for found, wanted in zip(ours.run(inputs), session.run(None, inputs), strict=True):
            assert_allclose(found, wanted, rtol=1e-4, atol=2e-5, strict=True)
    return ours


def one_op(op, opset, x, *weights, outputs=1, **attributes):
    """The sizes of `x` are left open."""
    names = ["" if weight is None else f"w{i}" for i, weight in enumerate(weights)]
    node = helper.make_node(op, ["x", *names], [f"y{i}" for i in range(outputs)], **attributes)
    graph = helper.make_graph(
        [node],
        op,
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)],
        [helper.make_empty_tensor_value_info(name) for name in node.output],
        [numpy_helper.from_array(np.asarray(w), name) for name, w in zip(names, weights, strict=True) if name],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def case(op, opset, *arrays, **attributes):
    return pytest.param(op, opset, arrays, attributes, id=f"{op}-{opset}")


def layer(gates, directions=1):
    return floats(directions, gates * 3, 4), floats(directions, gates * 3, 3), floats(directions, gates * 6)


IMAGE, STEPS, LENGTHS = floats(2, 4, 7, 6), floats(5, 3, 4), np.array([5, 2, 0], np.int32)
BYTES = (floats(2, 4, 7, 6) * 40 + 128).astype(np.uint8)
CHANNELS = [floats(4), floats(4) + 1, floats(4) / 2, floats(4) ** 2]
BOXES = reals([0, 0, 4, 4], [1, 0, 4, 4], [5, 5, 2, 3], [0, 3, 2, 5])


@pytest.mark.parametrize(
    ("op", "opset", "arrays", "attributes"),
    [
        case("Softmax", 7, IMAGE),
        case("LogSoftmax", 11, IMAGE, axis=-2),
        case("Hardmax", 12, IMAGE, axis=2),
        case("Clip", 7, IMAGE, min=-0.5),
        case("Clip", 11, IMAGE, np.float32(1), np.float32(-1)),
        case("Slice", 9, IMAGE, starts=[1, -4], ends=[2**62, -1], axes=[1, 3]),
        case("Slice", 10, IMAGE, ints(-2, -99), ints(-(2**63), -999), ints(-1, 1), ints(-2, -1)),
        case("Split", 11, IMAGE, axis=2, split=[3, 4], outputs=2),
        case("Split", 18, IMAGE, axis=2, num_outputs=3, outputs=3),
        case("Squeeze", 11, floats(1, 3, 1), axes=[-1]),
        case("Squeeze", 13, floats(1, 3, 1)),
        case("Unsqueeze", 11, IMAGE, axes=[-1, 0]),
        case("Pad", 7, IMAGE, pads=[0, 0, 1, -2, 0, 1, 0, 2], value=1.5),
        case("Pad", 11, IMAGE, ints(0, 0, 2, 1, 0, 0, 3, 0), mode="reflect"),
        case("Pad", 19, IMAGE, ints(2, 1), None, ints(-2), mode="wrap"),
        case("ReduceSum", 11, IMAGE, axes=[-1, 1], keepdims=0),
        case("ReduceLogSumExp", 13, IMAGE * 50, keepdims=0),
        case("TopK", 9, IMAGE, k=2, axis=1, outputs=2),
        case("Reshape", 7, IMAGE, ints(0, 0, -1)),
        case("Reshape", 7, IMAGE, ints(0, -1, 0)),
        case("Tile", 13, IMAGE, ints(2, 1, 3, 1)),
        case("Gemm", 7, floats(3, 2), floats(4, 3), floats(4), transA=1, transB=1, alpha=0.5, beta=2.0),
        case("BatchNormalization", 7, IMAGE, *CHANNELS),
        case("BatchNormalization", 7, floats(2, 3, 4), *[floats(3, 4) ** 2] * 4, spatial=0),
        case("LayerNormalization", 17, IMAGE, floats(7, 1), floats(6), axis=2, outputs=3),
        case("LRN", 7, IMAGE, size=3, alpha=0.5),
        case("Upsample", 7, IMAGE, scales=[1.0, 1.0, 2.0, 1.5]),
        case("Upsample", 9, IMAGE, reals(1, 1, 2, 3), mode="linear"),
        case("Resize", 10, IMAGE, reals(1, 1, 0.6, 0.5)),
        case("Resize", 13, IMAGE, None, reals(1, 1, 2, 3)),
        case("Resize", 13, floats(1, 1, 2, 2), None, None, ints(1, 1, 82, 5), nearest_mode="floor",
             coordinate_transformation_mode="asymmetric"),
        case("Resize", 13, IMAGE, None, reals(1, 1, 1.5, 0.7), mode="cubic"),
        case("Resize", 13, IMAGE, None, None, ints(2, 4, 1, 9), mode="linear",
             coordinate_transformation_mode="pytorch_half_pixel"),
        case("Conv", 7, IMAGE, floats(6, 2, 2, 3), floats(6), group=2, auto_pad="SAME_LOWER", strides=[2, 2]),
        case("Conv", 11, STEPS, floats(2, 3, 2), dilations=[2], pads=[0, 3]),
        case("ConvTranspose", 11, IMAGE, floats(4, 2, 3, 3), strides=[2, 2], auto_pad="SAME_LOWER"),
        case("MaxPool", 12, IMAGE, kernel_shape=[2, 2], strides=[2, 3], pads=[1, 0, 1, 1], ceil_mode=1, outputs=2),
        case("MaxPool", 12, IMAGE, kernel_shape=[3, 2], strides=[2, 2], storage_order=1, outputs=2),
        case("AveragePool", 19, IMAGE, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1,
             count_include_pad=1),
        case("AveragePool", 7, IMAGE, kernel_shape=[3, 3], pads=[0, 2, 1, 0], count_include_pad=1),
        case("LSTM", 7, STEPS, *layer(4, 2), LENGTHS, hidden_size=3, direction="bidirectional", outputs=3),
        case("LSTM", 14, STEPS, *layer(4), None, None, None, floats(1, 9), hidden_size=3, input_forget=1, outputs=3),
        case("LSTM", 14, STEPS, *layer(4), hidden_size=3, clip=0.5, outputs=3),
        case("GRU", 7, STEPS, *layer(3), LENGTHS, hidden_size=3, linear_before_reset=1, direction="reverse", outputs=2),
        case("GRU", 14, STEPS, *layer(3), hidden_size=3, activations=["HardSigmoid", "LeakyRelu"],
             activation_alpha=[0.3, 0.1], activation_beta=[0.4], outputs=2),
        case("RNN", 7, STEPS, *layer(1), None, floats(1, 3, 3), hidden_size=3, activations=["Relu"], outputs=2),
        case("QuantizeLinear", 13, IMAGE, reals(0.01, 0.1, 0.02, 1), np.array([0, -3, 100, 1], np.int8)),
        case("DequantizeLinear", 10, BYTES, np.float32(0.1), np.uint8(120)),
        case("MatMulInteger", 10, BYTES, BYTES[0, 0].T, np.uint8(3), BYTES[1, 1, :, 0]),
        case("NonMaxSuppression", 11, BOXES[None], floats(1, 3, 4), ints(2), reals(0.5), reals(-0.5)),
        case("RoiAlign", 10, IMAGE, np.sort(BOXES), ints(0, 1, 1, 0), output_height=2, output_width=3),
        case("MaxRoiPool", 7, IMAGE, reals([1, 0, 1, 4, 5], [0, 2, 2, 3, 6]), pooled_shape=[2, 2]),
        case("GridSample", 16, IMAGE, floats(2, 3, 5, 2), padding_mode="reflection"),
        case("Det", 11, floats(3, 5, 5)),
    ],
)  # fmt: skip
def test_op(op, opset, arrays, attributes):
    agree(one_op(op, opset, *arrays, **attributes), {"x": arrays[0]})


@pytest.mark.parametrize(
    ("op", "arrays", "attributes", "wanted"),
    [
        ("Softmax", [IMAGE], {}, "tensor.softmax"),
        ("LayerNormalization", [IMAGE, floats(6), floats(6)], {}, "tensor.layer_norm"),
        ("Reshape", [IMAGE, ints(0, -1)], {}, "tensor.flatten"),
        ("Gelu", [IMAGE], {}, "tensor.gelu"),
        ("LSTM", [STEPS, *layer(4)], {"hidden_size": 3}, "tensor.recurrent"),
        ("Resize", [IMAGE, None, reals(1, 1, 2, 2)], {}, "tensor.resize"),
    ],
)
def test_composites_stay_whole(op, arrays, attributes, wanted):
    assert wanted in load(one_op(op, 20, *arrays, **attributes)).ir()


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("a = Add(x, three) b = Clip(a, zero, six) c = Mul(x, b) y = Div(c, six)", "hard_swish"),
        ("a = Add(three, x) b = Clip(a, zero, six) c = Div(b, six) y = Mul(c, x)", "hard_swish"),
        ("a = HardSigmoid(x) y = Mul(a, x)", "hard_swish"),
        ("a = Sigmoid(x) y = Mul(x, a)", "silu"),
        ("a = Add(x, six) b = Clip(a, zero, six) c = Mul(x, b) y = Div(c, six)", "clamp"),
        ("a = Neg(x) b = Sigmoid(a) y = Mul(x, b)", "sigmoid"),
    ],
)
def test_activations_that_are_spelt_out_become_one_op(body, wanted):
    model = parsed(f"g (float[N] x) => (y) <float zero = {{0}}, float three = {{3}}, float six = {{6}}> {{ {body} }}")
    assert f"tensor.{wanted} " in agree(model, {"x": floats(40) * 4}).ir()


def test_sizes_decide_branches_and_shapes_as_the_model_is_read():
    model = parsed("""g (float[N, 1] x) => (y) <int64[1] one = {1}, int64[2] wanted = {-1, 4}, int64 open = {-1}> {
        width = Shape<start = 1>(x)
        is_thin = Equal(width, one)
        column = If(is_thin) <then_branch = t () => (a) { a = Identity(x) },
                              else_branch = e () => (b) { b = Unsqueeze(x, one) }>
        own = Shape(column)
        keeps = Equal(wanted, open)
        sizes = Where(keeps, own, wanted)
        y = Expand(column, sizes)
    }""")
    assert "f32[N, 4]" in agree(model, {"x": floats(3, 1)}).ir()


def test_branches_differ_in_rank_and_one_may_not_fit():
    model = parsed("""g (float[N, 3] x, bool c) => (y, z) {
        y = If(c) <then_branch = t () => (a) { a = ReduceMax<keepdims = 0>(x) },
                   else_branch = e () => (b) { b = Neg(x) }>
        z = If(c) <then_branch = t () => (a) { a = Abs(y) }, else_branch = e () => (b) { b = Softmax(y) }>
    }""")
    agree(model, *({"x": floats(2, 3), "c": np.array(c)} for c in (True, False)))
    unfit = load(
        parsed("""g (float[2, 3] x, bool c) => (y) <int64[1] last = {1}> {
        y = If(c) <then_branch = t () => (a) { a = Squeeze(x, last) }, else_branch = e () => (b) { b = Neg(x) }>
    }""")
    )
    assert_array_equal(unfit.run({"x": floats(2, 3), "c": False})[0], -floats(2, 3))
    with pytest.raises(pirogue.Error, match="Squeeze"):
        unfit.run({"x": floats(2, 3), "c": True})


def test_loop_grows_its_state_collects_and_stops_early():
    model = parsed("""g (float[N, 2] x, int64 n, float limit) => (all, sums) {
        go = Constant<value = bool {1}>()
        all, sums = Loop(n, go, x) <body = b (int64 i, bool c, s) => (bool again, next, sum) {
            next = Concat<axis = 0>(s, x)
            square = Mul(next, next)
            sum = ReduceSum<keepdims = 0>(square)
            again = Less(sum, limit)
        }>
    }""")
    calls = [(3, 1e9), (50, 20), (1, 0)]
    ours = agree(model, *({"x": floats(2, 2), "n": np.array(n), "limit": np.array(limit, "f")} for n, limit in calls))
    assert [y.shape for y in ours.run({"x": floats(2, 2), "n": 0, "limit": 1.0})] == [(2, 2), (0,)]


def test_nested_loops_fill_a_sequence():
    model = parsed("""g (float[N] x, int64 n) => (y) {
        none = SequenceEmpty()
        items = Loop(n, "", none) <body = b (int64 i, bool c, seq(float) s) => (bool d, seq(float) longer) {
            d = Identity(c)
            total = Loop(i, "", x) <body = inner (int64 j, bool e, float[N] t) => (bool f, float[N] u) {
                f = Identity(e)
                earlier = SequenceAt(s, j)
                u = Add(t, earlier)
            }>
            longer = SequenceInsert(s, total)
        }>
        y = ConcatFromSequence<axis = 1, new_axis = 1>(items)
    }""")
    agree(model, {"x": floats(3), "n": np.array(4)}, {"x": floats(2), "n": np.array(1)})


def test_sequences():
    model = parsed("""g (float[N, 2] x, int64 at) => (y, count, part) <int64 two = {2}> {
        parts = SplitToSequence(x, two)
        more = SequenceInsert(parts, x, at)
        fewer = SequenceErase(more, two)
        mapped = SequenceMap(fewer) <body = b (float[M, 2] item) => (float[M, 2] out) { out = Neg(item) }>
        y = ConcatFromSequence<axis = 0>(mapped)
        count = SequenceLength(more)
        part = SequenceAt(parts, at)
    }""")
    agree(model, *({"x": floats(rows, 2), "at": np.array(at)} for rows, at in [(7, 0), (5, -2), (8, 3)]))


def test_scan_along_other_axes_and_backwards():
    model = parsed("""g (float[2] s, float[2, T] x) => (last, float[2, T] y) {
        last, y = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [1], scan_output_directions = [1],
            body = b (float[2] a, float[2] item) => (float[2] sum, float[2] out) {
                sum = Add(a, item)
                out = Mul(sum, a)
            }>
    }""")
    agree(model, {"s": floats(2), "x": floats(2, 5)}, {"s": floats(2), "x": floats(2, 1)})


def test_optionals_pass_through_branches():
    model = parsed("""g (float[2] x, bool c) => (has, y) {
        maybe = If(c) <then_branch = t () => (a) { a = Optional(x) },
                       else_branch = e () => (b) { b = Optional<type = float[2]>() }>
        has = OptionalHasElement(maybe)
        y = If(has) <then_branch = t () => (a) { a = OptionalGetElement(maybe) },
                     else_branch = e () => (b) { b = Neg(x) }>
    }""")
    agree(model, *({"x": floats(2), "c": np.array(c)} for c in (True, False)))


FUNCTION = '<domain: "local", opset_import: ["": 17, "local": 1]>'


def test_functions_take_attributes_defaults_and_missing_inputs():
    model = parsed(f"""g (float[N] x) => (float[N] y, float[N] z) <float top = {{0.5}}> {{
        y = local.Outer<slope = 0.5>(x, top)
        z = local.Outer(x)
    }}
    {FUNCTION} Outer<slope: float = 0.25>(a, high) => (b) {{
        x = local.Inner<k: float = @slope>(a)
        b = Clip(x, "", high)
    }}
    {FUNCTION} Inner<k>(a) => (x) {{ x = LeakyRelu<alpha: float = @k>(a) }}""")
    agree(model, {"x": floats(9)})


def test_functions_cannot_recurse_or_explode():
    main = "g (float[1] x) => (y) { y = local.F0(x) }"
    with pytest.raises(pirogue.Error, match="calls itself"):
        load(
            parsed(
                f"{main} {FUNCTION} F0(a) => (b) {{ b = local.F1(a) }} {FUNCTION} F1(a) => (b) {{ b = local.F0(a) }}"
            )
        )
    doubling = (f"{FUNCTION} F{i}(a) => (c) {{ b = local.F{i + 1}(a) c = local.F{i + 1}(b) }}" for i in range(28))
    with pytest.raises(pirogue.Error, match="too large"):
        load(parsed(f"{main} {' '.join(doubling)} {FUNCTION} F28(a) => (b) {{ b = Identity(a) }}"))


def test_one_name_may_stand_for_two_sizes_and_inner_sizes_are_not_believed():
    model = parsed(
        "g (float[n] a, float[n] b) => (float[7] y) <float[1, 1] both> { both = Concat<axis = 0>(a, b) y = Neg(both) }"
    )
    ours = load(model)
    assert "f32[n]" in ours.ir()
    assert_array_equal(ours.run({"a": reals(1), "b": reals(2, 3)})[0], [-1, -2, -3])


def test_fetch_shapes_and_gradients():
    model = parsed("g (float[1, 2] x) => (y) <float[2] w = {2, 3}> { h = Mul(x, w) s = Shape(h) y = Tanh(h) }")
    hidden, shape = load(model, fetch=["h", "s"], shapes={"x": [3, 2]}).run({"x": np.ones((3, 2), "f")})
    assert (hidden.tolist(), shape.tolist()) == ([[2, 3]] * 3, [3, 2])
    (y,), pullback = load(model).differentiate()({"x": floats(1, 2)})
    assert_allclose(pullback(np.ones((1, 2), "f"))[0], (1 - y * y) * [2, 3], rtol=1e-4)


def test_random_numbers_differ_from_call_to_call():
    ours = load(parsed("g () => (y) { y = RandomUniform<shape = [2000], low = 1.0, high = 3.0>() }"))
    (first,), (second,) = ours.run(), ours.run()
    assert 1 <= first.min() < 1.1 and 2.9 < first.max() <= 3
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1


@pytest.mark.parametrize(
    ("body", "opset", "message"),
    [
        ("a = Fly(x) b = local.Swim(a) y = RegexFullMatch(b)", 20, "unsupported ops: Fly, RegexFullMatch, local.Swim"),
        ("y = Relu<leak = 1>(x)", 17, 'Relu "y": the attribute "leak" is not supported'),
        ('y = Gelu<approximate = "fast">(x)', 20, 'Gelu "y": approximate = "fast" is not supported'),
        ("y = Cast<to = 17>(x)", 19, "Cast.*float8e4m3fn is not supported"),
        ("y = Softmax<axis = 1.0>(x)", 17, "axis is of the wrong kind"),
        ("y = Relu(x)", 6, "opset 6 is not supported"),
        ("y = Relu(x)", 99, "opset 99 is not supported"),
        ("y = Add(x, nowhere)", 17, 'no variable "nowhere"'),
        ("y = If(c) <then_branch = t () => (a) { a = Relu<leak = 1>(x) }, else_branch = e () => (x) {}>", 17, "leak"),
    ],
)
def test_refusals_name_their_cause(body, opset, message):
    with pytest.raises(pirogue.Error, match=message):
        load(parsed(f"g (float[2] x, bool c) => (y) {{ {body} }}", opset))


def save_with_external(folder, location, **entries):
    model = one_op("Add", 17, floats(4), floats(4))
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        weight.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "net.onnx").write_bytes(model.SerializeToString())
    return folder / "net.onnx"


def test_external_data_is_found_with_the_model(tmp_path):
    path, data = save_with_external(tmp_path, "parts/w", offset=3, length=16), b"abc" + floats(4).tobytes()
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/w").write_bytes(data)
    for model in (*map(pirogue.load, (path, tmp_path, tmp_path / "net")), pirogue.load_bytes(path.read_bytes(), data)):
        assert_array_equal(model.run({"x": floats(4)})[0], 2 * floats(4))
    with pytest.raises(pirogue.Error, match="was not given"):
        pirogue.load_bytes(path.read_bytes())


def test_external_data_stays_inside_the_folder(tmp_path):
    outside, folder = tmp_path / "model-other", tmp_path / "model"
    outside.write_bytes(floats(4).tobytes())
    folder.mkdir()
    (folder / "link").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    for location in (outside, "../model-other", "link", "up/model-other", ""):
        with pytest.raises(pirogue.Error, match="not inside the model's folder"):
            pirogue.load(save_with_external(folder, location))


def test_a_model_and_its_data_may_be_links_into_one_folder(tmp_path):
    blob = save_with_external(tmp_path / "blobs", "w")
    (tmp_path / "blobs/1234").write_bytes(floats(4).tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/net.onnx").symlink_to(blob)
    (tmp_path / "snapshot/w").symlink_to("../blobs/1234")
    assert_array_equal(pirogue.load(tmp_path / "snapshot").run({"x": floats(4)})[0], 2 * floats(4))


@pytest.mark.parametrize(
    "entries", [{"offset": 1}, {"offset": 2**64 - 8}, {"length": 2**40}, {"length": 8}, {"offset": -4}]
)
def test_external_lengths_are_checked(tmp_path, entries):
    (tmp_path / "w").write_bytes(floats(4).tobytes())
    with pytest.raises(pirogue.Error, match=r'the tensor "w0".*(bytes|not a number)'):
        pirogue.load(save_with_external(tmp_path, "w", **entries))


def test_tensors_in_lists_and_sparse_ones():
    model = parsed("g () => (a, b, c) <int8[2] a = {-3, 4}, uint32[1] b = {4000000000}> { }")
    values, places = numpy_helper.from_array(reals(5, 6), "c"), numpy_helper.from_array(ints([0, 1], [1, 0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 2]))
    assert [y.tolist() for y in load(model).run()] == [[-3, 4], [4000000000], [[0, 5], [6, 0]]]
    model.graph.initializer[0].dims[0] = 2**35
    with pytest.raises(pirogue.Error, match="but it has 2"):
        load(model)


def test_damaged_files_load_or_fail_cleanly():
    whole = one_op(
        "Conv", 17, IMAGE, floats(1, 4, 1, 1), floats(1), strides=[2, 1], pads=[0, 1, 0, 1]
    ).SerializeToString()
    for length in range(len(whole)):
        with pytest.raises(pirogue.Error):
            pirogue.load_bytes(whole[:length])
    failures = 0
    for place in range(len(whole)):
        try:
            pirogue.load_bytes(whole[:place] + bytes([whole[place] ^ 0x15]) + whole[place + 1 :], backends=[])
        except pirogue.Error:
            failures += 1
    assert len(whole) // 2 < failures < len(whole)


def test_backend_interface():
    model = parsed("g (float[N] a, float[N] b) => (sum, gap) { sum = Add(a, b) gap = Sub(a, b) }")
    outputs = onnx_backend.prepare(model).run([reals(3), reals(1)])
    assert (outputs[0].tolist(), outputs["gap"].tolist()) == ([4], [2])
    assert onnx_backend.run_model(model, {"a": reals(1), "b": reals(1)})["sum"] == 2
    assert onnx_backend.run_node(helper.make_node("Clip", ["x", "", "top"], ["y"]), [reals(5), np.float32(2)])[0] == 2
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("ABACUS")
    assert onnx_backend.is_compatible(model) and not onnx_backend.is_compatible(
        parsed("g (bool x) => (y) { y = Fly(x) }")
    )


def test_the_package_does_not_import_onnx():
    subprocess.run([sys.executable, "-c", "import pirogue, sys; assert 'onnx' not in sys.modules"], check=True)


@pytest.mark.parametrize("before", [2, -1])
def test_pytorchs_pad_by_computed_widths(before):
    model = parsed(f"""g (float[N, C, W] x) => (float[N, C, V] y)
        <int64[1] before = {{{before}}}, int64[4] rest = {{0, 0, 0, 0}}, int64[2] pairs = {{-1, 2}},
         int64[1] last = {{-1}}, int64[1] beyond = {{-9223372036854775807}}, int64[1] rows = {{0}}> {{
        width = Shape <start = 2> (x)
        given = Concat <axis = 0> (before, width, rest)
        matrix = Reshape(given, pairs)
        reversed = Slice(matrix, last, beyond, rows, last)
        columns = Transpose <perm = [1, 0]> (reversed)
        flat = Reshape(columns, last)
        pads = Cast <to = 7> (flat)
        y = Pad(x, pads)
    }}""")
    agree(model, {"x": floats(2, 3, 4)}, {"x": floats(1, 2, 1)})


@pytest.mark.parametrize(
    "node",
    [
        "Affine <alpha = 2.0, beta = 0.5>",
        "Crop <border = [1, 2, 1, 0]>",
        "Crop <border = [1, 2, 0, 0], scale = [2, 3]>",
        "ImageScaler <bias = [0.1, -0.2], scale = 0.25>",
        "MeanVarianceNormalization <across_channels = 1, normalize_variance = 0>",
        "ParametricSoftplus <alpha = 2.0, beta = 0.5>",
        "Scale <scale = 3.0>",
        "ScaledTanh <alpha = 2.0, beta = 0.5>",
    ],
)
def test_retired_ops(node):
    model = parsed(f"g (float[1, 2, H, W] x) => (float[?, ?, ?, ?] y) {{ y = {node} (x) }}", 8)
    agree(model, {"x": floats(1, 2, 6, 7)})
