"""ONNX files as tools write them: in any order, with notes and leftovers, and with ranks and sizes left open."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import helper
from test_onnx_reading import (
    CHANNELS,
    FUNCTION,
    IMAGE,
    STEPS,
    agree,
    case,
    floats,
    ints,
    layer,
    load,
    one_op,
    parsed,
    reals,
)

import pirogue


def test_nodes_may_come_in_any_order():
    model = parsed(f"""g (float[2] x, bool c) => (y) {{
        y = If(c) <then_branch = t () => (y) {{ y = Neg(b) b = Add(late, x) }}, else_branch = e () => (last) {{}}>
        late = local.F(last)
        last = Abs(x)
    }}
    {FUNCTION} F(a) => (c) {{ c = Mul(b, a) b = Add(a, a) }}""")
    assert [load(model).run({"x": reals(-1, 2), "c": c})[0].tolist() for c in (True, False)] == [[-1, -10], [1, 2]]


def test_a_long_chain_may_be_backwards():
    chain = " ".join(f"v{i + 1} = Identity(v{i})" for i in reversed(range(30_000)))
    assert load(parsed(f"g (float[1] v0) => (v30000) {{ {chain} }}")).run({"v0": reals(3)})[0] == 3


def test_a_subgraph_reads_an_outer_name_until_it_gives_its_own():
    model = parsed("""g (float[1] x, bool c) => (y) {
        a = Neg(x)
        y = If(c) <then_branch = t () => (a) { b = Add(a, a) a = Add(b, x) }, else_branch = e () => (x) {}>
    }""")
    assert load(model).run({"x": reals(3), "c": True})[0] == -3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x, y)", 'cycle through Add "y"'),
        ("a = Neg(y) y = Abs(a)", 'cycle through Neg "a"'),
        ("y = If(c) <then_branch = t () => (z) {}, else_branch = e () => (x) {}> z = Neg(y)", "cycle"),
        ("y = If(c) <then_branch = t () => (a) { a = Neg(b) b = Neg(a) }, else_branch = e () => (x) {}>", "cycle"),
        ("y = Neg(a) a = Abs(x) a = Relu(x)", 'out of order, and several give "a"'),
    ],
)
def test_nodes_that_have_no_order(body, message):
    with pytest.raises(pirogue.Error, match=message):
        load(parsed(f"g (float[2] x, bool c) => (y) {{ {body} }}"))


def test_what_no_output_needs_is_skipped_until_it_is_fetched():
    model = parsed("""g (float[1] x) => (y) <string[2] labels = {"cat", "dog"}, string[1] unread = {"a"}> {
        copy = Identity(labels)
        title = Constant<value_string = "pets">()
        twice = Add(x, x)
        y = Neg(x)
    }""")
    assert load(model).run({"x": reals(2)})[0] == -2
    assert load(model, fetch=["twice"]).run({"x": reals(2)})[0] == 4
    with pytest.raises(pirogue.Error, match=r"labels.*string is not supported"):
        load(model, fetch=["copy"])


@pytest.mark.parametrize("imports", [[("", 11), ("", 13)], [("", 13), ("", 11)], [("", 11), ("ai.onnx", 13)]])
def test_the_highest_import_counts(imports):
    model = one_op("Softmax", 13, IMAGE, axis=1)
    wanted = load(model).run({"x": IMAGE})[0]
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*each) for each in imports)
    assert_array_equal(load(model).run({"x": IMAGE})[0], wanted)


@pytest.mark.parametrize(
    ("op", "opset", "arrays", "attributes"),
    [
        case("Relu", 17, IMAGE, **{"__note": "a tool's own"}),
        case("Conv", 17, IMAGE, floats(2, 4, 3, 3), auto_pad="", pads=[1, 0, 1, 2]),
        case("MaxPool", 17, IMAGE, kernel_shape=[2, 2], strides=[2, 2], auto_pad="", ceil_mode=1),
        case("LSTM", 14, STEPS, *layer(4), hidden_size=3, activations=["sigmoid", "tanh", "TANH"]),
        case("GRU", 14, STEPS, *layer(3), hidden_size=3, activations=["sigmoid", "relu"]),
        case("Split", 13, IMAGE, ints(), axis=1, outputs=2),
    ],
)
def test_loose_spellings(op, opset, arrays, attributes):
    agree(one_op(op, opset, *arrays, **attributes), {"x": arrays[0]})


@pytest.mark.parametrize(
    ("op", "opset", "arrays", "attributes"),
    [
        case("BatchNormalization", 15, floats(3, 4), *CHANNELS),
        case("BatchNormalization", 15, IMAGE, *CHANNELS),
        case("InstanceNormalization", 17, IMAGE, *CHANNELS[:2]),
        case("GroupNormalization", 21, IMAGE, *CHANNELS[:2], num_groups=2),
        case("LayerNormalization", 17, STEPS, floats(3, 4), floats(3, 4), axis=1, outputs=3),
        case("GlobalAveragePool", 17, STEPS),
        case("GlobalMaxPool", 17, IMAGE),
        case("Conv", 17, IMAGE, floats(2, 4, 3, 3), floats(2), auto_pad="SAME_LOWER"),
        case("ConvTranspose", 17, IMAGE, floats(4, 2, 3, 3), floats(2)),
        case("MaxPool", 17, IMAGE, kernel_shape=[2, 2], outputs=2),
        case("Transpose", 17, STEPS),
        case("Hardmax", 17, STEPS, axis=1),
        case("QuantizeLinear", 13, IMAGE, reals(0.01, 0.1, 0.02, 1), np.array([0, -3, 100, 1], np.int8)),
        case("Pad", 19, STEPS, ints(2, 1), None, ints(-2)),
        case("Resize", 18, STEPS, None, reals(1.5), axes=[-1]),
        case("GatherND", 13, STEPS, ints([1, 2], [4, 0])),
        case("Einsum", 13, STEPS, floats(4, 2), equation="...i,ij->...j"),
        case("Unique", 11, STEPS.round(), axis=1, outputs=4),
        case("OneHot", 11, ints([0, 2], [1, 1]), np.int64(3), reals(0, 1), axis=1),
        case("DFT", 17, floats(2, 5, 2)),
    ],
)
@pytest.mark.parametrize("origin", ["squeeze", "input"])
def test_layers_take_an_open_rank(op, opset, arrays, attributes, origin):
    model, x = one_op(op, opset, *arrays, **attributes), arrays[0]
    sizes = model.graph.input[0].type.tensor_type
    if origin == "input":
        sizes.ClearField("shape")
    else:
        x = x[..., None]
        sizes.shape.dim.add()
        model.graph.node[0].input[0] = "squeezed"
        model.graph.node.insert(0, helper.make_node("Squeeze", ["x"], ["squeezed"]))
    agree(model, {"x": x})


def test_the_rank_may_change_from_call_to_call_and_from_trip_to_trip():
    model = parsed("""g (float[A, B, C] x, int64 n) => (y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, s) => (bool d, next) {
            d = Identity(c)
            squeezed = Squeeze(s)
            next = Transpose(squeezed)
        }>
    }""")
    ours = load(model)
    for shape in [(2, 3, 4), (2, 1, 4), (1, 1, 4), (1, 1, 1)]:
        assert_array_equal(ours.run({"x": floats(*shape), "n": 3})[0], floats(*shape).squeeze().T, strict=True)


def test_a_rank_that_an_op_cannot_take_fails_the_call():
    model = load(parsed("g (float[A, B, C] x) => (y) { s = Squeeze(x) y = Hardmax<axis = 1>(s) }"))
    with pytest.raises(pirogue.Error, match=r'Hardmax "y".*rank of an input must be among \[2, 3\]'):
        model.run({"x": floats(1, 1, 3)})


@pytest.mark.parametrize(
    ("op", "opset", "arrays", "attributes"),
    [
        case("Conv", 17, IMAGE, floats(2, 4, 2, 3), auto_pad="SAME_LOWER", strides=[2, 1]),
        case("ConvTranspose", 17, IMAGE, floats(4, 2, 3, 2), floats(2), strides=[2, 2]),
        case("ConvTranspose", 17, IMAGE, floats(4, 2, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER"),
        case("DeformConv", 19, IMAGE, floats(2, 4, 2, 3), floats(2, 12, 6, 4)),
        case("GatherND", 13, IMAGE, ints([1, 2], [0, -1])),
        case("GatherND", 13, IMAGE, ints([1, 2, 3], [0, -1, 2]), batch_dims=1),
        case("ScatterND", 16, STEPS, ints([1, 2], [0, -1]), floats(2, 4), reduction="add"),
        case("Slice", 13, IMAGE, ints(1, -3), ints(2, 9)),
        case("Slice", 13, IMAGE, ints(5, 0), ints(0, 3), ints(-1, 1), ints(-2, 1)),
        case("Split", 13, IMAGE, ints(1, 3), axis=1, outputs=2),
        case("Split", 13, IMAGE, ints(), axis=1, outputs=2),
        case("Unsqueeze", 13, STEPS, ints(-1, 1)),
        case("Squeeze", 13, floats(1, 3, 1), ints(-1)),
        case("ReduceSum", 13, IMAGE, ints(-1, 1), keepdims=0),
        case("ReduceSum", 13, IMAGE, ints(), keepdims=0),
        case("Pad", 19, STEPS, ints(2, 1), None, ints(-2)),
        case("Tile", 13, STEPS, ints(2, 1, 3)),
        case("Col2Im", 18, floats(1, 4, 6), ints(3, 4), ints(2, 2)),
        case("AffineGrid", 20, floats(2, 2, 3), ints(2, 1, 3, 4)),
        case("QuantizeLinear", 13, floats(5), reals(0.1)),
    ],
)
def test_every_size_of_every_input_may_be_open(op, opset, arrays, attributes):
    model, inputs = one_op(op, opset, *arrays, **attributes), {"x": arrays[0]}
    for weight in model.graph.initializer:
        inputs[weight.name] = onnx.numpy_helper.to_array(weight)
        model.graph.input.append(
            helper.make_tensor_value_info(weight.name, weight.data_type, [None] * len(weight.dims))
        )
    del model.graph.initializer[:]
    agree(model, inputs)


def test_indices_that_do_not_fit_the_updates_fail_the_call():
    model = load(parsed("g (float[3, 2] x, int64[1, K] i, float[1, 2] u) => (y) { y = ScatterND(x, i, u) }"))
    with pytest.raises(pirogue.Error, match=r"ScatterND.*last size of an input must be among \[1\]"):
        model.run({"x": floats(3, 2), "i": ints([0, 1]), "u": floats(1, 2)})


def test_each_trip_of_each_loop_draws_anew():
    model = parsed("""g (int64 n) => (y) {
        y = Loop(n, "") <body = outer (int64 i, bool c) => (bool d, rows) {
            d = Identity(c)
            rows = Loop(n, "") <body = inner (int64 j, bool e) => (bool f, both) {
                f = Identity(e)
                a = RandomUniform<shape = [1], dtype = 11>()
                b = RandomUniform<shape = [1], dtype = 11>()
                both = Concat<axis = 0>(a, b)
            }>
        }>
    }""")
    ours = load(model, seed=1)
    draws = np.array([ours.run({"n": 12})[0] for _ in range(3)])
    assert len(np.unique(draws)) == draws.size == 3 * 12 * 12 * 2
    assert abs(draws.mean() - 0.5) < 0.05
    assert_array_equal(load(model, seed=1).run({"n": 12})[0], draws[0])


@pytest.mark.parametrize(
    "loop",
    [
        'y = Loop(three, "") <body = b (int64 i, bool c) => (c, r) { r = RandomNormalLike(x) }>',
        "y = Scan(x) <num_scan_inputs = 1, body = b (row) => (r) { r = RandomUniformLike(row) }>",
    ],
)
def test_a_loop_of_known_length_draws_anew(loop):
    (y,) = load(parsed(f"g (float[3, 2] x) => (y) <int64 three = {{3}}> {{ {loop} }}")).run({"x": floats(3, 2)})
    assert len(np.unique(y)) == y.size
