"""Building a program from ops, with `cond` and `while_loop` for control flow."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Literal, NoReturn, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _core
from ._arrays import NAMES, as_tensor, dtype_named
from ._core import DType, Error
from ._model import Model, by_name, open_shape
from ._options import Options, core_options, listed

if TYPE_CHECKING:
    from typing_extensions import Unpack

FLOATS = DType.f16, DType.bf16, DType.f32, DType.f64
LARGEST = 2**63 - 1


def binary(name: str, *, swapped: bool = False) -> Callable[[Term, Term | ArrayLike], Term]:
    def apply(term: Term, other: Term | ArrayLike) -> Term:
        return term.graph.op(name, *((other, term) if swapped else (term, other)))

    return apply


def both_ways(name: str) -> tuple[Callable[[Term, Term | ArrayLike], Term], Callable[[Term, Term | ArrayLike], Term]]:
    return binary(name), binary(name, swapped=True)


class Term:
    """A tensor of a graph that is being built. Its operators broadcast as NumPy's do, but convert no dtype."""

    def __init__(self, graph: Graph, term: _core.Term) -> None:
        self.graph = graph
        self._term, self._scope = term, graph._scopes[-1]
        # The value may be gone once its scope is closed, so it is asked now.
        self._dtype, self._type = term.dtype(), term.type()
        self.dtype = NAMES[self._dtype]
        self.shape = open_shape(term.shape())

    __array_ufunc__ = None  # So `array + term` comes here.
    __add__, __radd__ = both_ways("tensor.add")
    __sub__, __rsub__ = both_ways("tensor.sub")
    __mul__, __rmul__ = both_ways("tensor.mul")
    __floordiv__, __rfloordiv__ = both_ways("tensor.floor_div")
    __mod__, __rmod__ = both_ways("tensor.mod")
    __pow__, __rpow__ = both_ways("tensor.pow")
    __matmul__, __rmatmul__ = both_ways("tensor.matmul")
    __and__, __rand__ = both_ways("tensor.and")
    __or__, __ror__ = both_ways("tensor.or")
    __xor__, __rxor__ = both_ways("tensor.xor")
    __lt__, __gt__ = both_ways("tensor.less")
    __le__, __ge__ = both_ways("tensor.less_equal")
    __eq__ = binary("tensor.equal")  # type: ignore[assignment]
    __ne__ = binary("tensor.not_equal")  # type: ignore[assignment]

    def __truediv__(self, other: Term | ArrayLike) -> Term:
        return self._divide(self, other)

    def __rtruediv__(self, other: Term | ArrayLike) -> Term:
        return self._divide(other, self)

    def __neg__(self) -> Term:
        return self.graph.op("tensor.neg", self)

    def __abs__(self) -> Term:
        return self.graph.op("tensor.abs", self)

    def __invert__(self) -> Term:
        return self.graph.op("tensor.not", self)

    def __bool__(self) -> NoReturn:
        raise TypeError("a term has no value until the model runs: use Graph.cond or Graph.while_loop")

    def __iter__(self) -> NoReturn:
        raise TypeError("a term cannot be unpacked or iterated over: index it")

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Term:
        """NumPy's basic indexing, where an integer or a bound of a slice may be a term of rank 0.

        One index may be a list, an array or a term of integers, if no other is an integer.
        """
        term, axis, indices = self, 0, key if isinstance(key, tuple) else (key,)
        picks = [index for index in indices if index is not None and index is not ... and not isinstance(index, slice)]
        if sum(index is ... for index in indices) > 1:
            raise TypeError("an index has at most one `...`")
        for index in indices:
            if index is ...:
                axis += self._rank() - sum(each is not None and each is not ... for each in indices)
                continue
            if len(picks) == 1 and isinstance(index, list | np.ndarray | Term) and not is_scalar(index):
                rows = self.graph._term(index)
                if rows._dtype not in (DType.i32, DType.i64):
                    raise TypeError(f"a list of indices holds int32 or int64, not {rows.dtype}")
                term = self.graph.op("tensor.gather", term, rows, axis=axis)
                axis += rows._rank()
                continue
            if index is None:
                term = self.graph.op("tensor.unsqueeze", term, axes=[axis])
            elif isinstance(index, slice):
                term = term if index.start is index.stop is index.step is None else term._slice(axis, index)
            else:
                term = self.graph.op("tensor.gather", term, self._integer(index), axis=axis)
                continue
            axis += 1
        return term

    def __repr__(self) -> str:
        return f"<pirogue.Term {self._type}>"

    @property
    def T(self) -> Term:
        """With its axes in reverse order."""
        return self.graph.op("tensor.transpose", self, perm=list(reversed(range(self._rank()))))

    def astype(self, dtype: DTypeLike) -> Term:
        return self.graph.op("tensor.cast", self, to=dtype_named(dtype))

    def reshape(self, *sizes: int) -> Term:
        return self.graph.op("tensor.reshape", self, np.array(sizes, np.int64))

    def reduce(self, kind: str, axes: Sequence[int] | None = None) -> Term:
        """`kind` is sum, mean, prod, min or max. The axes stay, with size 1; without any, the result has rank 0."""
        reduced = self.graph.op("tensor.reduce", self, kind=kind, axes=list(axes or []))
        return reduced if axes else reduced.reshape()

    def argmax(self, axis: int) -> Term:
        """The first index of the largest element, in int64. The axis stays, with size 1."""
        return self.graph.op("tensor.arg_reduce", self, kind="max", axis=axis)

    def size(self, axis: int) -> Term:
        """The size of an axis when the model runs, in int64 of rank 0."""
        return self.graph.op("tensor.shape", self)[axis]

    def _rank(self) -> int:
        if self.shape is None:
            raise Error(f"this needs a term of known rank, found {self._type}")
        return len(self.shape)

    def _integer(self, index: object) -> Term:
        if isinstance(index, Term) and index.shape == () and index._dtype in (DType.i32, DType.i64):
            return index if index._dtype is DType.i64 else index.astype("int64")
        if isinstance(index, bool) or not isinstance(index, int | np.integer):
            raise TypeError(f"an index is an integer, a slice, None or an integer term of rank 0, not {index!r}")
        return self.graph.constant(index, "int64")

    def _slice(self, axis: int, index: slice) -> Term:
        step = 1 if index.step is None else operator.index(index.step)
        whole = (0, LARGEST) if step > 0 else (-1, -LARGEST)
        start, stop = (
            self._integer(default if bound is None else bound).reshape(1)
            for bound, default in zip((index.start, index.stop), whole, strict=True)
        )
        return self.graph.op("tensor.slice", self, start, stop, axes=[axis], steps=[step])

    def _divide(self, left: Term | ArrayLike, right: Term | ArrayLike) -> Term:
        if self._dtype not in FLOATS:
            raise Error(f"/ takes floats, found {self._type}: use // or astype")
        return self.graph.op("tensor.div", left, right)


