"""The rules for PyTorch's ops. Importing a family registers it."""

from .._lowering import RULES
from . import (
    attention,
    control_flow,
    creation,
    elementwise,
    indexing,
    matmuls,
    movement,
    numbers,
    random,
    reductions,
    sampling,
    windows,
)

__all__ = [
    "RULES",
    "attention",
    "control_flow",
    "creation",
    "elementwise",
    "indexing",
    "matmuls",
    "movement",
    "numbers",
    "random",
    "reductions",
    "sampling",
    "windows",
]
