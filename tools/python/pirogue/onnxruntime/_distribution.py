"""What `importlib.metadata` says of `onnxruntime`. optimum and others ask it whether the package is installed."""

import os
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from ._process import __version__


class Distribution(metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {__version__}\n" if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parents[1] / path


class Finder(metadata.DistributionFinder):
    """Answers only by name, so that a list of what is installed stays true."""

    def find_spec(self, *_: object, **__: object) -> None:
        return None

    def find_distributions(self, context: metadata.DistributionFinder.Context | None = None) -> Iterable[Distribution]:
        return [Distribution()] if context and context.name == "onnxruntime" else []
