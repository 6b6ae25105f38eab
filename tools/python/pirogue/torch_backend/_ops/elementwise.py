"""Element-wise ops, with PyTorch's promotion of dtypes."""

import math
import operator
from collections.abc import Callable
from functools import partial

import torch
from torch.fx import map_arg

from ..._graph import Term
from .._lowering import DTYPES, Call, example_of, is_scalar, lowers
from .._terms import Operand, apply, checked, is_float, is_nan, require, select, wide

aten = torch.ops.aten


def operand(c: Call, value: Operand) -> Term:
    """In the dtype in which the op computes. Bools are counted with, and any count but 0 is true."""
    return c.term(c.term(value), "int32") if c.dtype == "bool" else c.term(value, wide(c.dtype))


def overloads(name: str) -> list[object]:
    packet = getattr(aten, name)
    kinds = ("Tensor", "Scalar") if "Tensor" in packet.overloads() else ("default",)
    return [getattr(packet, kind) for kind in kinds]


def add_formula(name: str, formula: Callable[..., Term]) -> None:
    lowers(*overloads(name))(lambda c, *values: formula(*(operand(c, each) for each in values)))


def add_bitwise(name: str, formula: Callable[..., Term]) -> None:
    """The logical ops give bools, so their operands become bools."""
    lowers(*overloads(f"bitwise_{name}"), *overloads(f"logical_{name}"))(
        lambda c, *values: formula(*map(c.term, values))
    )


def add_comparison(name: str) -> None:
    @lowers(*overloads(name))
    def rule(c: Call, left: Term, right: Operand) -> object:
        examples = map_arg(c.node.args, example_of)
        # Only the kind of a number counts, and asking for a symbolic one's value would specialise the graph to it.
        kinds = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}
        common = torch.result_type(*(kinds.get(type(each), each) if is_scalar(each) else each for each in examples))
        require(common in DTYPES, f"Pirogue has no {common}")
        return getattr(operator, name)(c.term(left, DTYPES[common]), c.term(right, DTYPES[common]))


def add_rounding(name: str, formula: Callable[[Term], Term]) -> None:
    add_formula(name, lambda x: formula(x) if is_float(x.dtype) else x)


def scaled(c: Call, value: Operand, factor: Operand) -> Term:
    is_one = not isinstance(factor, Term) and factor == 1
    return operand(c, value) if is_one else operand(c, value) * operand(c, factor)


def nonzero_divisor(x: Term) -> Term:
    return x if is_float(x.dtype) else checked(x, x != 0, "ZeroDivisionError")


@lowers(*overloads("add"))
def add(c: Call, left: Operand, right: Operand, alpha: Operand) -> Term:
    return operand(c, left) + scaled(c, right, alpha)


@lowers(*overloads("sub"))
def subtract(c: Call, left: Operand, right: Operand, alpha: Operand) -> Term:
    return operand(c, left) - scaled(c, right, alpha)


@lowers(aten.div.Tensor_mode, aten.div.Scalar_mode)
def divide_and_round(c: Call, left: Operand, right: Operand, mode: str | None) -> Term:
    x, y = operand(c, left), nonzero_divisor(operand(c, right))
    if mode is None:
        return x / y
    if not is_float(x.dtype):
        return x // y if mode == "floor" else apply("div", x, y)  # `tensor.div` truncates.
    if mode == "trunc":
        return apply("trunc", operand(c, c.term(x / y)))
    # PyTorch floors the exact quotient, so 1 // 0.1 is 9, where `tensor.floor_div` floors the rounded one.
    remainder = apply("fmod", x, y)
    quotient = apply("round", (x - remainder) / y)
    return select(y == 0, x / y, select((remainder != 0) & ((remainder < 0) != (y < 0)), quotient - 1, quotient))


@lowers(aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor, aten.pow.Scalar)
def power(c: Call, base: Operand, exponent: Operand) -> Term:
    x = operand(c, base)
    if not isinstance(exponent, Term):
        if exponent in (1, 2, 3):
            return x if exponent == 1 else x * x if exponent == 2 else x * x * x
        if exponent in (0.5, -0.5):
            return apply("sqrt", x) if exponent > 0 else 1 / apply("sqrt", x)
        require(is_float(c.dtype) or exponent >= 0, "PyTorch refuses a negative power of integers")
    require(c.dtype != "bool", "Pirogue has no powers of booleans")
    return x ** operand(c, exponent)


@lowers(aten.clamp.default, aten.clamp.Tensor)
def clamp(c: Call, value: Term, low: Operand | None, high: Operand | None) -> Term:
    x = operand(c, value)
    x = x if low is None else apply("max", x, operand(c, low))
    return x if high is None else apply("min", x, operand(c, high))


@lowers(aten.gelu.default)
def gelu(c: Call, x: Term, approximate: str) -> Term:
    return apply("gelu", x, approximate=approximate == "tanh")


@lowers(aten.where.self)
def where(c: Call, condition: Term, then: Term, otherwise: Term) -> Term:
    return select(c.term(condition, "bool"), c.term(then), c.term(otherwise))


@lowers(aten.isnan.default)
def find_nans(c: Call, x: Term) -> Term:
    return is_nan(x)


@lowers(aten.isinf.default)
def find_infinities(c: Call, x: Term) -> Term:
    return abs(x if is_float(x.dtype) else c.term(x, "float32")) == math.inf


for same in ("mul", "neg", "abs", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf", "atan2"):
    add_formula(same, partial(apply, same))
for same in ("tan", "asin", "acos", "atan", "relu", "sigmoid", "silu"):
    add_formula(same, partial(apply, same))
add_formula("div", operator.truediv)
add_formula("true_divide", operator.truediv)
add_formula("remainder", lambda x, y: x % nonzero_divisor(y))
add_formula("fmod", lambda x, y: apply("fmod", x, nonzero_divisor(y)))
add_formula("maximum", partial(apply, "max"))
add_formula("minimum", partial(apply, "min"))
add_formula("reciprocal", lambda x: 1 / x)
add_formula("rsqrt", lambda x: 1 / apply("sqrt", x))
add_formula("log2", lambda x: apply("log", x) / math.log(2))
add_formula("log10", lambda x: apply("log", x) / math.log(10))
add_formula("sign", lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype))
add_rounding("floor", partial(apply, "floor"))
add_rounding("ceil", partial(apply, "ceil"))
add_rounding("round", partial(apply, "round", half_to_even=True))
add_rounding("trunc", partial(apply, "trunc"))
for bitwise in ("and", "or", "xor", "not"):
    add_bitwise(bitwise, partial(apply, bitwise))
for comparison in ("lt", "le", "gt", "ge", "eq", "ne"):
    add_comparison(comparison)


lowers(torch.ops.prims.fma.default)(lambda c, a, b, addend: operand(c, a) * operand(c, b) + operand(c, addend))
