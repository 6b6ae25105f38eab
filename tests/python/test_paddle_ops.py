"""Ops of Paddle 3's JSON, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pirogue
from tests.python.paddle_json import floats, program_of, run


def assert_gradients_follow_differences(program, inputs):
    model = pirogue.load_bytes(program)
    (y,), pullback = model.differentiate()(inputs)
    seed = floats(*y.shape)
    for (name, x), gradient in zip(inputs.items(), pullback(seed), strict=True):
        step = 1e-6 * floats(1, *x.shape)[0]
        after, before = (model.run({**inputs, name: x + sign * step})[0] for sign in (1, -1))
        assert_allclose(np.sum(gradient * step), np.sum((after - before) * seed) / 2, rtol=1e-5)


@pytest.mark.parametrize("rows", [(), (2,), (2, 5), (0,)])
@pytest.mark.parametrize(("is_transposed", "bias"), [(False, (4,)), (True, (4,)), (True, (1,)), (False, ())])
def test_linear(rows, is_transposed, bias):
    x, w, b = floats(*rows, 3), floats(3, 4), floats(*bias)
    found = run("linear_v2", {"x": x, "w": w.T if is_transposed else w, "b": b}, transpose_weight=is_transposed)
    assert_allclose(found, x @ w + b, strict=True)


@pytest.mark.parametrize("name", ["var", "std"])
@pytest.mark.parametrize(
    ("axis", "keeps", "correction"),
    [([], False, 1.0), ([], True, 0.0), ([1], False, 2.5), ([-1, 0], True, 1.0), ([0, 1, 2], False, -1.0)],
)
def test_variance(name, axis, keeps, correction):
    x = floats(2, 3, 4) + 1e4
    found = run(name, {"x": x}, axis=axis, keepdim=keeps, unbiased=False, correction=correction)
    assert_allclose(found, getattr(np, name)(x, tuple(axis) or None, ddof=correction, keepdims=keeps), strict=True)


@pytest.mark.parametrize("name", ["var", "std"])
@pytest.mark.parametrize(
    ("x", "correction", "expected"),
    [
        (np.float32([[], []]), 1.0, [np.nan, np.nan]),
        (np.float32([[], []]), -1.0, [np.nan, np.nan]),
        (np.float32([[1, np.nan], [1, np.inf], [2, 2]]), 1.0, [np.nan, np.nan, 0]),
        (np.float32([[3]]), 1.0, [0]),
        (np.float32([[1, 3]]), 5.0, [0]),
        (np.float32(3), 0.0, 0),
        (np.float16([[-1, 1] * 50_000]), 0.0, [1]),
    ],
)
def test_variance_at_its_edges(name, x, correction, expected):
    found = run(name, {"x": np.asarray(x)}, axis=[-1], keepdim=False, correction=correction)
    assert_array_equal(found, np.array(expected, x.dtype), strict=True)


def test_equal_elements_give_their_deviation_no_gradient():
    inputs = {"x": np.float32([[2, 2], [1, 3]])}
    _, pullback = pirogue.load_bytes(program_of("std", inputs, axis=[1], correction=0.0)).differentiate()(inputs)
    assert pullback([1, 1])[0].tolist() == [[0, 0], [-0.5, 0.5]]


OPS = [
    ("linear_v2", {"x": floats(2, 5, 3), "w": floats(4, 3), "b": floats(4)}, {"transpose_weight": True}),
    ("var", {"x": floats(2, 3, 4)}, {"axis": [0, 2], "keepdim": False, "correction": 1.0}),
    ("std", {"x": floats(2, 3, 4)}, {"axis": [], "keepdim": True, "correction": 0.0}),
]
INTEGER_OPS = [
    ("cumsum", {"x": np.int32([[1, 2], [3, 4]])}, {"axis": 1}),
    ("add", {"x": np.array([False, True, True]), "z": np.array([False, False, True])}, {}),
]


@pytest.mark.parametrize(("name", "inputs", "attributes"), OPS)
def test_gradients(name, inputs, attributes):
    assert_gradients_follow_differences(program_of(name, inputs, **attributes), inputs)


@pytest.mark.parametrize("suffix", ["pir", "json", "pdmodel", "onnx"])
@pytest.mark.parametrize(("name", "inputs", "attributes"), OPS + INTEGER_OPS)
def test_translation(name, inputs, attributes, suffix, tmp_path):
    (tmp_path / "source.json").write_bytes(program_of(name, inputs, **attributes))
    pirogue.translate(tmp_path / "source.json", tmp_path / f"m.{suffix}")
    (found,) = pirogue.load(tmp_path / f"m.{suffix}").run(inputs)
    assert_allclose(found, run(name, inputs, **attributes), strict=True)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_cumsum_keeps_its_dtype(dtype):
    x = np.array([100, 100, 100], dtype)
    assert_array_equal(run("cumsum", {"x": x}, axis=0), x.cumsum(dtype=dtype), strict=True)


def test_bools_add_and_multiply():
    inputs = {"x": np.array([False, True, True]), "z": np.array([False, False, True])}
    assert_array_equal(run("add", inputs), inputs["x"], strict=True)
    assert_array_equal(run("multiply", inputs), inputs["z"], strict=True)
