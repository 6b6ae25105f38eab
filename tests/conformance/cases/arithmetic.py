"""Element-wise ops, and ops that make a tensor."""

import numpy as np
import paddle as P
from paddle.nn import functional as F

from .case import Case, legacy, op
from .inputs import EDGES, NONE, Input, N, f16, f32, f64, flags, fraction, i8, i16, i32, i64, positive, u8

RING = (P.add, P.subtract, P.multiply)
DIVISIONS = (P.divide, P.floor_divide, P.remainder)
EXTREMES = (P.maximum, P.minimum, P.fmax, P.fmin)
COMPARISONS = (P.equal, P.not_equal, P.less_than, P.less_equal, P.greater_than, P.greater_equal)
BITWISE = (P.bitwise_and, P.bitwise_or, P.bitwise_xor)
CIRCULAR = (P.sin, P.cos, P.tan, P.asin, P.acos, P.atan)
HYPERBOLIC = (P.sinh, P.cosh, P.tanh, P.asinh, P.acosh, P.atanh)
LOGARITHMS = (P.exp, P.expm1, P.log, P.log1p, P.log2, P.log10)
ROOTS = (P.sqrt, P.rsqrt, P.square, P.reciprocal, P.erf)
ROUNDINGS = (P.floor, P.ceil, P.round, P.trunc, P.abs, P.sign)
RAMPS = (F.relu, F.relu6, F.leaky_relu, F.elu, F.celu, F.selu, F.hardtanh, F.hardsigmoid, F.hardswish)
SMOOTH = (F.gelu, F.silu, F.swish, F.mish, F.softplus, F.softsign, F.sigmoid, F.log_sigmoid, F.tanhshrink)
SHRINKS = (F.hardshrink, F.softshrink, F.thresholded_relu)
DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
FINITE_EDGES = f32.holding([-90, -20, -6, -3, -1, -0.5, -0.0, 0, 1e-20, 0.5, 1, 1.5, 2.5, 3, 6, 20, 90])


def each(functions: tuple[P.Tensor, ...], *inputs: Input) -> Case:
    return op(lambda *tensors: [function(*tensors) for function in functions], *inputs)


