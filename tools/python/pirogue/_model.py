"""Loading, running and converting models."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from . import _core
from ._arrays import NAMES, as_tensor
from ._core import Error, Interrupt
from ._device_arrays import DeviceArray, borrow_from_gpu, is_on_gpu
from ._options import Options, StrPath, core_options, listed, portable

if TYPE_CHECKING:
    from typing_extensions import Buffer, Unpack

Shape = tuple[int | None, ...]
Pullback = Callable[..., list[NDArray[Any]]]


def open_shape(sizes: list[int] | None) -> Shape | None:
    return None if sizes is None else tuple(None if size < 0 else size for size in sizes)


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    dtype: str
    """As NumPy names it, or "bfloat16"."""
    shape: Shape | None
    """With `None` for an open size; `None` if even the rank is open. A Paddle input takes other shapes too."""


@dataclass(frozen=True)
class Metadata:
    """What a model says about itself. A text that it lacks is empty, and a byte that is not UTF-8 is U+FFFD."""

    producer: str
    producer_version: str
    description: str
    domain: str
    graph_name: str
    graph_description: str
    version: int | None
    properties: dict[str, str]
    """ONNX's `metadata_props`, where a recogniser may keep its dictionary."""


def ports_of(ports: list[_core.Port]) -> tuple[Port, ...]:
    return tuple(Port(port.name, NAMES[port.dtype], open_shape(port.shape)) for port in ports)


def by_name(inputs: Mapping[str, object] | None, ports: Iterable[Port]) -> Mapping[str, object]:
    if not isinstance(inputs, Mapping | None):
        keys = [port.name for port in ports]
        raise TypeError(f"expected a dict with the keys {keys}, not {type(inputs).__name__}")
    return inputs or {}


