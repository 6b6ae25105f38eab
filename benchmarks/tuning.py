"""A step of fine-tuning all of PaddleOCR's direction classifier, in Pirogue and in PyTorch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

SHAPE, RATE, MOMENTUM = (16, 3, 48, 192), 1e-4, 0.9
# The blocks of its MobileNetV3, as its weights number them.
BLOCKS, HALVING_BLOCKS, FIRST_WITH_HARD_SWISH = range(2, 13), (2, 3, 5, 10), 5


def batch() -> list[dict[str, NDArray[Any]]]:
    noise = np.random.default_rng(1)
    return [{"x": noise.uniform(-1, 1, SHAPE).astype(np.float32), "label": noise.integers(2, size=SHAPE[0])}]


def write_step(source: Path, path: Path) -> None:
    """PyTorch reads the weights from beside it."""
    import pirogue
    from pirogue import training

    model, graph = pirogue.load(source), pirogue.Graph()
    weights = graph.tune(model, batch_norm="trained")
    (chances,) = graph.call(model, {"x": graph.input("x", "float32", SHAPE)})
    loss = training.cross_entropy(training.logits_of(chances), graph.input("label", "int64", SHAPE[:1]))
    training.sgd(loss, weights, RATE, momentum=MOMENTUM)
    path.parent.mkdir(parents=True, exist_ok=True)
    graph.compile({"loss": loss}).save(path)
    np.savez(path.with_suffix(".npz"), allow_pickle=False, **model.weights())


def load_torch_step(path: Path, compiler: Callable[[Any], Any]) -> Callable[[dict[str, NDArray[Any]]], list[Any]]:
    import torch
    from torch import Tensor
    from torch.nn import functional

    from benchmarks.torch_training import step_of

    weights = {name: torch.from_numpy(value) for name, value in np.load(path).items()}
    trained = [value.requires_grad_() for name, value in weights.items() if not name.endswith(("_mean", "_variance"))]
    optimizer = torch.optim.SGD(trained, RATE, MOMENTUM, fused=True)

    def layer(name: str, x: Tensor, strides: tuple[int, int] = (1, 1)) -> Tensor:
        kernel = weights[f"{name}_weights"]
        x = functional.conv2d(x, kernel, None, strides, kernel.size(-1) // 2, groups=x.size(1) // kernel.size(1))
        mean, variance, scale, bias = (weights[f"{name}_bn_{part}"] for part in ("mean", "variance", "scale", "offset"))
        return functional.batch_norm(x, mean, variance, scale, bias, training=True)

    def excited(name: str, x: Tensor) -> Tensor:
        def dense(index: int, y: Tensor) -> Tensor:
            return functional.conv2d(y, weights[f"{name}_{index}_weights"], weights[f"{name}_{index}_offset"])

        return x * (0.2 * dense(2, dense(1, x.mean((2, 3), keepdim=True)).relu()) + 0.5).clamp(0, 1)

    def loss_of(x: Tensor, label: Tensor) -> Tensor:
        x = functional.hardswish(layer("conv1", x, (2, 2)))
        for block in BLOCKS:
            name, activation = f"conv{block}", functional.hardswish if block >= FIRST_WITH_HARD_SWISH else torch.relu
            y = activation(layer(f"{name}_expand", x))
            y = activation(layer(f"{name}_depthwise", y, (2 if block in HALVING_BLOCKS else 1, 1)))
            y = layer(f"{name}_linear", excited(f"{name}_se", y) if f"{name}_se_1_weights" in weights else y)
            x = x + y if x.shape == y.shape else y
        features = functional.max_pool2d(functional.hardswish(layer("conv_last", x)), 2).mean((2, 3))
        return functional.cross_entropy(features @ weights["fc_0.w_0"] + weights["fc_0.b_0"], label)

    return step_of(compiler(loss_of), optimizer)
