"""The builder."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pirogue


@pytest.fixture
def graph():
    return pirogue.Graph()


@pytest.fixture
def x(graph):
    return graph.input("x", "float32", ["N"])


def value_of(term, x=(1, -2, 3)):
    return term.graph.compile({"y": term}).run({"x": x})[0]


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: (1 - x) * x / 4 + 2 / x,
        lambda x: abs(-x) ** 2 % 3 + 2**x + 7 // x,
        lambda x: np.float32([1, 2, 3]) - x,
        lambda x: (x > 0) & ~(x >= 3) | (x == -2) ^ (x <= 1),
        lambda x: x.astype("int32") // 2,
        lambda x: x.reshape(3, 1) @ np.float32([[1, 2]]),
    ],
)
def test_operators_mean_what_numpys_do(x, formula):
    assert_allclose(value_of(formula(x)), formula(np.float32([1, -2, 3])), rtol=1e-6, strict=True)


def test_ops_take_attributes_and_give_several_results(graph, x):
    values, places = graph.results("tensor.top_k", x, [2], largest=True)
    assert (values.shape, places.dtype) == ((2,), "int64")
    assert value_of(places).tolist() == [2, 0]
    assert value_of(graph.op("paddle.scale", x, scale=2, bias=np.float32(1)).reduce("sum")) == 7


def test_a_constant_is_copied(graph, x):
    array = np.ones(3, np.float32)
    total = x + graph.constant(array)
    array[:] = 0
    assert value_of(total).tolist() == [2, -1, 4]


def test_a_branch_in_a_loop(graph):
    def step(n, steps):
        return graph.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1

    _, steps = graph.while_loop(lambda n, _: n > 1, step, (graph.input("x", "int64", []), 0))
    assert [value_of(steps, start) for start in (1, 6, 27)] == [0, 8, 111]


def test_a_carried_shape_may_grow(graph):
    x = graph.input("x", "float32", [1])
    y = graph.while_loop(lambda v: v.reduce("sum") < 5, lambda v: graph.op("tensor.concat", v, v * 2, axis=0), x)
    assert y.shape == (None,)
    assert_array_equal(value_of(y, [1]), [1, 2, 2, 4])


def test_a_term_cannot_escape_its_region(graph, x):
    escaped = []
    graph.cond(x.reduce("sum") > 0, lambda: escaped.append(-x) or x, lambda: x)
    with pytest.raises(pirogue.Error, match="only by being returned"):
        escaped[0] + 1
    with pytest.raises(pirogue.Error, match="another graph"):
        x + pirogue.Graph().constant(1.0)


def test_the_graph_goes_on_after_an_error(graph, x):
    with pytest.raises(ZeroDivisionError):
        graph.while_loop(lambda v: v.reduce("sum") > 0, lambda v: (v + 1, 1 / 0), x)
    with pytest.raises(pirogue.Error, match="carries 1 values"):
        graph.while_loop(lambda v: v.reduce("sum") > 0, lambda v: (v, v), x)
    with pytest.raises(pirogue.Error, match=r"tensor\.add"):
        x + np.ones(3)
    with pytest.raises(pirogue.Error, match="expected int64"):
        x.astype("int64") * 0.5
    with pytest.raises(TypeError, match="no value"):
        bool(x > 0)
    assert "cf.while" not in graph.compile({"y": x}).ir()
    assert value_of(-x).tolist() == [-1, 2, -3]


@pytest.mark.parametrize(
    "key",
    [-1, np.int32(1), np.s_[:, -1], np.s_[1:, None, :-1], np.s_[::-1, 0, 3:0:-2], np.s_[None, 5:], np.s_[:, ::2, -9:9]],
    ids=str,
)
def test_indexing_is_numpys(graph, key):
    array = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    assert_array_equal(value_of(graph.input("x", "float32", [None] * 3)[key], array), array[key], strict=True)


def test_sizes_and_indices_may_be_terms(x):
    best = x.argmax(0)
    assert_array_equal(value_of(best), [2], strict=True)
    assert_array_equal(value_of(x[x.size(-1) - 2 :]), [-2, 3])
    assert value_of(x[best[0].astype("int32")]) == 3
    for key in (True, 1.0, x, [0.5], ([0], [0]), np.s_[0.5:]):
        with pytest.raises(TypeError, match=r"an index is|indices holds"):
            x[key]
    with pytest.raises(TypeError, match="cannot be unpacked"):
        _, _ = x


@pytest.mark.parametrize("suffix", [".pdmodel", ".json"])
@pytest.mark.parametrize("window", [{}, {"pads": [2, 1], "dilations": [2]}, {"same_padding": True, "layout": "nhwc"}])
def test_a_convolution_over_one_axis_is_saved_for_paddle(graph, window, suffix, tmp_path):
    x, filters = (np.random.default_rng(0).random(shape, np.float32) for shape in ((2, 6, 6), (4, 3, 3)))
    y = graph.op("tensor.conv", graph.input("x", "float32", x.shape), filters, groups=2, strides=[2], **window)
    graph.compile({"y": y}).save(tmp_path / f"conv{suffix}")
    assert_allclose(pirogue.load(tmp_path / f"conv{suffix}").run({"x": x})[0], value_of(y, x), rtol=1e-5, strict=True)
