"""The keywords with which a model is loaded."""

import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from numpy.typing import DTypeLike

from . import _core
from ._arrays import dtype_named

StrPath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """Each means what the command line's flag of that name does. `None` leaves the default."""

    device: str | None
    """By default, "cpu"."""
    precision: DTypeLike | None
    """"bf16" or "f16" to keep weights and activations in that type, or "int8" to quantise matmuls and 1x1
    convolutions. Inputs and outputs keep their dtypes."""
    weight_bits: int | None
    """8 or 4 to quantise the weights of matmuls and embeddings, as `--weights int8` and `--weights int4` do."""
    keep_float: Iterable[str] | None
    """Layers not to quantise, by the names that `pirogue compare` prints."""
    threads: int | None
    """For each call. By default, `OMP_NUM_THREADS`, or else what the CPU quota and affinity allow."""
    backends: Iterable[str] | None
    """Those to use beside "reference". By default, all."""
    plugins: Iterable[StrPath] | None
    optimize: bool | None
    tf32: bool | None
    weights: StrPath | None
    """Where they are, if not beside the program."""
    fetch: Iterable[str] | None
    """Variables to take as the outputs, in place of the model's own."""
    shapes: Mapping[str, Sequence[int | None]] | None
    """Sizes to fix for some inputs, with `None` or -1 for those that stay open."""
    startup: StrPath | None
    """A program whose run gives the weights, in place of those beside the model."""
    seed: int | None
    """For the random ops that have no seed of their own."""
    wrt: Iterable[str] | None
    """The variables to give gradients for too; with no names, the float inputs."""
    data_parallel: bool | None
    """Average the parameters' gradients over the ranks of an MPI job, each of which makes every call."""
    opset: int | None
    """For a model that is written as ONNX."""
    memory_limit: int | None
    """In bytes, for the weights and the tensors of all calls together. By default, what the machine has."""


def listed(items: Any) -> list[Any]:  # noqa: ANN401
    """One name alone is a list of one, and not of its letters."""
    return [items] if isinstance(items, str | os.PathLike) else list(items)


READERS: dict[str, Callable[[Any], object]] = {
    "device": str,
    "precision": dtype_named,
    "weight_bits": operator.index,
    "keep_float": listed,
    "threads": operator.index,
    "backends": listed,
    "plugins": lambda paths: [Path(path).absolute() for path in listed(paths)],
    "optimize": bool,
    "tf32": bool,
    "weights": Path,
    "fetch": listed,
    "shapes": lambda shapes: {name: [-1 if n is None else n for n in shape] for name, shape in shapes.items()},
    "startup": Path,
    "seed": operator.index,
    "wrt": listed,
    "data_parallel": bool,
    "opset": operator.index,
    "memory_limit": operator.index,
}


def core_options(options: Options) -> _core.Options:
    core = _core.Options()
    for name, value in options.items():
        if name not in READERS:
            raise TypeError(f"there is no option {name!r}; there are {', '.join(READERS)}")
        try:
            if value is not None:
                setattr(core, name, READERS[name](value))
        except (AttributeError, TypeError):
            raise TypeError(f"the option {name} cannot be {value!r}") from None
    return core


def portable(options: _core.Options) -> Options:
    """Those that a saved program does not already hold."""
    return {
        "device": options.device,
        "threads": options.threads,
        "backends": options.backends,
        "plugins": options.plugins,
        "optimize": options.optimize,
        "tf32": options.tf32,
        "data_parallel": options.data_parallel,
        "memory_limit": options.memory_limit,
    }
