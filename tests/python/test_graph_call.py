"""Inlining a model into a graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper

import pirogue
from tests.python.test_session import COUNTER, ENCODED, PAST, fails, from_text, merged_decoder, random

WEIGHTS = random(3, 3)


@pytest.fixture
def graph():
    return pirogue.Graph()


@pytest.fixture(scope="module")
def layer():
    """Its input and its symbol have the names that the callers use for other things."""
    graph = pirogue.Graph()
    x = graph.input("x", "float32", ["N", 3])
    return graph.compile({"y": graph.op("tensor.tanh", x @ WEIGHTS), "rows": x.size(0)})


def test_inlines_at_the_top_in_a_branch_and_in_a_loop(graph, layer):
    x, again = graph.input("x", "float32", ["N", 3]), graph.input("again", "bool", [])

    def doubled(h):
        return graph.call(layer, {"x": graph.op("tensor.concat", h, h)})[0]

    first, rows = graph.call(layer, {"x": x[1:]})
    second = graph.cond(again, lambda: doubled(first), lambda: first)
    model = graph.compile({"y": graph.while_loop(lambda h: h.size(0) < 5, doubled, second), "rows": rows})
    for count, flag in ((2, False), (7, True), (7, False)):
        given = random(count, 3)
        expected, must = np.tanh(given[1:] @ WEIGHTS), flag
        while must or len(expected) < 5:
            expected, must = np.tanh(np.vstack([expected] * 2) @ WEIGHTS), False
        y, rows = model.run({"x": given, "again": flag})
        assert_allclose(y, expected, atol=1e-5)
        assert rows == count - 1


@pytest.mark.parametrize("suffix", [".pdmodel", ".json", ".onnx", ".pir"])
def test_the_graph_outlives_the_model_and_its_file(graph, layer, tmp_path, suffix):
    layer.save(tmp_path / f"layer{suffix}")
    y, rows = graph.call(pirogue.load(tmp_path / f"layer{suffix}"), {"x": graph.input("z", "float32", [None, 3])})
    for path in tmp_path.iterdir():
        path.unlink()
    z = random(2, 3)
    y, rows = graph.compile({"y": y, "rows": rows}).run({"z": z})
    assert_allclose(y, np.tanh(z @ WEIGHTS), atol=1e-6)
    assert rows == 2


@pytest.mark.parametrize("stage", ["ir", "plan"])
def test_an_optimised_program_does_not_mistake_the_callers_symbols_for_its_own(graph, stage, tmp_path):
    inner = pirogue.Graph()
    x = inner.input("x", "float32", ["N", "M"])
    n, m = x.size(0), x.size(1)
    sizes = [n * m + 1, n // 2, inner.op("tensor.min", n, m), inner.op("tensor.max", n, m), (x[:, 0] + x[0]).size(0)]
    text = getattr(inner.compile({"y": inner.op("tensor.concat", *(size[None] for size in sizes))}), stage)()
    assert "tensor.sizes" in text
    callee, array = pirogue.load_bytes(text.encode()), random(5, 1)
    model = graph.compile({"y": graph.call(callee, {"x": graph.input("x", "float32", ["M", "N"])})[0]})
    model.save(tmp_path / "model.json")
    for each in (model, pirogue.load(tmp_path / "model.json")):
        assert_array_equal(each.run({"x": array})[0], [6, 2, 1, 5, 5])


def test_takes_arrays_and_plain_numbers(graph, layer):
    y, _ = graph.call(layer, {"x": [[1, 0, 0]]})
    assert_allclose(graph.compile({"y": y}).run()[0], np.tanh(WEIGHTS[:1]), atol=1e-6)


def test_bad_inputs_are_named_and_build_nothing(graph, layer):
    x = graph.input("x", "float32", [None, 3])
    for inputs, message in (
        ({}, 'input "x" is missing; the model takes "x"'),
        ({"x": x, "z": x}, 'there is no input "z"; the model takes "x"'),
        ({"x": x.astype("float64")}, 'input "x" must be f32[N, 3], found f64['),
        ({"x": x[0]}, 'input "x" must be f32[N, 3], found f32[3]'),
        ({"x": x[:, :2]}, 'input "x" must be f32[N, 3], found f32['),
        ({"x": "text"}, "input 'x': expected an array"),
        ({"x": pirogue.Graph().input("x", "float32", [1, 3])}, "another graph"),
    ):
        with fails(message):
            graph.call(layer, inputs)
    with pytest.raises(TypeError, match="call takes a Model"):
        graph.call("layer.onnx", {"x": x})
    assert "tanh" not in graph.compile({"y": x}).ir()


def test_a_static_size_that_the_caller_leaves_open_is_checked_when_it_runs(graph):
    callee = from_text('program(%x: f32[2, 3]) -> ("y") {\n%y = tensor.neg %x\ncf.return %y\n}')
    (y,) = graph.call(callee, {"x": graph.input("x", "float32", [None, None])})
    assert y.shape == (2, 3)
    model = graph.compile({"y": y})
    assert_array_equal(model.run({"x": np.ones((2, 3), np.float32)})[0], -np.ones((2, 3)))
    with fails('input "x" must be f32[2, 3]'):
        model.run({"x": np.ones((3, 2), np.float32)})


def test_a_state_variable_is_given_and_its_next_value_follows_the_outputs(graph):
    counter, inputs = from_text(COUNTER), {"x": [100], "past": [], "at": 0}
    with fails('the model updates its state variable "count"'):
        graph.call(counter, inputs)
    with fails('input "count" must be f32[], found i64[]'):
        graph.call(counter, {**inputs, "count": graph.constant(1)})
    total = graph.state("total", np.float32(0))
    ten = graph.while_loop(lambda n: n < total + 10, lambda n: graph.call(counter, {**inputs, "count": n})[-1], total)
    y, _, after = graph.call(counter, {**inputs, "count": ten, "by": 5})
    graph.update(total, after)
    model = graph.compile({"y": y})
    assert [model.run()[0] for _ in range(2)] == [115, 130]
    assert counter.state() == {"count": 0}


def test_a_variable_that_is_only_read_is_a_constant(graph):
    inner = pirogue.Graph()
    model = inner.compile({"y": inner.state("w", np.zeros(500, np.float32)) + 1})
    model.set_state({"w": np.arange(500, dtype=np.float32)})
    assert_array_equal(graph.compile({"y": graph.call(model)[0]}).run()[0], np.arange(1, 501))


@pytest.mark.parametrize("has_cache", [False, True])
def test_a_constant_flag_folds_the_branch_of_a_merged_decoder(has_cache):
    graph, merged = pirogue.Graph(optimize=False), merged_decoder()
    arrays = {name: random(1, 2, 2, 4) for name in ("x", "states", PAST, ENCODED)}
    terms = {name: graph.input(name, "float32", array.shape) for name, array in arrays.items()}
    y, present, _ = graph.call(merged, {**terms, "use_cache_branch": [has_cache]})
    assert present.shape == (1, 2, 4 if has_cache else 2, 4)
    model = graph.compile({"y": y})
    assert "cf.if" not in model.ir()
    assert_allclose(model.run(arrays)[0], merged.run({**arrays, "use_cache_branch": [has_cache]})[0], atol=1e-5)


def test_a_gradient_goes_through_a_call(graph, layer):
    x, given = graph.input("x", "float32", [None, 3]), random(2, 3)
    (dx,) = graph.compile({"dx": graph.gradient(graph.call(layer, {"x": x})[0], x)}).run({"x": given})
    assert_allclose(dx, (1 - np.tanh(given @ WEIGHTS) ** 2) @ WEIGHTS.T, atol=1e-5)


SIDE = 1024


def large_layer(kind):
    """`kind` is how the weight is read: as it is, transposed, or scaled, which makes the compiler derive another."""
    weight, node = random(SIDE, SIDE) / 32, helper.make_node
    nodes = {
        "plain": [node("MatMul", ["x", "w"], ["h"])],
        "transposed": [node("Transpose", ["w"], ["t"]), node("MatMul", ["x", "t"], ["h"])],
        "scaled": [node("MatMul", ["x", "w"], ["p"]), node("Mul", ["p", "half"], ["h"])],
    }[kind]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", SIDE]) for name in "xy")
    weights = [numpy_helper.from_array(weight, "w"), numpy_helper.from_array(np.float32(0.5), "half")]
    model = helper.make_model(helper.make_graph([*nodes, node("Tanh", ["h"], ["y"])], "layer", [x], [y], weights))
    return model.SerializeToString(), weight.nbytes


@pytest.mark.parametrize("kind", ["plain", "transposed", "scaled"])
def test_three_calls_hold_the_weights_once(kind, tmp_path):
    onnx, size = large_layer(kind)
    layer, graph = pirogue.load_bytes(onnx), pirogue.Graph(memory_limit=size * 11 // 4)
    x = graph.input("x", "float32", [None, SIDE])
    for _ in range(2):
        (x,) = graph.call(layer, {"x": x})
    y, _ = graph.while_loop(lambda _, n: n < 20, lambda h, n: (*graph.call(layer, {"x": h}), n + 1), (x, 0))
    model = graph.compile({"y": y})
    expected = given = random(1, SIDE)
    for _ in range(22):
        (expected,) = layer.run({"x": expected})
    assert_allclose(model.run({"x": given})[0], expected, rtol=1e-3, atol=1e-4 * abs(expected).max())
    for suffix in (".pir", ".onnx", ".pdmodel"):
        (tmp_path / suffix).mkdir()
        model.save(tmp_path / suffix / f"model{suffix}")
        assert sum(path.stat().st_size for path in (tmp_path / suffix).iterdir()) < 1.1 * size, suffix
