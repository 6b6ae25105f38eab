"""The two kinds of case, and how each is saved."""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from .inputs import CALLS, Input

PADDLE = int(paddle.__version__.split(".")[0])

Function = Callable[..., object]


@dataclass(frozen=True)
class Case:
    save: Callable[["Case", str, np.random.Generator], None]
    function: Function
    inputs: tuple[Input, ...]
    paddles: tuple[int, ...] = (2, 3)
    rtol: float = 1e-4
    atol: float = 1e-5

    def only(self, version: int) -> "Case":
        """For a case that the other Paddle cannot build or run."""
        return replace(self, paddles=(version,))

    def in_half_precision(self) -> "Case":
        return replace(self, rtol=4e-3, atol=4e-3)

    def fed(self) -> dict[str, Input]:
        return {f"x{place}": each for place, each in enumerate(self.inputs) if not each.is_weight}


def op(function: Function, *inputs: Input) -> Case:
    """A static program, which `function` builds. It may return tensors in nested lists."""
    return Case(_save_static, function, inputs)


def scripted(function: Function, *inputs: Input) -> Case:
    """A function whose Python branches and loops Paddle converts."""
    return Case(_save_scripted, function, inputs)


def network(make_layer: Function, *inputs: Input) -> Case:
    """A layer with random weights. Its rounding errors add up, so the tolerance is wider."""
    return Case(_save_network, make_layer, inputs, rtol=1e-3, atol=1e-4)


def legacy(kind: str, inputs: dict[str, object], outputs: str = "Out", **attributes: object) -> list[paddle.Tensor]:
    """Adds an op of Paddle 2 that its Python API no longer writes, or not with these attributes."""
    helper = paddle.base.layer_helper.LayerHelper(kind)
    results = {slot: helper.create_variable_for_type_inference("float32") for slot in outputs.split()}
    helper.append_op(type=kind, inputs=inputs, outputs=results, attrs=attributes)
    return list(results.values())


def _save_static(case: Case, prefix: str, random: np.random.Generator) -> None:
    def declare(name: str, each: Input) -> paddle.Tensor:
        if not each.is_weight:
            return paddle.static.data(name, each.declared_shape(), each.dtype)
        initializer = paddle.nn.initializer.Assign(each.value(random, 0))
        return paddle.create_parameter(each.declared_shape(), each.dtype, default_initializer=initializer)

    paddle.enable_static()
    tensors = {f"x{place}": declare(f"x{place}", each) for place, each in enumerate(case.inputs)}
    results = paddle.utils.flatten(case.function(*tensors.values()))
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    paddle.static.save_inference_model(prefix, [tensors[name] for name in case.fed()], results, executor)


def _save_converted(case: Case, prefix: str, source: object) -> None:
    specs = [paddle.static.InputSpec(each.declared_shape(), each.dtype, name) for name, each in case.fed().items()]
    paddle.jit.save(paddle.jit.to_static(source, input_spec=specs, full_graph=True), prefix)


def _save_scripted(case: Case, prefix: str, _: np.random.Generator) -> None:
    _save_converted(case, prefix, case.function)


def _save_network(case: Case, prefix: str, random: np.random.Generator) -> None:
    layer: paddle.nn.Layer = case.function()
    # Batch norms take the statistics of one batch. With their initial ones, the signal dies away or explodes.
    for part in layer.sublayers():
        if hasattr(part, "_momentum"):
            part._momentum = 0.0
    with paddle.no_grad():
        layer(*(paddle.to_tensor(each.value(random, CALLS - 1)) for each in case.inputs))
    layer.eval()
    _save_converted(case, prefix, layer)


def export(case: Case, folder: Path) -> None:
    """Changes Paddle's global state, so each case needs a process of its own."""
    seed = zlib.crc32(folder.name.encode())
    paddle.seed(seed)
    random, prefix = np.random.default_rng(seed), str(folder / "model")
    case.save(case, prefix, random)

    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    program, names, results = paddle.static.load_inference_model(prefix, executor)
    for call in range(CALLS):
        feed = {name: each.value(random, call) for name, each in case.fed().items() if name in names}
        np.savez(folder / f"{call}.in.npz", **feed)  # type: ignore[arg-type]
        answers = executor.run(program, feed=feed, fetch_list=results, return_numpy=False)
        arrays: dict[str, Any] = {str(place): np.array(answer) for place, answer in enumerate(answers)}
        np.savez(folder / f"{call}.out.npz", **arrays)
    facts = {"producer": f"paddlepaddle {paddle.__version__}", "rtol": case.rtol, "atol": case.atol}
    (folder / "case.json").write_text(json.dumps(facts) + "\n")
