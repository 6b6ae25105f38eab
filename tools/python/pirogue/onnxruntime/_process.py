"""The functions that are about the whole process."""

import pirogue

# Clients choose their calls by this, so it is the ONNX Runtime whose interface is followed.
__version__ = "1.32.0"

CPU = "CPUExecutionProvider"

defaults: pirogue.Options = {}


def get_available_providers() -> list[str]:
    return [CPU]


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"Pirogue {pirogue.__version__}"


def set_seed(seed: int) -> None:
    """For the random ops of the sessions that are made from now on."""
    defaults["seed"] = seed % 2**32


def without_effect(*_: object, **__: object) -> None:
    """Pirogue has no log and no telemetry, and loads its own libraries."""


get_all_providers = get_available_providers
disable_telemetry_events = enable_telemetry_events = preload_dlls = without_effect
set_default_logger_severity = set_default_logger_verbosity = without_effect
