"""Modules that take the place of another package's."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn


def explain_absence(name: str) -> str:
    package = name.partition(".")[0]
    return f"{name} is not available: this `{package}` is Pirogue's stand-in, which only runs exported models"


class StandIn(ModuleType):
    def __init__(self, name: str) -> None:
        super().__init__(name, "Pirogue's stand-in.")
        self.__spec__ = ModuleSpec(name, None, is_package=True)
        self.__path__ = []

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(explain_absence(f"{self.__name__}.{name}"))


def register(name: str, module: ModuleType) -> ModuleType:
    """Makes the parents that are missing too."""
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules.get(parent) or register(parent, StandIn(parent)), child, module)
    return module
