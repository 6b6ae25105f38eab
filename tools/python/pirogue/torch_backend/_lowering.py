"""Turning the nodes of an FX graph into terms, by the rule that each op has."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch._inductor.config
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule, Node, map_arg

from .._arrays import NAMES, dtype_named
from .._core import Error
from .._graph import Graph, Term
from ._exchange import Lent, expression_of, inverse
from ._terms import Operand, UnsupportedError, cast, known_shape, rank, require, reshape, size, term_of, transpose

Rule = TypeVar("Rule", bound=Callable[..., object])

RULES: dict[object, Callable[..., object]] = {}
DTYPES = {getattr(torch, name): name for name in NAMES.values()}
SCALAR_DTYPES = {
    **dict.fromkeys((bool, torch.SymBool), "bool"),
    **dict.fromkeys((int, torch.SymInt), "int64"),
    **dict.fromkeys((float, torch.SymFloat), "float64"),
}


def lowers(*ops: object) -> Callable[[Rule], Rule]:
    """A rule takes a `Call` and every argument of the op's schema, in order. What it gives is cast as needed."""

    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def example_of(node: Node) -> Any:  # noqa: ANN401
    """The fake tensor or symbolic number that PyTorch traced for `node`."""
    return node.meta.get("val")


def is_scalar(example: object) -> bool:
    return type(example) in SCALAR_DTYPES


def dtype_of(example: Any) -> str:  # noqa: ANN401
    if is_scalar(example):
        return SCALAR_DTYPES[type(example)]
    require(isinstance(example, torch.Tensor), f"it involves a {type(example).__name__}")
    require(example.layout is torch.strided and not example.is_nested, "a tensor is sparse or nested")
    require(example.device.type in ("cpu", "cuda"), f"a tensor is on {example.device}")
    require(example.dtype in DTYPES, f"Pirogue has no {example.dtype}")
    return DTYPES[example.dtype]


def fixed_size(traced: object) -> int | None:
    expression = expression_of(traced)
    return int(expression) if isinstance(expression, int) or expression.is_Integer else None


def attribute_of(node: Node) -> Any:  # noqa: ANN401
    return operator.attrgetter(node.target)(node.graph.owning_module)


def arguments_of(node: Node) -> tuple[Any, ...]:
    if not isinstance(node.target, torch._ops.OpOverload):
        require(not any(node.kwargs.values()), f"it is given {', '.join(node.kwargs)}")
        return tuple(node.args)
    rest = node.target._schema.arguments[len(node.args) :]
    return (*node.args, *(node.kwargs.get(each.name, each.default_value) for each in rest))


def conformed(graph: Graph, result: Any, example: Any) -> Any:  # noqa: ANN401
    """Gives a rule's result the dtype that PyTorch traced, and each size that PyTorch knows and Pirogue does not."""
    if result is None or example is None:
        return None
    if isinstance(example, list | tuple):
        return [conformed(graph, *pair) for pair in zip(result, example, strict=True)]
    if is_scalar(example) and not isinstance(result, Term):
        return result
    term = cast(term_of(graph, result), dtype_of(example))
    wanted = [] if is_scalar(example) else [fixed_size(each) for each in example.shape]
    mismatch = f"Pirogue would give {term} for a shape of {wanted}"
    require(rank(term) == len(wanted), mismatch)
    pairs = list(zip(known_shape(term), wanted, strict=True))
    require(all(None in pair or pair[0] == pair[1] for pair in pairs), mismatch)
    if all(found is not None or traced is None for found, traced in pairs):
        return term
    return reshape(term, [size(term, axis) if traced is None else traced for axis, traced in enumerate(wanted)])


