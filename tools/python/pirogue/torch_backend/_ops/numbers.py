"""Sizes, and Python's arithmetic on symbolic numbers."""

import operator
from collections.abc import Callable, Sequence

import torch

from ..._graph import Term
from .._lowering import Call, lowers
from .._terms import Operand, Size, apply, checked, fixed, is_float, product, require, shape, size, term_of

aten = torch.ops.aten


@lowers(operator.getitem)
def item_of_results(c: Call, results: Sequence[object], index: int) -> object:
    return results[index]


@lowers(aten.sym_size.int)
def size_of_axis(c: Call, x: Term, axis: int) -> Size:
    return size(x, axis)


@lowers(aten.sym_numel.default)
def element_count(c: Call, x: Term) -> Size:
    return product(shape(x))


@lowers(aten._local_scalar_dense.default)
def item(c: Call, x: Term) -> Term:
    return x.reshape()


@lowers(torch.sym_float)
def to_float(c: Call, x: Operand) -> Term:
    return c.term(x)


@lowers(torch.sym_sum)
def sum_of_sizes(c: Call, sizes: Sequence[Size]) -> Size:
    return sum(sizes)


@lowers(operator.truediv, operator.floordiv, operator.mod)
def divide(c: Call, left: Operand, right: Operand) -> Term:
    require(c.node.target is operator.truediv or not is_float(c.dtype), "it rounds a quotient of floats")
    divisor = c.term(right)
    quotient: Term = c.node.target(c.term(left), divisor)
    # A check would hide from Pirogue what it knows of a size.
    return checked(quotient, divisor != 0, "division by zero") if isinstance(right, Term) else quotient


@lowers(operator.pow)
def power(c: Call, base: Operand, exponent: Operand) -> Operand:
    if is_float(c.dtype):
        return c.term(base) ** c.term(exponent)
    return product([c.term(base)] * fixed(exponent, "its exponent"))


def add_arithmetic(target: object, formula: Callable[..., Term]) -> None:
    lowers(target)(lambda c, *numbers: formula(*map(c.term, numbers)))


def add_comparison(compare: Callable[[Term, Term], Term]) -> None:
    @lowers(compare)
    def rule(c: Call, *numbers: Operand) -> Term:
        terms = [term_of(c.graph, each) for each in numbers]
        dtype = "float64" if any(is_float(each.dtype) for each in terms) else "int64"
        return compare(*(c.term(each, dtype) for each in terms))


for function in (operator.add, operator.sub, operator.mul, operator.neg, operator.and_, operator.or_):
    add_arithmetic(function, function)
add_arithmetic(torch.sym_not, operator.invert)
add_arithmetic(torch.sym_max, lambda a, b: apply("max", a, b))
add_arithmetic(torch.sym_min, lambda a, b: apply("min", a, b))
for comparison in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne):
    add_comparison(comparison)
