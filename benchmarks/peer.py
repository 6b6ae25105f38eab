"""Runs or times one peer, with the arguments and the method of `pirogue run` and `pirogue bench --json`.

Each turn is a process of its own, since the idle threads of one runtime would spin against the next.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.workloads import Arrays

Model = Callable[[Arrays], Iterable[Any]]
LEAST_WARM_CALLS = 3


def onnx_bytes(path: str) -> bytes:
    """The file may be in ONNX's text form."""
    import onnx

    model = onnx.parser.parse_model(Path(path).read_text()) if path.endswith(".onnxtxt") else onnx.load(path)
    return bytes(model.SerializeToString())


def load_onnxruntime(model: str, threads: int, _calls: list[Arrays]) -> Model:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(onnx_bytes(model), options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def load_openvino(model: str, threads: int, calls: list[Arrays]) -> Model:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # a benchmark reports to nobody
    import openvino

    core = openvino.Core()
    graph = core.read_model(onnx_bytes(model))
    shapes = {name: np.array([call[name].shape for call in calls]) for name in calls[0]}
    graph.reshape({name: np.where(np.ptp(all_of, axis=0), -1, all_of[0]).tolist() for name, all_of in shapes.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True).values()


def load_xla(model: str, _threads: int, _calls: list[Arrays]) -> Model:
    """`model` names one of the loops in `programs/`."""
    import jax

    jax.config.update("jax_enable_x64", True)
    loops = {
        "loop-scalar": lambda n, x: jax.lax.fori_loop(0, n, lambda _, old: old * 0.999 + 0.5, x),
        "loop-rnn": lambda n, h, w: jax.lax.fori_loop(0, n, lambda _, old: jax.numpy.tanh(old @ w), h),
    }
    compiled = jax.jit(loops[model])
    return lambda inputs: [np.asarray(compiled(**inputs))]


def load_torch(model: str, threads: int, _calls: list[Arrays], *, compiled: bool) -> Model:
    """`model` names the half type of the chain in `programs/`."""
    import torch

    def chain(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return torch.tanh(a * b + a) * torch.sigmoid(b)

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    function = torch.compile(chain) if compiled else chain
    dtype, stored = (torch.bfloat16, torch.uint16) if model == "bf16" else (torch.float16, torch.float16)
    return lambda inputs: [
        function(*(torch.from_numpy(inputs[name]).view(dtype) for name in "ab")).view(stored).numpy()
    ]


LOADERS: dict[str, Callable[[str, int, list[Arrays]], Model]] = {
    "xla": load_xla,
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
    "eager": partial(load_torch, compiled=False),
    "inductor": partial(load_torch, compiled=True),
}


def milliseconds_of(model: Model, inputs: Arrays) -> float:
    start = time.perf_counter()
    model(inputs)
    return (time.perf_counter() - start) * 1e3


def call_ms(model: Model, calls: list[Arrays], seconds: float) -> float:
    model(calls[0])
    if len(calls) > 1:
        return statistics.mean(milliseconds_of(model, inputs) for inputs in calls[1:])
    times: list[float] = []
    while len(times) < LEAST_WARM_CALLS or sum(times) < seconds * 1e3:
        times.append(milliseconds_of(model, calls[0]))
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=LOADERS)
    parser.add_argument("command", choices=["run", "bench"])
    parser.add_argument("model")
    parser.add_argument("inputs", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("-o", "--output", type=Path)
    options = parser.parse_args()

    calls = [dict(np.load(path)) for path in options.inputs]
    model = LOADERS[options.peer](options.model, options.threads, calls)
    if options.command == "bench":
        print(json.dumps({"call_ms": call_ms(model, calls, options.seconds)}))
        return
    for index, inputs in enumerate(calls):
        np.savez(options.output / f"{index}.npz", *model(inputs))


if __name__ == "__main__":
    main()
