"""Losses, optimizers and schedules. They are built from the graph's own ops, so a whole step is one program."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypedDict

from numpy.typing import ArrayLike

from . import _core
from ._graph import Term

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "adam",
    "adamw",
    "cosine_decay",
    "cross_entropy",
    "ctc_loss",
    "logits_of",
    "mean_squared_error",
    "sgd",
    "step_decay",
    "warmup",
]


def built(function: Callable[..., _core.Term], first: Term, *others: Term | ArrayLike, **settings: object) -> Term:
    graph = first.graph
    return Term(graph, function(*graph._unwrap((first, *others)), *settings.values()))


def cross_entropy(logits: Term, labels: Term | ArrayLike) -> Term:
    """The mean over all rows, for logits[..., class] and labels[...]. A row with a negative label is left out."""
    return built(_core.cross_entropy, logits, labels)


def ctc_loss(
    logits: Term, labels: Term | ArrayLike, lengths: Term | ArrayLike, steps: Term | None = None, blank: int = 0
) -> Term:
    """The mean over the batch, for logits[batch, step, class] and labels[batch, token], whose row i has `lengths[i]`.

    By default every step counts. A label that is too long for its steps costs 0.
    """
    counts = None if steps is None else logits.graph._term(steps)._term
    return built(_core.ctc_loss, logits, labels, lengths, steps=counts, blank=blank)


def mean_squared_error(found: Term, wanted: Term | ArrayLike) -> Term:
    return built(_core.mean_squared_error, found, wanted)


def logits_of(probabilities: Term) -> Term:
    """For a model that ends in a softmax. A probability of 0 gives a finite logit."""
    return built(_core.logits_of, probabilities)


def warmup(step: Term, count: int) -> Term:
    """A factor of a learning rate that rises from 1 / `count` to 1 in `count` steps. `Graph.steps` gives the step."""
    return built(_core.warmup, step, count=count)


def cosine_decay(step: Term, count: int) -> Term:
    """A factor that falls from 1 to 0 in `count` steps, along half a cosine."""
    return built(_core.cosine_decay, step, count=count)


def step_decay(step: Term, every: int, factor: float) -> Term:
    """A factor that is multiplied by `factor` after each `every` steps."""
    return built(_core.step_decay, step, every=every, factor=factor)


class Settings(TypedDict, total=False):
    weight_decay: float
    """AdamW shrinks the weights by it, and the others add it to the gradients. By default, 0."""
    clip_value: float | None
    """A bound on each element of a gradient."""
    clip_norm: float | None
    """A bound on the norm of all gradients together, after `clip_value`."""


class SgdSettings(Settings, total=False):
    momentum: float
    nesterov: bool


class AdamSettings(Settings, total=False):
    """By default, 0.9, 0.999 and 1e-8."""

    beta1: float
    beta2: float
    epsilon: float


def minimize(
    method: _core.Method, loss: Term, weights: Mapping[str, Term], rate: Term | float, settings: Mapping[str, object]
) -> None:
    graph, optimizer = loss.graph, _core.Optimizer()
    known = (SgdSettings if method is _core.Method.sgd else AdamSettings).__annotations__
    if unknown := settings.keys() - known.keys():
        raise TypeError(f"{method.name} has no setting {', '.join(sorted(unknown))}; it has {', '.join(known)}")
    if not isinstance(weights, Mapping):
        raise TypeError(f"weights is a dict from names to state variables, not {type(weights).__name__}")
    for name, value in {"method": method, "rate": graph._term(rate, _core.DType.f64)._term, **settings}.items():
        setattr(optimizer, name, value)
    variables = {name: graph._term(weight)._term for name, weight in weights.items()}
    _core.minimize(graph._graph, graph._term(loss)._term, variables, optimizer)


def sgd(loss: Term, weights: Mapping[str, Term], rate: Term | float, **settings: Unpack[SgdSettings]) -> None:
    """Has each call take one step down the gradient of `loss`. `weights` are state variables, by their names."""
    minimize(_core.Method.sgd, loss, weights, rate, settings)


def adam(loss: Term, weights: Mapping[str, Term], rate: Term | float, **settings: Unpack[AdamSettings]) -> None:
    minimize(_core.Method.adam, loss, weights, rate, settings)


def adamw(loss: Term, weights: Mapping[str, Term], rate: Term | float, **settings: Unpack[AdamSettings]) -> None:
    minimize(_core.Method.adamw, loss, weights, rate, settings)
