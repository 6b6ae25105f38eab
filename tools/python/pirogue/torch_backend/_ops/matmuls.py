"""Matrix multiplication."""

import torch

from ..._graph import Term
from .._lowering import Call, lowers
from .._terms import Operand
from .elementwise import scaled

aten = torch.ops.aten


@lowers(aten.mm.default, aten.bmm.default)
def multiply(c: Call, left: Term, right: Term) -> Term:
    return left @ right


@lowers(aten.addmm.default)
def multiply_and_add(c: Call, bias: Term, left: Term, right: Term, beta: Operand, alpha: Operand) -> Term:
    result = scaled(c, left @ right, alpha)
    ignores_bias = not isinstance(beta, Term) and beta == 0  # Its NaNs too.
    return result if ignores_bias else result + scaled(c, bias, beta)
