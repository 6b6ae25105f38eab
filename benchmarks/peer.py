"""Runs or times one peer, with the arguments and the method of `pirogue run` and `pirogue bench --json`.

Each turn is a process of its own, since the idle threads of one runtime would spin against the next.
"""

import argparse
import importlib
import json
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import decoders, training, tuning
from benchmarks.workloads import Arrays

Model = Callable[[Arrays], Iterable[Any]]
# Of each input, with -1 where the calls differ.
Shapes = dict[str, list[int]]
LEAST_WARM_CALLS = 3


def onnx_model(path: str) -> str | bytes:
    """A file in ONNX's text form is converted. Any other is left for the peer to read, which costs it the least."""
    if not path.endswith(".onnxtxt"):
        return path
    import onnx

    return bytes(onnx.parser.parse_model(Path(path).read_text()).SerializeToString())


def load_onnxruntime(model: str, threads: int, _shapes: Shapes) -> Model:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # errors alone: it would warn of the table model on each trip
    session = onnxruntime.InferenceSession(onnx_model(model), options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def load_openvino(model: str, threads: int, shapes: Shapes) -> Model:
    import openvino

    core = openvino.Core()
    graph = core.read_model(onnx_model(model))
    graph.reshape(shapes)
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True).values()


def load_xla(model: str, _threads: int, _shapes: Shapes) -> Model:
    """`model` names one of the loops in `programs/`."""
    import jax

    jax.config.update("jax_enable_x64", True)
    loops = {
        "loop-scalar": lambda n, x: jax.lax.fori_loop(0, n, lambda _, old: old * 0.999 + 0.5, x),
        "loop-rnn": lambda n, h, w: jax.lax.fori_loop(0, n, lambda _, old: jax.numpy.tanh(old @ w), h),
    }
    compiled = jax.jit(loops[model])
    return lambda inputs: [np.asarray(compiled(**inputs))]


def load_torch(model: str, threads: int, _shapes: Shapes, *, backend: str | None) -> Model:
    """`model` is a network that is trained, the weights of one that is tuned, or the chain's half type.

    No back end is eager.
    """
    import torch

    from benchmarks.torch_training import load_step

    def chain(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return torch.tanh(a * b + a) * torch.sigmoid(b)

    def compiled(function: Callable[..., Any]) -> Any:  # noqa: ANN401
        return torch.compile(function, backend=backend) if backend else function

    torch.set_num_threads(threads)
    if model in training.INPUT_SHAPES:
        return load_step(model, compiled)
    if model.endswith(".npz"):
        return tuning.load_torch_step(Path(model), compiled)
    torch.set_grad_enabled(False)
    function = compiled(chain)
    dtype, stored = (torch.bfloat16, torch.uint16) if model == "bf16" else (torch.float16, torch.float16)
    return lambda inputs: [
        function(*(torch.from_numpy(inputs[name]).view(dtype) for name in "ab")).view(stored).numpy()
    ]


def load_whisper(folder: str, threads: int, _shapes: Shapes, *, load: Callable[[str, int, Shapes], Model]) -> Model:
    return decoders.greedy_whisper(Path(folder), lambda model: load(model, threads, {}))


def load_ctranslate2(folder: str, threads: int, _shapes: Shapes) -> Model:
    return decoders.ctranslate2_whisper(Path(folder), threads)


# Each peer's package, whose import is not timed, and its loader.
PEERS: dict[str, tuple[str, Callable[[str, int, Shapes], Model]]] = {
    "xla": ("jax", load_xla),
    "onnxruntime": ("onnxruntime", load_onnxruntime),
    "openvino": ("openvino", load_openvino),
    "onnxruntime-whisper": ("onnxruntime", partial(load_whisper, load=load_onnxruntime)),
    "openvino-whisper": ("openvino", partial(load_whisper, load=load_openvino)),
    "ctranslate2": ("ctranslate2", load_ctranslate2),
    "eager": ("torch", partial(load_torch, backend=None)),
    "inductor": ("torch", partial(load_torch, backend="inductor")),
    "pirogue": ("torch", partial(load_torch, backend="pirogue")),
}


def read(path: Path) -> Arrays:
    return dict(np.load(path))


def shapes_in(calls: list[Path]) -> Shapes:
    each = [{name: array.shape for name, array in read(path).items()} for path in calls]
    stacked = {name: np.array([shapes[name] for shapes in each]) for name in each[0]}
    return {name: np.where(np.ptp(sizes, axis=0), -1, sizes[0]).tolist() for name, sizes in stacked.items()}


def milliseconds_of(model: Model, inputs: Arrays) -> float:
    start = time.perf_counter()
    model(inputs)
    return (time.perf_counter() - start) * 1e3


def warm_ms(model: Model, inputs: Arrays, seconds: float) -> float:
    times: list[float] = []
    while len(times) < LEAST_WARM_CALLS or sum(times) < seconds * 1e3:
        times.append(milliseconds_of(model, inputs))
    return statistics.median(times)


def call_ms(model: Model, calls: list[Path], seconds: float) -> float:
    if len(calls) == 1:
        return warm_ms(model, read(calls[0]), seconds)
    return statistics.mean(milliseconds_of(model, read(path)) for path in calls[1:])


def peak_rss_mb() -> float:
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("command", choices=["run", "bench"])
    parser.add_argument("model")
    parser.add_argument("inputs", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("-o", "--output", type=Path)
    options = parser.parse_args()

    package, load = PEERS[options.peer]
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # a benchmark reports to nobody
    importlib.import_module(package)
    shapes = shapes_in(options.inputs)
    start = time.perf_counter()
    model = load(options.model, options.threads, shapes)
    load_ms = (time.perf_counter() - start) * 1e3
    if options.command == "run":
        for index, path in enumerate(options.inputs):
            np.savez(options.output / f"{index}.npz", *model(read(path)))
        return
    figures = {
        "load_ms": load_ms,
        "first_ms": milliseconds_of(model, read(options.inputs[0])),
        "call_ms": call_ms(model, options.inputs, options.seconds),
        "peak_rss_mb": peak_rss_mb(),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