class Model:
    """What `load` and `Graph.compile` give. It serves any input shapes, and any number of threads at once."""

    def __init__(self, compiled: _core.Model, options: _core.Options) -> None:
        self._compiled, self._options = compiled, options
        self._dtypes = {port.name: port.dtype for port in (*compiled.inputs(), *compiled.optional_inputs())}
        self.inputs = ports_of(compiled.inputs())
        self.optional_inputs = ports_of(compiled.optional_inputs())
        """Those that have a default, as an ONNX input with an initializer does."""
        self.outputs = ports_of(compiled.outputs())

    @property
    def metadata(self) -> Metadata:
        """A copy. `save`, `translate` and pickles keep the model's own, except in Paddle's formats."""
        return Metadata(**self._compiled.metadata())

    @property
    def stated_shapes(self) -> dict[str, tuple[int | str | None, ...]]:
        """What an ONNX file says of its inputs and outputs, with its names for the open sizes."""
        return self._compiled.stated_shapes()

    def run(
        self,
        inputs: Mapping[str, object] | None = None,
        *,
        max_trips: int | None = None,
        timeout: float | None = None,
        interrupt: Interrupt | None = None,
    ) -> list[NDArray[Any]]:
        """Gives the outputs in order, as arrays of the caller's own. bf16 comes as its bits, in uint16.

        An input is a NumPy array, any array that has `__dlpack__`, or plain numbers. It is never changed, and is copied
        only if it is not dense. A loop that makes more than `max_trips` trips is an error, and so is a run that is
        still going after `timeout` seconds, or when `interrupt` is set. Ctrl-C sets that too.
        """
        return self._compiled.run(self._tensors(by_name(inputs, self.inputs)), max_trips, timeout, interrupt)

    def run_on_device(
        self,
        inputs: Mapping[str, object] | None = None,
        *,
        stream: int = 0,
        max_trips: int | None = None,
        timeout: float | None = None,
        interrupt: Interrupt | None = None,
    ) -> list[DeviceArray]:
        """As `run`, for a model on `cuda`. Inputs may be dense arrays on the GPU, and the outputs stay there.

        `stream` is the handle of the caller's CUDA stream. The outputs are freed in its order, so it must outlive them.
        """
        given = by_name(inputs, self.inputs)
        on_gpu = {name: borrow_from_gpu(name, value, stream) for name, value in given.items() if is_on_gpu(value)}
        tensors = self._tensors({name: value for name, value in given.items() if name not in on_gpu}) | on_gpu
        outputs = self._compiled.run_on_gpu(tensors, [*on_gpu], stream, max_trips, timeout, interrupt)
        return [DeviceArray(output) for output in outputs]

    def session(self, carry: Mapping[str, str] | None = None) -> Session:
        """Begins a sequence of calls, in which each output that `carry` names becomes that input of the next call.

        So does each output `present.X`, if there is an input `past_key_values.X`.
        """
        pairs = (carry or {}).items() if isinstance(carry, Mapping | None) else None
        if pairs is None or not all(isinstance(name, str) for pair in pairs for name in pair):
            raise TypeError(f"carry is a dict from the names of outputs to those of inputs, not {carry!r}")
        return Session(self, self._compiled.session([_core.Carry(*pair) for pair in pairs]))

    def state(self) -> dict[str, NDArray[Any]]:
        """A copy of each variable that lasts from call to call, such as the parameters of a program that is trained."""
        return self._compiled.state()

    def set_state(self, values: Mapping[str, object]) -> None:
        """Sets some of those. So does an input of `run` that has the name of one."""
        self._compiled.set_state(self._tensors(values))

    def weights(self) -> dict[str, NDArray[Any]]:
        """A copy of each weight of floats, under its name in the model's file."""
        return self._compiled.weights()

    def frozen(self, values: Mapping[str, object] | None = None) -> Model:
        """A model in which these weights or state variables have these values, and all state is constant.

        A name with `@` that it lacks is an optimizer's, and is passed over. When it is saved, its weights are not
        folded or renamed.
        """
        return Model(self._compiled.frozen(self._tensors(values or {})), self._options)

    def differentiate(self, wrt: str | Iterable[str] = ()) -> Differentiable:
        """For the gradients of these inputs, weights or state variables; with no names, of the float inputs."""
        forward, backward = (Model(half, self._options) for half in self._compiled.differentiate(listed(wrt)))
        return Differentiable(forward, backward, len(self.outputs))

    def trim(self) -> None:
        """Gives back the working memory that ended calls have left for the next."""
        self._compiled.trim()

    def ir(self) -> str:
        """The optimised program, as text."""
        return self._compiled.ir()

    def plan(self) -> str:
        """The same, with its kernels and buffers."""
        return self._compiled.plan()

    def save(self, path: StrPath) -> None:
        """Writes the format that the suffix names, with the weights beside it.

        `.pir` holds the program as it was read, and the others the optimised one.
        """
        self._compiled.save(os.fspath(path))

    def _tensors(self, values: Mapping[str, object]) -> dict[str, _core.Tensor]:
        tensors = {}
        for name, value in values.items():
            try:
                tensors[name] = as_tensor(value, self._dtypes.get(name))
            except Error as error:
                raise Error(f"input {name!r}: {error}") from error.__cause__
        return tensors

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle holds the program, its weights and its state, and the paths of plug-ins. It is compiled anew."""
        return restore, (*self._compiled.to_bytes(), portable(self._options))

    def __repr__(self) -> str:
        return f"<pirogue.Model from {[port.name for port in self.inputs]} to {[port.name for port in self.outputs]}>"


class Session:
    """What `Model.session` gives. It keeps the carried outputs, and has its own copy of the model's state variables.

    Any number of sessions share a model and run at once. The calls of one take turns.
    """

    def __init__(self, model: Model, session: _core.Session) -> None:
        self.model, self._session = model, session
        self.carries = {carry.output: carry.input for carry in session.carries()}
        self.inputs = ports_of(session.inputs())
        """Those of the model that the session does not carry or set."""
        self.outputs = ports_of(session.outputs())
        """Those of the model that are not carried."""

    def run(
        self,
        inputs: Mapping[str, object] | None = None,
        *,
        max_trips: int | None = None,
        timeout: float | None = None,
        interrupt: Interrupt | None = None,
    ) -> list[NDArray[Any]]:
        """As `Model.run`, and gives `outputs`. A call that fails or is interrupted leaves the session as it was.

        An input that is given takes the place of what the session holds for it. A carried input that is neither held
        nor given is zeros, with the batch size of the first input, and size 0 on its other open axes.
        """
        return self._session.run(self.model._tensors(by_name(inputs, self.inputs)), max_trips, timeout, interrupt)

    def state(self, names: str | Iterable[str] = ()) -> dict[str, NDArray[Any]]:
        """A copy of these inputs and state variables; with no names, of all that it holds."""
        return self._session.state(listed(names))

    def set_state(self, values: Mapping[str, object]) -> None:
        """Copies these in. An input that is not carried is held for every later call, as an encoder's output may be."""
        self._session.set_state(self.model._tensors(values))

    def reset(self) -> None:
        """Makes it like a new session."""
        self._session.reset()

    def fork(self) -> Session:
        """A session that goes on from here by itself. The two share their caches until both have appended to them."""
        other = Session.__new__(Session)
        vars(other).update(vars(self), _session=self._session.fork())
        return other

    def reorder(self, rows: Iterable[int]) -> None:
        """For beam search: row `i` of the batch becomes the old row `rows[i]`. Rows may repeat or be left out."""
        self._session.reorder([operator.index(row) for row in rows])

    def __copy__(self) -> Session:
        return self.fork()

    def __deepcopy__(self, memo: object) -> Session:
        """Like a fork, it shares the model, which a session never changes."""
        return self.fork()

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle holds the model, and all that the session holds."""
        return restore_session, (self.model, self.carries, self.state())

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return f"<pirogue.Session from {inputs} to {outputs}, carrying {len(self.carries)}>"


@dataclass(frozen=True)
class Differentiable:
    """The two halves of a model's gradient. `forward` has a copy of the model's state."""

    forward: Model
    backward: Model
    output_count: int

    def __call__(self, inputs: Mapping[str, object] | None = None) -> tuple[list[NDArray[Any]], Pullback]:
        """Gives the outputs, and a function from the gradient of each float output to those that were asked for.

        That owns what it needs of the call, so any number may be kept, and called in any order and more than once.
        """
        results = self.forward.run(inputs)
        ports = self.forward.outputs[self.output_count :]
        saved = {port.name: value for port, value in zip(ports, results[self.output_count :], strict=True)}
        seeds = [port.name for port in self.backward.inputs if port.name not in saved]

        def pullback(*gradients: object) -> list[NDArray[Any]]:
            if len(gradients) != len(seeds):
                raise TypeError(f"expected {', '.join(seeds)}, found {len(gradients)} gradients")
            return self.backward.run(saved | dict(zip(seeds, gradients, strict=True)))

        return results[: self.output_count], pullback


def load(path: StrPath, **options: Unpack[Options]) -> Model:
    """`path` is a file, a folder, or a file without its suffix. The content tells the format."""
    core = core_options(options)
    return Model(_core.load(os.fspath(path), core), core)


def load_bytes(program: Buffer, weight_bytes: Buffer = b"", /, **options: Unpack[Options]) -> Model:
    """From what the files hold. Neither is needed afterwards."""
    core = core_options(options)
    program, weight_bytes = (
        each if type(each) is bytes else bytes(memoryview(each)) for each in (program, weight_bytes)
    )
    return Model(_core.load_bytes(program, weight_bytes, core), core)


def load_compiled(path: StrPath, *, threads: int = 0, memory_limit: int = 0) -> Model:
    """Loads what `compile` wrote, and so runs the machine code in it: give it only a file that you would run.

    The file must not be written to while the model lives. Such a model runs, but has no source program to save, pickle
    or differentiate.
    """
    core = core_options({"threads": threads, "memory_limit": memory_limit})
    return Model(_core.load_compiled(os.fspath(path), core), core)


def compile(
    source: StrPath, file: StrPath, targets: str | Iterable[str] = "native", **options: Unpack[Options]
) -> None:
    """Compiles a model ahead of time, for native, x86-64-v3, x86-64-v4, aarch64 or aarch64-dotprod, or for several."""
    _core.compile(os.fspath(source), os.fspath(file), core_options(options), listed(targets))


def translate(source: StrPath, target: StrPath, **options: Unpack[Options]) -> None:
    """Writes a model in the format that the suffix of `target` names: .pdmodel, .json, .onnx or .pir."""
    _core.translate(os.fspath(source), os.fspath(target), core_options(options))


def restore(program: bytes, weights: bytes, options: Options) -> Model:
    """Stored pickles call this, by this name and in this module."""
    return load_bytes(program, weights, **options)


def restore_session(model: Model, carry: Mapping[str, str], state: Mapping[str, object]) -> Session:
    """As `restore`."""
    session = model.session(carry)
    session.set_state(state)
    return session
