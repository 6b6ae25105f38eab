"""ONNX's arithmetic at the ends of its types, on each kind of kernel."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import helper, numpy_helper
from test_onnx_reading import ints, load, one_op, parsed, reals

import pirogue

INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]


def port(name, array):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def model_of(nodes, inputs, weights=()):
    graph = helper.make_graph(nodes, "g", inputs, [helper.make_empty_tensor_value_info("y")], weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])


@pytest.fixture(params=["generated", "reference", "folded", "in a branch"])
def compute(request):
    def run(op, *arrays, **attributes):
        given = {f"x{i}": array for i, array in enumerate(arrays)}
        nodes = [helper.make_node(op, list(given), ["y"], **attributes)]
        if request.param == "folded":
            return load(model_of(nodes, [], [numpy_helper.from_array(x, name) for name, x in given.items()])).run()[0]
        if request.param == "in a branch":
            side = model_of(nodes, []).graph
            nodes = [helper.make_node("If", ["c"], ["y"], then_branch=side, else_branch=side)]
            given["c"] = np.array(True)
        options = {"backends": []} if request.param == "reference" else {}
        return load(model_of(nodes, [port(name, x) for name, x in given.items()]), **options).run(given)[0]

    return run


@pytest.mark.parametrize("dtype", INTEGERS)
def test_powers_of_integers_wrap_as_products_do(compute, dtype):
    limits, random = np.iinfo(dtype), np.random.default_rng(0)
    base = np.append(random.integers(limits.min, limits.max, 30, dtype), np.array([0, 0, 3], dtype))
    exponent = np.append(random.integers(0, limits.max, 30, dtype), np.array([0, 2, 39], dtype))
    assert_array_equal(compute("Pow", base, exponent), base**exponent, strict=True)


def test_negative_powers_of_integers(compute):
    assert compute("Pow", ints(1, -1, -1, 2, 0, -(2**63)), ints(-3, -3, -4, -1, -1, -1)).tolist() == [1, -1, 1, 0, 0, 0]


@pytest.mark.parametrize("dtype", ["int32", "uint64", "float32", "float64"])
def test_a_whole_exponent_of_any_type_is_exact(compute, dtype):
    assert compute("Pow", ints(3, -2_000_003), np.array([39, 3], dtype)).tolist() == [3**39, -(2_000_003**3)]


def test_integers_to_a_fraction(compute):
    assert compute("Pow", ints(10, 16, 2), reals(0.5, 0.25, -1)).tolist() == [3, 2, 0]


@pytest.mark.parametrize(
    ("base", "exponent"), [("float16", "int32"), ("float32", "int64"), ("float32", "float64"), ("float64", "int64")]
)
def test_a_large_odd_exponent_keeps_the_sign(compute, base, exponent):
    odd = 2**53 + 1 if base == "float64" else 2**24 + 1
    x, y = np.array([-1, -1, -2, -0.0, -1, -2], base), np.array([odd, odd + 1, odd, -odd, -odd, 3], exponent)
    assert compute("Pow", x, y).tolist() == [-1, 1, -np.inf, -np.inf, -1, -8]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_casts_reach_all_of_uint64(compute, dtype):
    x = np.array([0, 2.5, 2**63 - 2**39, 2**63, 2**63 + 2**40, 2**64 - 2**40, 2**64, np.inf, np.nan], dtype)
    assert compute("Cast", x, to=13).tolist() == [*map(int, x[:6]), 2**64 - 1, 2**64 - 1, 0]


DIVISIONS = [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})]


@pytest.mark.parametrize(("op", "attributes"), DIVISIONS)
@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_integer_division_by_zero_is_an_error(compute, op, attributes, dtype):
    with pytest.raises(pirogue.Error, match=f'{op} "y".*(division|divided) by zero'):
        compute(op, np.array([7, 7], dtype), np.array([2, 0], dtype), **attributes)


@pytest.mark.parametrize(("op", "attributes"), DIVISIONS)
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_the_lowest_integer_by_minus_one_wraps(compute, op, attributes, dtype):
    lowest = np.iinfo(dtype).min
    found = compute(op, np.array([lowest], dtype), np.array([-1], dtype), **attributes)
    assert found.tolist() == [lowest if op == "Div" else 0]


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_a_size_of_zero_does_not_divide(op):
    model = load(parsed(f"g (float[N] a, float[M] b) => (y) {{ n = Size(a) m = Size(b) y = {op}(n, m) }}"))
    assert model.run({"a": reals(1, 2, 3), "b": reals(1, 2)})[0] == 1
    with pytest.raises(pirogue.Error, match=f"{op}.*by zero"):
        model.run({"a": reals(1), "b": reals()})


def test_division_by_zero_in_a_branch_that_is_not_taken():
    model = load(
        parsed("""g (bool c) => (y) <int64 one = {1}, int64 zero = {0}> {
        y = If(c) <then_branch = t () => (a) { a = Div(one, zero) }, else_branch = e () => (b) { b = Neg(one) }>
    }""")
    )
    assert model.run({"c": False})[0] == -1
    with pytest.raises(pirogue.Error, match=r"Div.*by zero"):
        model.run({"c": True})


def test_a_range_needs_a_step(compute):
    with pytest.raises(pirogue.Error, match=r"Range.*the step is 0"):
        compute("Range", np.array(1), np.array(5), np.array(0))


@pytest.mark.parametrize(("opset", "end"), [(10, np.finfo("f").max), (11, np.inf)])
def test_clip_has_default_bounds_before_opset_11(opset, end):
    x = reals(-np.inf, 1, np.inf, np.nan)
    assert_array_equal(load(one_op("Clip", opset, x)).run({"x": x})[0], [-end, 1, end, np.nan])