Terms = Term | Sequence[Term]
Index = int | slice | Term | list[int] | NDArray[Any] | EllipsisType | None


def is_scalar(index: list[int] | NDArray[Any] | Term) -> bool:
    return not isinstance(index, list) and index.shape == ()


def literal(value: Any) -> object:  # noqa: ANN401
    if isinstance(value, np.ndarray):
        return as_tensor(value).copy()
    if isinstance(value, np.dtype | type):
        return dtype_named(value)
    return value.item() if isinstance(value, np.generic) else value


class Graph:
    """A program that is being built, by one thread at a time. `options` are those of the models that it gives."""

    def __init__(self, **options: Unpack[Options]) -> None:
        self._options = core_options(options)
        self._graph = _core.Graph(self._options)
        self._scopes = [object()]

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str | None]) -> Term:
        """A size is a number, `None` for any, or a name, on which all inputs that have it must agree."""
        return Term(self, self._graph.input(name, dtype_named(dtype), [-1 if n is None else n for n in shape]))

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Term:
        """Copies `value`. Without `dtype`, Python's floats are float32 and its integers int64."""
        term = self._term(value, None if dtype is None else dtype_named(dtype))
        return term if dtype is None or term._dtype is dtype_named(dtype) else term.astype(dtype)

    def op(self, name: str, /, *operands: Term | ArrayLike, **attributes: object) -> Term:
        """Any op of one result and no region, by its whole name: `tensor.softmax`, `paddle.conv2d`, or a plug-in's.

        A plain number takes the dtype of the last term among the operands. A list of integers is int64, as sizes are.
        """
        results = self.results(name, *operands, **attributes)
        if len(results) != 1:
            raise Error(f"{name} has {len(results)} results: use Graph.results")
        return results[0]

    def results(self, name: str, /, *operands: Term | ArrayLike, **attributes: object) -> tuple[Term, ...]:
        """As `op`, for any number of results."""
        dtypes = [None, *(operand._dtype for operand in operands if isinstance(operand, Term))]
        terms = [self._term(each, dtypes[-1] if isinstance(each, int | float) else None)._term for each in operands]
        return self._wrap(self._graph.op(name, terms, {key: literal(value) for key, value in attributes.items()}))

    def call(self, model: Model, inputs: Mapping[str, object] | None = None) -> tuple[Term, ...]:
        """Inlines the source program of `model`, here or in a branch or a loop, and gives its outputs in order.

        An input is a term, or what `Model.run` takes. An optional one that is left out has its default. The graph
        shares the model's weights, and compiles them under its own options.

        A state variable is given like an input, and its next value follows the outputs, in the order of the names.
        One that the model only reads may be left out, and is then a constant.
        """
        if not isinstance(model, Model):
            raise TypeError(f"call takes a Model, not {type(model).__name__}")
        given = by_name(inputs, model.inputs)
        terms = {name: self._term(value)._term for name, value in given.items() if isinstance(value, Term)}
        arrays = model._tensors({name: value for name, value in given.items() if name not in terms})
        terms |= {name: self._graph.constant(tensor.copy()) for name, tensor in arrays.items()}
        return self._wrap(self._graph.call(model._compiled, terms))

    @overload
    def cond(self, condition: Term, then: Callable[[], Term], otherwise: Callable[[], Term]) -> Term: ...
    @overload
    def cond(self, condition: Term, then: Callable[[], object], otherwise: Callable[[], object]) -> Any: ...  # noqa: ANN401
    def cond(self, condition: Term, then: Callable[[], object], otherwise: Callable[[], object]) -> Any:
        """What `then()` gives if `condition` holds, or else what `otherwise()` gives: a term, or a tuple of them.

        The two must agree in number and dtypes. They may use the terms around them.
        """
        is_tuple = False

        def side(function: Callable[[], object]) -> list[_core.Term]:
            nonlocal is_tuple
            with self._scope():
                given = function()
                is_tuple = isinstance(given, tuple)
                return self._unwrap(given)

        results = self._wrap(_core.cond(self._term(condition)._term, lambda: side(then), lambda: side(otherwise)))
        return results if is_tuple else results[0]

    @overload
    def while_loop(
        self, holds: Callable[[Term], Term], step: Callable[[Term], object], state: Term | float
    ) -> Term: ...
    @overload
    def while_loop(
        self, holds: Callable[..., Term], step: Callable[..., object], state: tuple[Term | ArrayLike, ...]
    ) -> tuple[Term, ...]: ...
    def while_loop(self, holds: Callable[..., Term], step: Callable[..., object], state: object) -> object:
        """Replaces `state`, a term or a tuple, by `step(*state)` for as long as `holds(*state)`, and gives the last.

        A shape may change from trip to trip. Each function may be called several times, to build the loop.
        """

        def test(before: list[_core.Term]) -> _core.Term:
            with self._scope():
                return self._term(holds(*self._wrap(before)))._term

        def trip(before: list[_core.Term]) -> list[_core.Term]:
            with self._scope():
                return self._unwrap(step(*self._wrap(before)), [term.dtype() for term in before])

        results = self._wrap(_core.while_loop(test, trip, self._unwrap(state)))
        return results if isinstance(state, tuple) else results[0]

    def tune(
        self,
        model: Model,
        names: str | Iterable[str] | None = None,
        batch_norm: Literal["frozen", "trained"] = "frozen",
    ) -> dict[str, Term]:
        """Makes these weights of `model` state variables of the same names, which `call` reads from then on.

        Without names, it takes those of more than one element, but for the statistics of batch norms. A trained batch
        norm uses the statistics of each batch, and updates its running ones, which become state variables too.
        """
        if batch_norm not in ("frozen", "trained"):
            raise Error(f"batch_norm is 'frozen' or 'trained', not {batch_norm!r}")
        terms = self._graph.tune(model._compiled, None if names is None else listed(names), batch_norm == "trained")
        return {name: Term(self, term) for name, term in terms.items()}

    def steps(self) -> Term:
        """How many calls have ended before this one, in int64 of rank 0. It is the state variable `@STEPS@`."""
        return Term(self, self._graph.steps())

    def state(self, name: str, initial: ArrayLike) -> Term:
        """What a variable holds as a call begins. The first call finds a copy of `initial`."""
        return Term(self, self._graph.state(name, as_tensor(initial).copy()))

    def update(self, state: Term, value: Term) -> None:
        """Has the variable hold `value` once a call has ended. Until then, `state` reads as it did."""
        self._graph.update(self._term(state)._term, self._term(value)._term)

    @overload
    def gradient(self, outputs: Terms, inputs: Term, seeds: Terms = ()) -> Term: ...
    @overload
    def gradient(self, outputs: Terms, inputs: Sequence[Term], seeds: Terms = ()) -> tuple[Term, ...]: ...
    def gradient(self, outputs: Terms, inputs: Terms, seeds: Terms = ()) -> Term | tuple[Term, ...]:
        """For each of `inputs`, the gradient of the sum of `outputs` times their `seeds`, which by default are ones.

        It may be taken through any control flow, inside it, and of another gradient.
        """
        terms = [self._unwrap(each if isinstance(each, Term) else tuple(each)) for each in (outputs, inputs, seeds)]
        gradients = self._wrap(self._graph.gradient(*terms))
        return gradients[0] if isinstance(inputs, Term) else gradients

    def stop_gradient(self, x: Term) -> Term:
        """`x`, as a constant to any gradient."""
        return Term(self, self._graph.stop_gradient(self._term(x)._term))

    def compile(self, outputs: Mapping[str, Term]) -> Model:
        """The graph may be extended and compiled again."""
        terms = [(name, self._term(term)._term) for name, term in outputs.items()]
        return Model(self._graph.compile(terms), self._options)

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        self._scopes.append(object())
        try:
            yield
        finally:
            self._scopes.pop()

    def _term(self, value: object, dtype: DType | None = None) -> Term:
        if not isinstance(value, Term):
            return Term(self, self._graph.constant(as_tensor(value, dtype).copy()))
        if value.graph is not self:
            raise Error("a term belongs to another graph")
        if value._scope not in self._scopes:
            raise Error("a term that was made in a branch or a loop can leave it only by being returned")
        return value

    def _wrap(self, terms: list[_core.Term]) -> tuple[Term, ...]:
        return tuple(Term(self, term) for term in terms)

    def _unwrap(self, given: object, dtypes: Sequence[DType] = ()) -> list[_core.Term]:
        values = given if isinstance(given, tuple) else (given,)
        return [self._term(value, dtypes[i] if i < len(dtypes) else None)._term for i, value in enumerate(values)]
