"""`InferenceSession`: a loaded model."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pirogue

from . import _errors
from ._io_binding import IOBinding
from ._options import GraphOptimizationLevel, RunOptions, SessionOptions
from ._process import CPU, defaults, without_effect
from ._values import OrtValue, element_type_of

Providers = Sequence[str | tuple[str, dict[Any, Any]]]

NO_VERSION = 2**63 - 1


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]
    """An open size is its name in the file, or `None`. The list is empty if even the rank is open."""


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def merged(known: Sequence[int | None] | None, stated: Sequence[int | str | None] | None) -> list[int | str | None]:
    """A size that is known takes the place of what the file states, as after ONNX Runtime's shape inference."""
    if known is None or stated is None or len(known) != len(stated):
        return list((stated if known is None else known) or ())
    return [name if size is None else size for size, name in zip(known, stated, strict=True)]


def node_args(model: pirogue.Model, ports: Iterable[pirogue.Port]) -> list[NodeArg]:
    stated = model.stated_shapes
    return [
        NodeArg(port.name, element_type_of(port.dtype).spelling, merged(port.shape, stated.get(port.name)))
        for port in ports
    ]


def load(source: str | bytes, settings: SessionOptions, **more: Any) -> pirogue.Model:  # noqa: ANN401
    options: pirogue.Options = {**defaults, **more}  # type: ignore[typeddict-item]
    options["optimize"] = settings.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
    if settings.intra_op_num_threads > 0:
        # Threads without a CPU only hold the others up.
        options["threads"] = min(settings.intra_op_num_threads, len(os.sched_getaffinity(0)))
    try:
        if isinstance(source, bytes):
            return pirogue.load_bytes(source, settings._external_data, **options)
        if settings._external_data:
            raise pirogue.Error(f"{source}: external data from memory is not supported for a model in a file")
        return pirogue.load(source, **options)
    except pirogue.Error as error:
        raise _errors.load_error(error) from None


def overridden_shapes(model: pirogue.Model, sizes: Mapping[str, int]) -> dict[str, list[int | None]]:
    """Those of the inputs that have an axis which `sizes` names."""
    return {
        each.name: [sizes.get(size) if isinstance(size, str) else size for size in each.shape]
        for each in node_args(model, model.inputs)
        if not sizes.keys().isdisjoint(each.shape)
    }


def warn_of_others(providers: Providers | None) -> None:
    for provider in providers or ():
        if (name := provider if isinstance(provider, str) else provider[0]) != CPU:
            warnings.warn(f"The provider {name!r} is not available: Pirogue's `onnxruntime` has {CPU!r}", stacklevel=3)


class InferenceSession:
    """Takes the path or the bytes of an ONNX or a Paddle model. It serves any number of threads at once."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **_: object,
    ) -> None:
        source = os.fspath(path_or_bytes)
        warn_of_others(providers)
        # Clients read these.
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = settings = sess_options or SessionOptions()
        self._providers, self._provider_options = [CPU], {CPU: dict[str, str]()}

        self._model = model = load(source, settings)
        if shapes := overridden_shapes(model, settings._sizes):
            self._model = model = load(source, settings, shapes=shapes)
        self._inputs_meta, self._outputs_meta = node_args(model, model.inputs), node_args(model, model.outputs)
        self._input_ports = {port.name: port for port in (*model.inputs, *model.optional_inputs)}
        self._output_index = {port.name: index for index, port in enumerate(model.outputs)}
        self._initializers = dict(settings._initializers)
        if constants := self._initializers.keys() - {port.name for port in model.optional_inputs}:
            raise _errors.NotImplemented(f"only an initializer that is also an input can be replaced, not {constants}")
        if settings.optimized_model_filepath:
            model.save(settings.optimized_model_filepath)

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        return node_args(self._model, self._model.optional_inputs)

    def get_modelmeta(self) -> ModelMetadata:
        own = self._model.metadata
        version = NO_VERSION if own.version is None else own.version
        texts = own.producer, own.graph_name, own.domain, own.description, own.graph_description
        return ModelMetadata(*texts, version, own.properties)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(self, providers: Providers | None = None, provider_options: object = None) -> None:
        warn_of_others(providers)

    def end_profiling(self) -> str:
        return ""

    disable_fallback = enable_fallback = without_effect

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[NDArray[Any]]:
        """With no names, gives all the outputs."""
        chosen = self._indices_of(output_names)
        feed = self._feed_of(input_feed)
        try:
            outputs = self._model.run(feed, interrupt=run_options._interrupt if run_options else None)
        except pirogue.Error as error:
            raise self._kind_of_error(feed)(str(error)) from None
        if run_options and run_options._entries.get("memory.enable_memory_arena_shrinkage"):
            self._model.trim()
        return [outputs[index] for index in chosen]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        ports = [self._model.outputs[index] for index in self._indices_of(output_names)]
        arrays = self.run(output_names, input_dict_ort_values, run_options)
        return [OrtValue(array, port.dtype) for array, port in zip(arrays, ports, strict=True)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)` on another thread. The error is empty for a call that worked."""
        feed = dict(input_feed)

        def call() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except (pirogue.Error, ValueError) as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=call).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._run(self, run_options)

    def _indices_of(self, names: Sequence[str] | None) -> Sequence[int]:
        if isinstance(names, str):
            raise TypeError(f"output_names is a list of names, not {names!r}")
        try:
            return [self._output_index[name] for name in names] if names else range(len(self._output_index))
        except KeyError as name:
            raise _errors.InvalidArgument(f"there is no output {name}, only {list(self._output_index)}") from None

    def _feed_of(self, given: Mapping[str, Any]) -> dict[str, Any]:
        feed = {}
        for name, value in {**self._initializers, **given}.items():
            if value is None:
                continue
            array = value._array if isinstance(value, OrtValue) else value
            port = self._input_ports.get(name)
            # ONNX Runtime does not check the rank of a scalar, and clients pass one as [x].
            is_scalar = port and port.shape == () and isinstance(array, np.ndarray) and array.size == 1
            feed[name] = array.reshape(()) if is_scalar else array
        return feed

    def _kind_of_error(self, feed: Mapping[str, Any]) -> type[Exception]:
        """What ONNX Runtime raises for a call with these inputs."""
        if any(port.name not in feed for port in self._model.inputs):
            return ValueError
        fits = all(name in self._input_ports and is_of(value, self._input_ports[name]) for name, value in feed.items())
        return _errors.Fail if fits else _errors.InvalidArgument


def is_of(value: object, port: pirogue.Port) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype != element_type_of(port.dtype).storage:
        return False
    sizes = value.shape if port.shape is None else port.shape
    return len(sizes) == value.ndim and all(size in (None, n) for size, n in zip(sizes, value.shape, strict=True))