class Lowering:
    """One Pirogue graph, and the names that it has given to PyTorch's symbolic sizes."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.seeds: list[str] = []
        """The inputs that take a new seed on each call."""
        self.input_sizes: dict[object, Operand] = {}
        self._size_names: dict[object, str] = {}

    def input(self, name: str, example: torch.Tensor, order: Sequence[int] = ()) -> Term:
        """A term for a number, or for a tensor that is passed with its axes in `order`."""
        dtype = dtype_of(example)
        if is_scalar(example):
            return self.graph.input(name, dtype, [])
        order = order or range(example.dim())
        sizes = [example.shape[axis] for axis in order]
        term = self.graph.input(name, dtype, [self._stated(each) for each in sizes])
        for axis, each in enumerate(sizes):
            if fixed_size(each) is None and expression_of(each) not in self.input_sizes:
                self.input_sizes[expression_of(each)] = size(term, axis)
        return transpose(term, inverse(order))

    def variable(self, name: str, example: torch.Tensor, order: Sequence[int]) -> tuple[Term, Term]:
        """A state variable whose memory each call lends, with its axes in `order`; and the tensor that it holds."""
        sizes = [int(example.shape[axis]) for axis in order or range(example.dim())]
        term = Term(self.graph, self.graph._graph.lent_state(name, dtype_named(dtype_of(example)), sizes))
        return term, transpose(term, inverse(order))

    def new_seed(self) -> Term:
        """It fails inside a loop, each trip of which would draw the same numbers."""
        require(not torch._inductor.config.fallback_random, "fallback_random is set")
        seed = self.graph.input(name := f"@seed{len(self.seeds)}", "int64", [])
        self.seeds.append(name)
        return seed

    def known(self, node: Node) -> Operand | None:
        """A number as a size of some input, where it is one: Pirogue then follows it as a symbol."""
        example = example_of(node)
        if not isinstance(example, torch.SymInt):
            return None
        fixed = fixed_size(example)
        return self.input_sizes.get(expression_of(example)) if fixed is None else fixed

    def lower(self, node: Node, value_of: Callable[[Node], object]) -> object:
        if node.op == "get_attr":
            return self._constant(attribute_of(node))
        require(node.target in RULES, "Pirogue has no such op")
        require("val" in node.meta or node.target is operator.getitem, "PyTorch has not traced its result")
        require(node.kwargs.get("generator") is None, "it has a generator of its own")
        result = RULES[node.target](Call(self, node), *map_arg(arguments_of(node), value_of))
        known = self.known(node)
        return conformed(self.graph, result, example_of(node)) if known is None else known

    def inline(self, module: GraphModule, operands: Sequence[object]) -> tuple[Term, ...]:
        """Adds a branch or the body of a loop."""
        values: dict[Node, Any] = {}
        for node, operand in zip(module.graph.find_nodes(op="placeholder"), operands, strict=True):
            values[node] = conformed(self.graph, operand, example_of(node)) if "val" in node.meta else operand
        assertions = []
        for node in module.graph.nodes:
            if node.target is torch.ops.aten._assert_scalar.default:
                assertions.append(map_arg(node.args, values.__getitem__))
            elif node.op not in ("placeholder", "output"):
                try:
                    values[node] = self.lower(node, values.__getitem__)
                except (Error, UnsupportedError) as error:
                    raise UnsupportedError(f"it holds {node.target}: {error}") from error
        given = map_arg(module.graph.output_node().args[0], values.__getitem__)
        results = [term_of(self.graph, each) for each in (given if isinstance(given, list | tuple) else [given])]
        for holds, message in assertions:
            results = [
                self.graph.op("tensor.check", each, term_of(self.graph, holds), message=message) for each in results
            ]
        return tuple(results)

    def _stated(self, traced: object) -> int | str:
        fixed = fixed_size(traced)
        if fixed is not None:
            return fixed
        return self._size_names.setdefault(expression_of(traced), f"n{len(self._size_names)}")

    def _constant(self, value: object) -> object:
        if isinstance(value, GraphModule):
            return value
        dtype_of(value)
        with unset_fake_temporarily():
            return self.graph.constant(Lent(value))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Call:
    """What a rule knows of the node that it lowers, beside its arguments."""

    lowering: Lowering
    node: Node

    @property
    def graph(self) -> Graph:
        return self.lowering.graph

    @property
    def dtype(self) -> str:
        """That of the result, or of the first."""
        example = example_of(self.node)
        return dtype_of(example[0] if isinstance(example, list | tuple) else example)

    def term(self, value: Operand, dtype: str | None = None) -> Term:
        """By default, in the result's dtype."""
        return term_of(self.graph, value, dtype or self.dtype)
