"""Stands in for `paddle.inference` of Paddle 2.6 and 3.x. `install()` puts it under that name."""

from ._config import Config
from ._enums import DataType, PlaceType, PrecisionType
from ._install import get_version, install
from ._predictor import Predictor, PredictorPool, create_predictor
from ._switches import InternalUtils
from ._tensor import Tensor

__all__ = [
    "Config",
    "DataType",
    "InternalUtils",
    "PlaceType",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "Tensor",
    "create_predictor",
    "get_version",
    "install",
]
