"""Run at the start of each process under `python -m pirogue`. It installs a stand-in when one is first imported."""

import importlib
import os.path
import sys
from collections.abc import Iterable
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType

STAND_INS = {"onnxruntime": "pirogue.onnxruntime", "paddle": "pirogue.paddle_inference"}


class StandInFinder:
    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        # A child may be the Python of another environment, which has no Pirogue.
        if name not in STAND_INS or not find_spec("pirogue"):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """An import gives what `sys.modules` holds after this."""
        del sys.modules[module.__name__]
        importlib.import_module(STAND_INS[module.__name__]).install()

    def find_distributions(self, context: object) -> Iterable[object]:
        if getattr(context, "name", None) != "onnxruntime" or not find_spec("pirogue"):
            return []
        return [importlib.import_module("pirogue.onnxruntime._distribution").Distribution()]


def run_the_one_that_this_hides() -> None:
    others = [path for path in sys.path if path != os.path.dirname(__file__)]  # noqa: PTH120
    if (spec := PathFinder.find_spec(__name__, others)) and spec.loader:
        sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


sys.meta_path.insert(0, StandInFinder())
run_the_one_that_this_hides()
