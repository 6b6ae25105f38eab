"""ONNX Runtime's exceptions. Each is a `pirogue.Error` too."""

import re

import pirogue


class Fail(pirogue.Error):
    """A call that could not be finished."""


class InvalidArgument(pirogue.Error):
    """An input or an output that the model does not have, or not of that type or shape."""


class NoSuchFile(pirogue.Error):
    """There is nothing at the model's path."""


class InvalidProtobuf(pirogue.Error):
    """A file that is no model, or is damaged. Clients download it again."""


class InvalidGraph(pirogue.Error):
    """A model that breaks the rules of its format."""


class NotImplemented(pirogue.Error):
    """A model or a setting that Pirogue does not support."""


# Clients name these in their handlers. They are never raised.
class EngineError(pirogue.Error): ...


class EPFail(pirogue.Error): ...


class ModelLoaded(pirogue.Error): ...


class NoModel(pirogue.Error): ...


class NotFound(pirogue.Error): ...


class RuntimeException(pirogue.Error): ...


# Pirogue has one exception, so only its message tells the cause.
LOAD_ERRORS = {
    r": no such file or folder$": NoSuchFile,
    r": (the file is (empty|cut short)|this is not a model)": InvalidProtobuf,
    r"unsupported|not supported": NotImplemented,
}


def load_error(error: pirogue.Error) -> pirogue.Error:
    kinds = (kind for pattern, kind in LOAD_ERRORS.items() if re.search(pattern, str(error)))
    return next(kinds, InvalidGraph)(str(error))
