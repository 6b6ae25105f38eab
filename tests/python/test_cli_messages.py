"""Mistakes that are made with files, and what the command line says of them."""

import bz2
import gzip
import io
import json
import lzma
import shlex
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.numpy_helper import from_array
from onnx.parser import parse_model

import pirogue


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model_of("(float[N] x) => (float[N] y) { y = Relu(x) }"), "model.onnx")


def model_of(graph, opset=17, **weights):
    model = parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> g {graph}')
    model.graph.initializer.extend(from_array(np.ones(shape, "f4"), name) for name, shape in weights.items())
    return model


def cli(*arguments, status=0):
    """What it prints, or on failure its message."""
    program = Path(pirogue.__file__).parents[2] / "bin/pirogue"
    result = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result.stderr if status else result.stdout


def tar(data, kind):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", format=kind) as archive:
        (entry := tarfile.TarInfo("pir model")).size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def zipped(data, name):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(name, data)
    return packed.getvalue()


def zstd(data):
    """A frame of one raw block."""
    return b"\x28\xb5\x2f\xfd\x20" + bytes([len(data)]) + (len(data) << 3 | 1).to_bytes(3, "little") + data


@pytest.mark.parametrize(
    ("pack", "message"),
    [
        (gzip.compress, "compressed with gzip; unpack it first"),
        (lzma.compress, "compressed with xz"),
        (bz2.compress, "compressed with bzip2"),
        (zstd, "compressed with zstd"),
        (lambda data: tar(data, tarfile.GNU_FORMAT), "a tar archive"),
        (lambda data: tar(data, tarfile.PAX_FORMAT), "a tar archive"),
        (lambda data: zipped(data, "model.onnx"), "a zip archive"),
        (lambda data: zipped(data, "model/data.pkl"), "a PyTorch file"),
        (lambda data: zipped(data, "x.npy"), "not a model, but a .npz file"),
        (lambda data: b"\n\n<!DOCTYPE html>\n<html></html>", "an HTML page"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
    ],
)
def test_names_what_stands_in_place_of_a_model(pack, message):
    data = pack(Path("model.onnx").read_bytes())
    Path("model.onnx").write_bytes(data)
    assert f"model.onnx: this is {message}" in cli("inspect", "model.onnx", status=1)


def test_names_the_ort_format():
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = "model.ort"
    onnxruntime.InferenceSession("model.onnx", options)
    assert "model.ort: this is in ONNX Runtime's own .ort format" in cli("run", "model.ort", status=1)


def test_the_command_that_raises_an_old_opset_works():
    onnx.save(model_of("(float[N] x) => (float[N] y) { y = Relu(x) }", 6), "old.onnx")
    message = cli("run", "old.onnx", "x=-1,2", status=1)
    assert "opset 6 is not supported" in message
    subprocess.run([sys.executable, *shlex.split(message[message.index("python -c") :])[1:]], check=True)
    assert cli("run", "new.onnx", "x=-1,2") == "y: f32[2] [0, 2]\n"


def test_a_model_from_before_opsets_is_of_the_first():
    model = onnx.load("model.onnx")
    model.ir_version = 2
    del model.opset_import[:]
    onnx.save(model, "model.onnx")
    assert "opset 1 is not supported" in cli("run", "model.onnx", status=1)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[1], [1, 2]], object), "an array of Python objects"),
        (np.zeros(2, [("shape", "f4"), ("b", "i4")]), "a structured array"),
        (np.array(["a"]), "an array of text"),
        (np.array([1j]), "an array of complex numbers"),
    ],
)
def test_names_the_kind_of_an_array(array, message):
    np.save("x.npy", array)
    np.savez("all.npz", x=array)
    assert f"x.npy: {message}" in cli("run", "model.onnx", "x=x.npy", status=1)
    assert f'all.npz: "x": {message}' in cli("run", "model.onnx", "all.npz", status=1)


def test_an_npz_takes_no_name():
    np.savez("all.npz", x=np.ones(1, "f4"))
    assert "x=all.npz: a .npz file names its own arrays" in cli("run", "model.onnx", "x=all.npz", status=2)
    Path("all.npz").rename("x=1.npz")
    assert cli("run", "model.onnx", "x=1.npz") == "y: f32[1] [1]\n"


