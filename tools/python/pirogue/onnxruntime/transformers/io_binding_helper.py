"""Element types, from ONNX Runtime's spelling to NumPy's, ONNX's and PyTorch's."""

import importlib
from typing import Any

from pirogue.onnxruntime._values import element_type_of


class TypeHelper:
    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:  # noqa: ANN401
        return element_type_of(ort_type).storage.type

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return element_type_of(ort_type).code

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:  # noqa: ANN401
        return getattr(importlib.import_module("torch"), element_type_of(ort_type).name)
