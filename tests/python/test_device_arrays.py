"""Arrays that stay on the GPU, which here is the simulated one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import pirogue

SIMULATOR = Path(pirogue.__file__).parents[2] / "lib/libpirogue_simulator.so"
SQUARE = b'pir 1 program(%x: f32[N, 3]) -> ("y") { %y = tensor.mul %x, %x\ncf.return %y }'
CHAIN = f"""
import ctypes
import numpy as np
import pirogue

model = pirogue.load_bytes({SQUARE!r}, device="cuda")
x = np.arange(12, dtype=np.float32).reshape(4, 3) / 8
(y,) = model.run_on_device({{"x": x}})
for _ in range(2):
    (y,) = model.run_on_device({{"x": y}})
assert (y.dtype, y.shape, y.__dlpack_device__()) == ("float32", (4, 3), (2, 0))

# A capsule points to a tensor, which begins with the address of its elements.
ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.POINTER(ctypes.c_void_p)
capsule, found = y.__dlpack__(), np.empty_like(x)
address = ctypes.pythonapi.PyCapsule_GetPointer(ctypes.py_object(capsule), b"dltensor")[0]
assert ctypes.CDLL(None).cudaMemcpy(*map(ctypes.c_void_p, [found.ctypes.data, address, x.nbytes]), 2) == 0
np.testing.assert_allclose(found, x**8, rtol=1e-6)
try:
    model.run({{"x": y}})
except pirogue.Error as error:
    print(error)
"""


@pytest.mark.skipif(not SIMULATOR.exists(), reason="this build has no CUDA back end")
def test_an_output_is_the_next_input_without_passing_through_the_host(tmp_path):
    variables = {"LD_PRELOAD": str(SIMULATOR), "PIROGUE_SIMULATOR_LOG": str(tmp_path / "log")}
    command = [sys.executable, "-c", CHAIN]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=100, check=False)
    assert (done.returncode, done.stdout) == (0, "input 'x': the array is not in host memory\n"), done.stderr
    transfers = [line for line in (tmp_path / "log").read_text().splitlines() if "load" in line.split()[0]]
    assert transfers == ["upload 48", "download 48"]


def test_a_model_on_the_cpu_says_so():
    with pytest.raises(pirogue.Error, match="runs on the CPU"):
        pirogue.load_bytes(SQUARE).run_on_device({"x": [[1, 2, 3]]})