def test_names_and_paths_may_hold_an_equals_sign():
    onnx.save(model_of('(float[N] "a=b", float[N] a) => (float[N] y) { y = Sub("a=b", a) }'), "model.onnx")
    np.save("lr=1.npy", np.array([5], "f4"))
    assert cli("run", "model.onnx", "a=b=lr=1.npy", "a=2") == "y: f32[1] [3]\n"
    assert cli("run", "model.onnx", "a=b=7", "a=lr=1.npy") == "y: f32[1] [2]\n"
    assert cli("compare", "model.onnx", "a=b=7", "a=lr=1.npy") == "output y: agrees\n"
    assert "as in a=b=FILE.npy" in cli("run", "model.onnx", "a=b", status=2)
    assert 'the model takes "a=b", "a"' in cli("run", "model.onnx", "c=d=lr=1.npy", status=1)


@pytest.mark.parametrize("suffix", [".onnx", ".pdmodel", ".json", ".pir"])
@pytest.mark.parametrize("pointer", [False, True])
def test_inspect_needs_no_weights(suffix, pointer):
    model = model_of("(float[N, 64] x) => (float[N, 64] y) { y = MatMul(x, w) }", w=(64, 64))
    onnx.save(model, "model.onnx", save_as_external_data=True, location="model.data")
    if suffix != ".onnx":
        cli("translate", "model.onnx", "-o", f"model{suffix}")
    whole = json.loads(cli("inspect", f"model{suffix}", "--json"))
    assert (whole["weight_bytes"], whole["weights_missing"]) == (16384, False)
    for weights in Path().iterdir():
        if weights.suffix in (".data", ".pdiparams", ".safetensors"):
            weights.write_text("version https://git-lfs.github.com/spec/v1\n") if pointer else weights.unlink()
    assert json.loads(cli("inspect", f"model{suffix}", "--json")) == {**whole, "weights_missing": True}
    assert "16384 bytes, which are missing" in cli("inspect", f"model{suffix}")
    cli("run", f"model{suffix}", status=1)


CONVOLUTION = "(float[N, C, H, W] x, float[A, B, D, E] z) => (float[N, 16, H, W] y)"
SUM = "c = Conv(x, w)  d = Conv(z, w)  s = Add(c, d)  y = Conv(s, v)"


def complaints(model, **shapes):
    """From a model, a session and the command line."""
    onnx.save(model, "model.onnx")
    inputs = {name: np.ones(shape, "f4") for name, shape in shapes.items()}
    np.savez("all.npz", **inputs)
    loaded = pirogue.load("model.onnx")
    for runner in (loaded, loaded.session()):
        with pytest.raises(pirogue.Error) as caught:
            runner.run(inputs)
        yield str(caught.value)
    for command in ("run", "bench", "compare"):
        yield cli(command, "model.onnx", "all.npz", status=1)


@pytest.mark.parametrize(
    ("x", "z", "shown"),
    [
        ((1, 48, 320, 3), (1, 3, 5, 7), ["[1, 48, 320, 3]"]),
        ((1, 3, 5, 7), (1, 3, 5, 9), ["[1, 16, 5, 7]", "[1, 16, 5, 9]"]),
    ],
)
@pytest.mark.parametrize("in_a_branch", [False, True])
def test_a_shape_error_has_the_users_layout(x, z, shown, in_a_branch):
    body = SUM
    if in_a_branch:
        # The branch that does not run would refuse these shapes too.
        body = f"""most = ReduceMax <keepdims = 0> (x)  never = IsNaN(most)
            r = If(never) <then_branch = a () => (float[N, 16, H, W] t) {{ t = Conv(x, v) }},
                           else_branch = b () => (float[N, 16, H, W] y) {{ {SUM} }}>"""
    graph = f"{CONVOLUTION.replace(' y)', ' r)') if in_a_branch else CONVOLUTION} {{ {body} }}"
    for message in complaints(model_of(graph, w=(16, 3, 1, 1), v=(16, 16, 1, 1)), x=x, z=z):
        assert all(shape in message for shape in shown), message
        assert "[16, 16, 1, 1]" not in message


def test_a_shape_that_only_the_data_decide_comes_with_a_warning():
    body = "m = Cast <to = 9> (keep)  z = Compress <axis = 3> (x, m)  " + SUM
    graph = f"(float[N, 3, H, W] x, float[K] keep) => (float[N, 16, H, W] y) {{ {body} }}"
    for message in complaints(model_of(graph, w=(16, 3, 1, 1), v=(16, 16, 1, 1)), x=(1, 3, 5, 7), keep=(2,)):
        assert "channels last; --disable-pass assign-layouts" in message
    assert "[1, 16, 5, 2]" in cli("run", "model.onnx", "all.npz", "--disable-pass", "assign-layouts", status=1)
