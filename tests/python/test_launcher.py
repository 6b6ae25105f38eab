"""`python -m pirogue`, and the name `onnxruntime` after `install()`."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import pirogue

WORKERS = """
    import multiprocessing
    import subprocess
    import sys


    def engines(_):
        import onnxruntime
        from paddle import inference

        return onnxruntime.InferenceSession.__module__, inference.Config.__module__


    if __name__ == "__main__":
        assert "pirogue" not in sys.modules
        with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
            print(*pool.map(engines, [0])[0], sys.argv[2:], flush=True)
        subprocess.run([sys.executable, "-c", "import onnxruntime; print(onnxruntime.get_build_info())"], check=True)
        sys.exit(3)
"""

CLIENT = """
    import importlib.metadata
    import importlib.util

    assert importlib.util.find_spec("onnxruntime")
    version = importlib.metadata.version("onnxruntime")
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
    import onnxruntime
    import pirogue.onnxruntime as ours

    assert (InvalidArgument, onnxruntime.InferenceSession) == (ours.InvalidArgument, ours.InferenceSession)
    assert version == onnxruntime.__version__
"""

# The real package's module of this name needs PyTorch, which these tests do not have.
TYPE_HELPER = """
    from onnxruntime.transformers.io_binding_helper import TypeHelper

    print(TypeHelper.ort_type_to_numpy_type("tensor(float)").__name__)
"""

INSTALL = "import pirogue.onnxruntime; pirogue.onnxruntime.install()\n"


def python(folder, *arguments, paths=()):
    path = os.pathsep.join(map(str, [*paths, Path(pirogue.__file__).parents[1]]))
    command, environment = [sys.executable, *arguments], os.environ | {"PYTHONPATH": path}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=60, check=False)


@pytest.mark.parametrize(
    "command", [["job.py", "spawn"], ["job.py", "fork"], ["-m", "job", "forkserver"]], ids=lambda words: words[-1]
)
def test_workers_get_both_stand_ins(tmp_path, command):
    (tmp_path / "job.py").write_text(textwrap.dedent(WORKERS))
    done = python(tmp_path, "-m", "pirogue", *command, "-h", "a b")
    engines = "pirogue.onnxruntime._session pirogue.paddle_inference._config"
    assert (done.stdout, done.returncode) == (f"{engines} ['-h', 'a b']\nPirogue {pirogue.__version__}\n", 3)


@pytest.mark.parametrize("flags", [["-O", "-m", "pirogue"], ["-Om", "pirogue"], ["-Ompirogue"]])
def test_the_interpreters_flags_and_sitecustomize_are_kept(tmp_path, flags):
    (tmp_path / "sitecustomize.py").write_text("mark = 'theirs'")
    code = "import sitecustomize; print(__debug__, sitecustomize.mark)"
    assert python(tmp_path, *flags, "-c", code, paths=[tmp_path]).stdout == "False theirs\n"


@pytest.mark.parametrize("arguments", [[], ["-I", "job.py"]])
def test_wrong_usage(tmp_path, arguments):
    done = python(tmp_path, "-m", "pirogue", *arguments)
    assert done.returncode == 2
    assert done.stderr.startswith("usage: python -m pirogue")


@pytest.mark.parametrize("before", [INSTALL, "import onnxruntime\n" + INSTALL, INSTALL * 2, None])
def test_beside_the_real_one(tmp_path, before):
    tool = "from onnxruntime.quantization import quantize_dynamic; print(quantize_dynamic.__module__)"
    code = (before or "") + textwrap.dedent(CLIENT) + tool
    done = python(tmp_path, *([] if before else ["-m", "pirogue"]), "-c", code)
    assert (done.stdout, done.returncode) == ("onnxruntime.quantization.quantize\n", 0), done.stderr


@pytest.mark.parametrize("launcher", [[], ["-m", "pirogue"]], ids=["install", "launcher"])
def test_without_the_real_one(tmp_path, launcher):
    packages = Path(np.__file__).parents[1]
    for each in packages.glob("numpy*"):
        (tmp_path / each.name).symlink_to(each)
    hide = f"import sys; sys.path.remove({str(packages)!r})\n"
    absent = "import onnxruntime.quantization"
    code = hide + ("" if launcher else INSTALL) + textwrap.dedent(CLIENT + TYPE_HELPER) + absent
    done = python(tmp_path, *launcher, "-c", code)
    assert done.stdout == "float32\n"
    assert "No module named 'onnxruntime.quantization'" in done.stderr
