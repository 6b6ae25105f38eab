"""Paddle's Fourier transforms, complex tensors, special functions, solvers and random ops, against NumPy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pirogue
from tests.python.paddle_json import as_pairs, floats, program_of, run, run_all


def complexes(*shape):
    return floats(*shape) + 1j * floats(*shape, 1)[..., 0]


def expect(found, wanted):
    assert_allclose(found, as_pairs(np.asarray(wanted)), rtol=1e-9, atol=1e-10, strict=True)


@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
def test_fourier_transforms(norm):
    z, options = complexes(3, 4, 5), {"axes": [2, 0], "normalization": norm}
    expect(
        run("fft_r2c", {"x": z.real.copy()}, complex, forward=True, **options), np.fft.rfftn(z.real, None, (2, 0), norm)
    )
    expect(run("fft_c2c", {"x": z}, forward=False, **options), np.fft.ifftn(z, None, (2, 0), norm))
    expect(
        run("fft_c2r", {"x": z}, float, forward=False, last_dim_size=5, **options),
        np.fft.irfftn(z, (5, 5), (2, 0), norm),
    )


def test_one_transform_serves_short_long_and_prime_lengths():
    model = pirogue.load_bytes(program_of("fft_r2c", {"x": floats(2, 1)}, [complex], axes=[1], forward=True))
    for length in (1, 1024, 1025, 100003):
        x = floats(2, length)
        expect(model.run({"x": x})[0], np.fft.rfft(x))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("add", np.add),
        ("multiply", np.multiply),
        ("divide", np.divide),
        ("matmul", np.matmul),
        ("elementwise_pow", np.power),
    ],
)
def test_complex_arithmetic(name, function):
    x, y = complexes(2, 3, 3), complexes(3, 3)
    expect(run(name, {"x": x, "y": y}), function(x, y))


@pytest.mark.parametrize("name", ["abs", "angle", "conj", "exp", "imag", "log", "real", "sin", "sqrt"])
def test_complex_functions(name):
    z = complexes(7)
    wanted = getattr(np, name)(z)
    expect(run(name, {"x": z}, wanted.dtype.type), wanted)


def test_the_axes_of_a_complex_tensor_leave_out_its_pairs():
    z = complexes(2, 3)
    expect(run("flip", {"x": z}, axis=[-1]), z[:, ::-1])
    expect(run("scale", {"x": z}, scale=2.0, bias=1.0), 2 * z + 1)


def test_an_op_that_takes_no_complex_tensor_is_refused_by_name():
    with pytest.raises(pirogue.Error, match=r"tanh.*complex"):
        run("tanh", {"x": complexes(2)})


def test_frames_overlap():
    frames = run("frame", {"x": np.arange(6.0)}, frame_length=3, hop_length=2)
    assert_array_equal(frames, [[0, 2], [1, 3], [2, 4]])
    assert_array_equal(run("overlap_add", {"x": frames}, hop_length=2), [0, 1, 4, 3, 4])


def test_gamma_functions():
    x = np.array([-7.5, -0.3, 1e-9, 0.5, 1, 3, 9.9, 170, 1e12])
    expect(run("lgamma", {"x": x}), [math.lgamma(each) for each in x])
    expect(run("digamma", {"x": np.array([1, -0.5])}), -np.euler_gamma + np.array([0, 2 - 2 * math.log(2)]))
    expect(run("polygamma", {"x": np.array([1, -0.5])}, n=1), [math.pi**2 / 6, math.pi**2 / 2 + 4])
    x = np.array([0.01, 1, 2, 50])
    expect(run("gammaincc", {"a": np.array([0.5]), "x": x}), [math.erfc(each**0.5) for each in x])


def test_bessel_functions_and_the_inverse_of_erf():
    x = np.array([-30, -19.9, 0, 1e-3, 5, 20.1])
    expect(run("i0", {"x": x}), np.i0(x))
    angles = (np.arange(200) + 0.5) * np.pi / 200
    expect(run("i1e", {"x": x}), np.mean(np.exp(np.outer(np.cos(angles), x) - abs(x)).T * np.cos(angles), 1))
    expect(run("erfinv", {"x": np.array([math.erf(each / 10) for each in x])}), x / 10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbours_and_signs(dtype):
    x = np.array([0, -0.0, 1, -2, 0.3, np.inf, np.finfo(dtype).max], dtype)
    inputs = {"x": np.repeat(x, len(x)), "y": np.tile(x, len(x))}
    with np.errstate(over="ignore"):
        assert_array_equal(run("nextafter", inputs), np.nextafter(*inputs.values()))
    assert run("copysign", inputs).tobytes() == np.copysign(*inputs.values()).tobytes()


def test_right_shifts():
    inputs = {"x": np.array([-8, -8, -8, 100], np.int8), "y": np.array([0, 1, 9, 2], np.int8)}
    assert_array_equal(run("bitwise_right_shift", inputs), [-8, -4, -1, 25])
    assert_array_equal(run("bitwise_right_shift", inputs, is_arithmetic=False), [-8, 124, 0, 25])


def test_running_and_middle_values():
    x = np.array([[3, 1, 3, 2, 1, 5], [1, np.nan, 2, np.nan, 0, 7]])
    values, indices = run_all("cummax", {"x": x}, [float, int])
    expect(values, np.maximum.accumulate(x, 1))
    assert_array_equal(indices, [[0, 0, 2, 2, 2, 5], [0, 1, 1, 3, 3, 3]])
    expect(run("median", {"x": x}, axis=[1]), np.median(x, 1, keepdims=True))
    expect(run("nanmedian", {"x": x}, axis=[1], keepdim=False), np.nanmedian(x, 1))
    assert [each.item() for each in run_all("mode", {"x": x[0]}, [float, int])] == [1, 4]
    expect(run("logcumsumexp", {"x": x[0] * 900}), np.logaddexp.accumulate(x[0] * 900))
    expect(run("histogram", {"x": x[0], "w": None}, int, bins=3), np.histogram(x[0], 3)[0])


def test_linear_systems():
    a, b = floats(2, 4, 4), floats(2, 4, 3)
    definite = a @ a.mT + np.eye(4)
    expect(run("det", {"a": a}), np.linalg.det(a))
    expect(run("solve", {"a": a, "b": b}), np.linalg.solve(a, b))
    expect(run("triangular_solve", {"a": definite, "b": b}), np.linalg.solve(np.triu(definite), b))
    expect(run("cholesky", {"a": definite}), np.linalg.cholesky(definite))
    expect(run("eigvalsh", {"a": a}), np.linalg.eigvalsh(a))
    with pytest.raises(pirogue.Error, match="not positive definite"):
        run("cholesky", {"a": -definite})


def test_factorisations_of_tall_wide_and_singular_matrices():
    svd, qr = (
        pirogue.load_bytes(program_of(name, {"x": floats(1, 1)}, [float] * n)) for name, n in (("svd", 3), ("qr", 2))
    )
    for x in (floats(30, 17), floats(3, 5), floats(1, 1), np.ones((4, 3)), np.zeros((2, 2))):
        u, values, vh = svd.run({"x": x})
        expect(values, np.linalg.svdvals(x))
        expect(u * values @ vh, x)
        expect(u.T @ u, np.eye(len(values)))
        q, r = qr.run({"x": x})
        expect(q @ np.triu(r), x)
        expect(q.T @ q, np.eye(len(values)))


def test_antialiasing_widens_the_filter():
    inputs = {"x": np.eye(4)[:, None, None]} | dict.fromkeys("abc")
    found = run("interp_antialias", inputs, out_h=1, out_w=2, align_corners=False)
    expect(found[:, 0, 0], np.array([[3, 0], [3, 1], [1, 3], [0, 3]]) / 7)


@pytest.mark.parametrize(
    ("name", "parameters", "attributes", "mean", "variance"),
    [
        ("bernoulli", [0.2], {}, 0.2, 0.16),
        ("exponential_", [0], {"lam": 4.0}, 0.25, 1 / 16),
        ("poisson", [0.5], {}, 0.5, 0.5),
        ("poisson", [1e9], {}, 1e9, 1e9),
        ("binomial", [400, 0.9], {}, 360, 36),
        ("standard_gamma", [0.5], {}, 0.5, 0.5),
        ("random_", [0], {"from": 2, "to": 4}, 2.5, 0.25),
    ],
)
def test_random_ops_follow_their_distributions_and_draw_anew(name, parameters, attributes, mean, variance):
    inputs = {f"x{i}": np.full(20000, float(each)) for i, each in enumerate(parameters)}
    model = pirogue.load_bytes(program_of(name, inputs, **attributes))
    (first,), (second,) = model.run(inputs), model.run(inputs)
    assert abs(first.mean() - mean) < 0.05 * variance**0.5
    assert first.var() == pytest.approx(variance, rel=0.1)
    assert not np.array_equal(first, second)


def test_multinomial_draws_only_possible_categories():
    weights = np.tile([1.0, 0, 3], (4000, 1))
    repeated = run("multinomial", {"x": weights}, int, num_samples=2, replacement=True)
    assert_allclose(np.bincount(repeated.ravel()) / repeated.size, [0.25, 0, 0.75], atol=0.03)
    assert (np.sort(run("multinomial", {"x": weights}, int, num_samples=2)) == [0, 2]).all()
    with pytest.raises(pirogue.Error, match="too few"):
        run("multinomial", {"x": weights}, int, num_samples=3)
