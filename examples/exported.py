"""Fetches a model from Hugging Face, exports it to ONNX with optimum, and prints the folder that keeps the export."""

import argparse
import contextlib
import os
import sys
import tempfile
from pathlib import Path


def exported(repository: str, task: str) -> Path:
    """Only the first call exports. The folder appears whole or not at all."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pirogue-examples")
    folder = cache / f"{repository.replace('/', '--')}--{task}"
    if folder.is_dir():
        return folder

    from optimum.exporters.onnx import main_export

    print(f"Exporting {repository} to {folder}. This is done once.", file=sys.stderr)
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache, suffix=".part") as part, contextlib.redirect_stdout(sys.stderr):
        main_export(repository, Path(part, "export"), task=task, do_validation=False)
        try:
            Path(part, "export").rename(folder)
        except OSError:
            if not folder.is_dir():  # Another process may have been first.
                raise
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", help="as in openai/whisper-tiny")
    parser.add_argument("task", help="as in automatic-speech-recognition-with-past")
    print(exported(**vars(parser.parse_args())))