CASES = {
    "ring_broadcast_both_ways": each(RING, f64(N, 1, 4), f64((3, 1), 1)),
    "ring_i32_wraps": each(RING, i32.holding([2**31 - 1, -(2**31), 70000]), i32.holding([1, 1, 70000])),
    "ring_empty_and_0d": each(RING, f32(NONE, 3), f32()).only(3),
    "divide_i32": each(DIVISIONS, i32(N, 8), i32.holding([-4, -3, -2, -1, 1, 2, 3, 7])),
    "divide_i64_0d": each(DIVISIONS, i64(9), i64.holding(-4, 3)),
    "remainder_f64_signs": op(P.remainder, f64(N, 4), f64.holding([-1.5, -0.25, 0.75, 2])),
    "floor_divide_floats": op(P.floor_divide, f32(N, 4), f32.holding([-1.5, -0.1, 0.1, 2])).only(3),
    "extremes_i64": each(EXTREMES, i64(N, 1), i64(5)),
    # Paddle 2 drops a NaN in the first operand, where Pirogue keeps it.
    "extremes_edges": each(EXTREMES, EDGES, f32.holding(0.5, -1)).only(3),
    "compare_i32": each(COMPARISONS, i32.within(0, 3)(N, 4), i32.within(0, 3)(4)),
    "compare_bool": each(COMPARISONS, flags(N, 4), flags(4)),
    "compare_edges": each(COMPARISONS, EDGES, f32.holding(np.inf, 0)),
    "logical_on_numbers": each((P.logical_and, P.logical_or, P.logical_xor), EDGES, f32.holding([[0], [2]])),
    "logical_not_i8": op(P.logical_not, i8.within(-1, 2)(N, 4)),
    "bitwise_u8": each(BITWISE, u8(N, 4), u8(4)),
    "bitwise_bool": each(BITWISE, flags(N, 4), flags()),
    "bitwise_not": op(lambda *xs: [~x for x in xs], flags(4), u8(4), i16(N), i64()),
    "pow_integers": op(lambda x, y: [P.pow(x, y), x**3, x**0], i64(N, 4), i64.within(0, 5)(4)),
    "pow_exponents": op(
        lambda x: [P.pow(x, y) for y in (-2, -1, -0.5, 0, 0.5, 1, 2, 3, 2.5)],
        f32.holding([-90, -1, -0.5, 0, 1e-20, 1, 2.5, 90]),
    ),
    "pow_of_number": op(lambda x: [2**x, 0.5**x], f64(N, 3)),
    "heaviside_atan2": each((P.heaviside, P.atan2), FINITE_EDGES, FINITE_EDGES),
    "atan2_integers": op(P.atan2, i32(5), i32(5)),
    "python_numbers": op(lambda x, i: [1 - x, 2 / x, x % 2, i / 2, i * 0.5, i // 2, -i, 7 - i], f64(N), i64(N)),
    "mixed_floats": each((*RING, P.divide, P.greater_than), f32(N, 3), f64(3)).only(3),
    "mixed_with_0d": each(RING, f32(N, 3), f64()).only(3),
    "lerp": op(lambda x, y, w: [P.lerp(x, y, w), P.lerp(x, y, 0.75)], f64(N, 1), f64(4), f64(3, 1, 1)),
    "scale_integers": op(lambda *xs: [P.scale(x, 2.5, 1.5, False) for x in xs], i32(N), u8(4), i8(3), i64()),
    "scale_f64": op(lambda x: [P.scale(x, 1e-3, 1e3), P.scale(x, 0.0, 2.0), P.increment(x[0], 0.1)], f64(N)),
    # Paddle 2 leaves a sum of empty tensors unset.
    "add_n": op(lambda x, y: [P.add_n([x, y, x]), P.add_n([y])], i64(NONE, 2), i64(NONE, 2)).only(3),
    "clip_one_side": op(lambda *xs: [[x.clip(min=-1), x.clip(max=2)] for x in xs], f64(N, 4), i32(6), i64(6)),
    "clip_edges": op(lambda x: [x.clip(-1, 2), x.clip(min=0)], EDGES),
    "where_broadcasts": op(lambda c, x, y: [P.where(c, x, y), P.where(c, 1.0, 2.0)], flags(3, 1), i64(4), i64(2, 1, 1)),
    "circular_edges": each(CIRCULAR, EDGES),
    "circular_f64": each(CIRCULAR, f64.within(-1, 1)(N, 5)),
    "hyperbolic_edges": each(HYPERBOLIC, EDGES),
    "hyperbolic_0d": each(HYPERBOLIC, f64()),
    "logarithms_edges": each(LOGARITHMS, EDGES),
    "logarithms_integers": each(LOGARITHMS, i32.within(1, 9)(N, 3)),
    "roots_edges": each(ROOTS, EDGES),
    "roundings_edges": each(ROUNDINGS, EDGES),
    "roundings_integers": each((P.trunc, P.abs, P.square), i64(N, 3)),
    "round_decimals": op(lambda x, i: [P.round(x, 2), P.round(x * 99, -1), P.round(i, -1)], f64(9), i32(9)).only(3),
    "functions_of_integers": each((*CIRCULAR, *HYPERBOLIC, P.sqrt, P.rsqrt, P.floor, P.ceil), i64(7)).only(3),
    "logit": op(lambda x: [P.logit(x), P.logit(x, 0.1)], f32.holding([-1, 0, 0.05, 0.5, 0.95, 1, 2])),
    "ramps_edges": each(RAMPS, FINITE_EDGES),
    "ramps_f64_0d": each(RAMPS + SHRINKS, f64()),
    "smooth_edges": each(SMOOTH, FINITE_EDGES),
    "smooth_empty": each(SMOOTH, f64(NONE, 3)),
    "shrinks_at_threshold": op(lambda x: [[f(x), f(x, 1.5)] for f in SHRINKS], FINITE_EDGES),
    "activation_slopes": op(lambda x: [F.elu(x, -0.5), F.celu(x, 0.3), F.leaky_relu(x, 1.5)], f32(N, 8)),
    "activation_bounds": op(lambda x: [F.hardtanh(x, 1, 2), F.hardsigmoid(x, 0.5, 0.1), F.selu(x, 2, 0.5)], f32(9)),
    "activation_curves": op(lambda x: [F.softplus(x, 0.5, 1), F.gelu(x, True), P.stanh(x, 2, 3)], f64(N, 8)),
    "classify": op(lambda *xs: [[x.isnan(), x.isinf(), x.isfinite()] for x in xs], EDGES, i64(N), f64()),
    "isclose": op(lambda x: [P.isclose(x, x + 0.1, 0.05, 0.0), P.allclose(x, x, equal_nan=True)], EDGES),
    "equal_all_sizes": op(P.equal_all, i32.holding([1, 2], [1, 2, 3]), i32.holding([1, 2], [1])),
    # Paddle 2 cuts the bits off in a cast to f16, where Pirogue rounds.
    "cast_from_f64": op(lambda x: [x.astype(dtype) for dtype in DTYPES], f64.within(0, 100)(N, 4)).only(3),
    "cast_from_i16": op(lambda x: [x.astype(dtype) for dtype in DTYPES], i16.within(-999, 999)(N, 4)),
    "half_arithmetic": op(lambda x, y: [x * 0.3 + 1, P.concat([x, y]), x > y], f16(4), f16(4)).in_half_precision(),
    "full_dtypes": op(
        lambda x: [[P.full([2, 0], 1, t), P.full([], 3, t), P.full_like(x, 2, t)] for t in DTYPES[4:]], f32(N)
    ),
    "full_tensor_value": op(
        lambda n, x: [P.full([n, 2], x, "float64"), P.ones([n], "bool")], i32.holding(2, 0), f32(1)
    ),
    "arange_down": op(
        lambda a, b: [P.arange(a, b, -2, "int32"), P.arange(b, a)], i32.holding(7, 2), i32.holding(-2, 2)
    ),
    "arange_fractions": op(lambda x: [x + P.arange(0, 1, 0.1, "float32"), P.arange(1, 1.3, 0.1, "float64")], f32()),
    "linspace": op(lambda n: [P.linspace(3, -4, n, t) for t in ("int64", "float64")], i32.holding([6], [1])),
    "eye": op(lambda n: [P.eye(n, 3, "int32"), P.eye(n), P.eye(0, 2)], i64.holding([2], [4])),
    "literals": op(lambda x: [x + P.assign(np.array([2**60 + 1, -1])), P.assign(np.array([True, False]))], i64(2)),
    "legacy_axis": op(lambda x, y: legacy("elementwise_div", {"X": y, "Y": x}, axis=1), positive(N, 3, 4), f32(3)).only(
        2
    ),
    "legacy_soft_relu": op(lambda x: legacy("soft_relu", {"X": x}, threshold=0.5), fraction(N, 3)).only(2),
    "gamma_functions": op(
        lambda x: [P.lgamma(x), P.digamma(x), [P.polygamma(x, n) for n in (1, 2, 5)]], f64.within(-6, 30)(N, 40)
    ),
    "gamma_poles": op(
        lambda x: [P.lgamma(x), P.polygamma(x[:4], 1)], f32.holding([0, -1, 1, 2, 1e-20, 1e30, np.inf, -np.inf, np.nan])
    ),
    "incomplete_gamma": op(
        lambda a, x: [P.gammaincc(a, x), P.gammainc(a * 40, x * 40), P.gammaln(a), P.multigammaln(a + 2, 3)],
        f64.within(0.01, 9)(30),
        f64.within(0.01, 9)(30),
    ).only(3),
    "bessel": op(lambda x: [f(x) for f in (P.i0, P.i0e, P.i1, P.i1e)], f64.within(-40, 40)(N, 40)),
    "erfinv": op(P.erfinv, f32.holding([-1, -0.9999999, -0.9, -1e-6, 0, 0.3, 0.99, 1, 2, np.nan])),
    "copysign": op(
        lambda x, i: [P.copysign(x[:-1], x[:-1].flip(0)), P.signbit(x[:-1]), P.isneginf(x), P.copysign(i, i.flip(0))],
        EDGES,
        i32(7),
    ).only(3),
    "nextafter": op(
        lambda x, y: [(P.nextafter(z, z.flip(0)) - z) * 1e20 for z in (x, y)],
        f32.holding([1, 0.5, -2, 3.3, 7, -0.25]),
        f64.holding([1, 4, -2, 3.3, 0.1]),
    ),
    "shifts": op(
        lambda x, y, n: [
            [f(z, n.astype(z.dtype), a) for f in (P.bitwise_left_shift, P.bitwise_right_shift) for a in (False, True)]
            for z in (x, y)
        ],
        i8(N, 9),
        i64(N, 9),
        i32.holding([-1, 0, 1, 2, 7, 8, 62, 63, 64]),
    ).only(3),
    "trunc_divide": op(
        lambda x, i: [P.divide(z, z * 0 + 2, rounding_mode="trunc") for z in (x, i)], f32(N, 4), i32(9)
    ).only(3),
    "logspace": op(lambda x: [x * P.logspace(-1, 2, 5, 3), P.logspace(0, 3, 4, 2, "int32")], f32(5)),
}
