"""The package `paddle` that clients find once `install()` is called."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import NoReturn

import numpy as np

import pirogue
from pirogue._stand_ins import StandIn, explain_absence, register

from . import _tensorrt
from ._switches import returning
from ._tensor import EagerTensor, giving_tensor, to_tensor

# Clients choose their calls by this, so it is the Paddle whose interface is followed.
PADDLE_VERSION = "3.3.1"

TINY_PROGRAM = b'pir 1\nprogram(%x: f32[1]) -> ("y") {\n  %y = tensor.tanh %x\n  cf.return %y\n}\n'


def get_version() -> str:
    return f"version: {PADDLE_VERSION}\npirogue: {pirogue.__version__}\n"


@functools.cache
def has_gpu() -> bool:
    try:
        pirogue.load_bytes(TINY_PROGRAM, device="cuda")
    except pirogue.Error:
        return False
    return True


def import_only(name: str) -> type:
    """A class that can be imported and derived from, but not used."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise pirogue.Error(explain_absence(name))

    return type(name.rpartition(".")[2], (), {"__new__": refuse})


DEVICE = {
    "is_compiled_with_custom_device": returning(False),
    "is_compiled_with_rocm": returning(False),
    "is_compiled_with_xpu": returning(False),
}

# einops asks each framework that is imported whether an array is its own, and then calls these.
ARRAYS = {
    "Tensor": EagerTensor,
    "concat": giving_tensor(lambda x, axis=0: np.concatenate(x, axis)),
    "einsum": giving_tensor(np.einsum),
    "is_tensor": lambda x: isinstance(x, EagerTensor),
    "stack": giving_tensor(lambda x, axis=0: np.stack(x, axis)),
    "to_tensor": to_tensor,
    **{name: np.dtype(name) for name in ("float16", "float32", "float64", "int32", "int64")},
}

MODULES: dict[str, dict[str, object]] = {
    "paddle": {
        "__git_commit__": f"pirogue-{pirogue.__version__}",
        "__version__": PADDLE_VERSION,
        "enable_static": returning(None),
        **ARRAYS,
        **DEVICE,
    },
    "paddle.device": {**DEVICE},
    "paddle.device.cuda": {},
    "paddle.distributed": {"get_rank": returning(0)},
    "paddle.framework": {"use_pir_api": returning(True)},
    "paddle.tensorrt.export": {name: getattr(_tensorrt, name) for name in _tensorrt.__all__},
    "paddle.utils": {"try_import": lambda module_name, err_msg=None: importlib.import_module(module_name)},
}

# PaddleOCR 2 imports its training code along with the rest.
IMPORT_ONLY = {
    "paddle.io": ["BatchSampler", "DataLoader", "Dataset", "DistributedBatchSampler", "Sampler"],
    "paddle.nn.functional": [],
    "paddle.vision.transforms": ["ColorJitter", "Compose"],
}


def report_gpu(is_there: Callable[[], bool]) -> None:
    answers = {"get_device": lambda: "gpu:0" if is_there() else "cpu", "is_compiled_with_cuda": is_there}
    for name in ("paddle", "paddle.device"):
        vars(sys.modules[name]).update(answers)
    vars(sys.modules["paddle.device.cuda"]).update(device_count=lambda: int(is_there()))


def install(*, gpu: bool = False) -> None:
    """Makes `paddle.inference` this package, for this process. Call it before importing the client.

    If Paddle is already imported, the rest of it stays. Otherwise a stand-in is `paddle`, even where one is installed.
    Clients take any GPU that Paddle reports, so the stand-in reports one only with `gpu`.
    """
    if sys.modules.get("paddle") is None:
        for name, members in MODULES.items():
            vars(register(name, StandIn(name))).update(members)
        for name, classes in IMPORT_ONLY.items():
            vars(register(name, StandIn(name))).update({each: import_only(f"{name}.{each}") for each in classes})
        report_gpu(lambda: False)
    if gpu and isinstance(sys.modules["paddle"], StandIn):
        report_gpu(has_gpu)
    register("paddle.inference", importlib.import_module("pirogue.paddle_inference"))
