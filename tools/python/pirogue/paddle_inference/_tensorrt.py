"""`paddle.tensorrt.export`, through which PaddleOCR 3 asks for a precision. TensorRT is not used."""

from enum import Enum
from pathlib import Path

import pirogue

__all__ = ["Input", "PrecisionMode", "TensorRTConfig", "convert"]


class PrecisionMode(Enum):
    FP32 = "f32"
    FP16 = "f16"
    BF16 = "bf16"
    INT8 = "int8"


class Input:
    """Sample inputs and their range of shapes, which Pirogue does not need."""

    def __init__(self, *_: object, **__: object) -> None: ...


class TensorRTConfig:
    """Only `precision_mode` and `save_model_dir` have an effect."""

    inputs = min_subgraph_size = disable_ops = ops_run_float = optimization_level = disable_passes = None
    workspace_size = use_cuda_graph = refit_params_path = disable_loggling = None

    def __init__(
        self,
        inputs: object,
        min_subgraph_size: int = 3,
        save_model_dir: str | None = None,
        disable_ops: object = None,
        precision_mode: PrecisionMode = PrecisionMode.FP32,
        *_: object,
        **__: object,
    ) -> None:
        self.save_model_dir, self.precision_mode = save_model_dir, precision_mode


def convert(model_path: str, config: TensorRTConfig) -> None:
    """Saves the model in that precision as a plain Paddle program. Both paths lack their suffix."""
    if not config.save_model_dir:
        raise pirogue.Error("convert needs the save_model_dir of its TensorRTConfig")
    target = Path(f"{config.save_model_dir}.json")
    target.parent.mkdir(parents=True, exist_ok=True)
    pirogue.translate(model_path, target, precision=config.precision_mode.value)
