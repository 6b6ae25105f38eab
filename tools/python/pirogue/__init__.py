"""Runs, converts and builds tensor programs. Each name below is a lasting interface; the modules are private."""

from . import training
from ._core import Error, Interrupt
from ._core import version as __version__
from ._device_arrays import DeviceArray
from ._graph import Graph, Term
from ._model import Differentiable, Metadata, Model, Port, Session, compile, load, load_bytes, load_compiled, translate
from ._options import Options

__all__ = [
    "DeviceArray",
    "Differentiable",
    "Error",
    "Graph",
    "Interrupt",
    "Metadata",
    "Model",
    "Options",
    "Port",
    "Session",
    "Term",
    "__version__",
    "compile",
    "load",
    "load_bytes",
    "load_compiled",
    "training",
    "translate",
]
