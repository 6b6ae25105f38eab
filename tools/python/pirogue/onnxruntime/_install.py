"""The package `onnxruntime` that clients find once `install()` is called."""

import sys
from importlib.machinery import PathFinder
from pathlib import Path

from pirogue._stand_ins import StandIn, register

NAME = "onnxruntime"

# Clients import the exceptions and the session from these.
CAPI = ["_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state"]


def stand_in(name: str) -> StandIn:
    own = sys.modules["pirogue.onnxruntime"]
    module = StandIn(name)
    vars(module).update({each: getattr(own, each) for each in own.__all__})
    return module


def add_capi(package: str) -> None:
    for name in (f"{package}.capi.{each}" for each in CAPI):
        register(name, stand_in(name))


def install() -> None:
    """Makes `onnxruntime` this package, for this process. Call it before importing the client.

    If the real one is installed, its tools that are plain Python, such as `onnxruntime.quantization`, still import.
    """
    if isinstance(sys.modules.get(NAME), StandIn):
        return
    from ._distribution import Finder  # importlib.metadata takes longer to import than all of Pirogue.

    for name in [name for name in sys.modules if name.partition(".")[0] == NAME]:
        del sys.modules[name]
    real, package = PathFinder.find_spec(NAME), stand_in(NAME)
    package.__path__ = [*((real and real.submodule_search_locations) or ()), str(Path(__file__).parent)]
    package.__file__ = str(Path(__file__).with_name("__init__.py"))
    register(NAME, package)
    add_capi(NAME)
    sys.meta_path.insert(0, Finder())
