"""A model is differentiated and saved as it was read, whatever the optimiser has made of it."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_call_forms import command

import pirogue

X = np.float32([[1, -2]])
W = np.float32([[0.125, 0.25], [0.375, 0.5]])
TIED = """
  %w = tensor.constant {value = dense<f32[2, 2], [0.125, 0.25, 0.375, 0.5]>}
  %z = tensor.matmul %x, %w
  %h = tensor.tanh %z
  %turned = tensor.transpose %w {perm = [1, 0]}
  %y = tensor.matmul %h, %turned
"""
EQUAL = """
  %w = tensor.constant {value = dense<f32[2], [0.25, 0.5]>}
  %v = tensor.constant {value = dense<f32[2], [0.25, 0.5]>}
  %a = paddle.elementwise_add %x, %w
  %h = paddle.tanh %a
  %y = paddle.elementwise_add %h, %v
"""


def load(ops, **options):
    return pirogue.load_bytes(f'pir 1\nprogram(%x: f32[1, 2]) -> ("y") {{{ops}cf.return %y\n}}'.encode(), **options)


def gradients(model, names, inputs):
    outputs, pullback = model.differentiate(names)(inputs)
    return pullback(*map(np.ones_like, outputs))


@pytest.fixture(params=["loaded", "pickled", "saved"])
def kept(request, tmp_path):
    def keep(model):
        if request.param == "saved":
            model.save(tmp_path / "m.pir")
            return pirogue.load(tmp_path / "m.pir")
        return pickle.loads(pickle.dumps(model)) if request.param == "pickled" else model

    return keep


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-6), ("bf16", 3e-2)])
def test_a_tied_weight_keeps_every_use(kept, precision, tolerance):
    h, seed = np.tanh(X @ W), np.ones_like(X)
    (found,) = gradients(kept(load(TIED, precision=precision)), "w", {"x": X})
    assert_allclose(found, X.T @ (seed @ W * (1 - h * h)) + seed.T @ h, atol=tolerance)


def test_equal_weights_have_gradients_of_their_own(kept):
    of_w, of_v = gradients(kept(load(EQUAL)), ["w", "v"], {"x": X})
    assert_allclose(of_w, 1 - np.tanh(X[0] + [0.25, 0.5]) ** 2, atol=1e-6)
    assert of_v.tolist() == [1, 1]


def test_a_weight_that_does_nothing_has_a_gradient(kept):
    model = load("%w = tensor.constant {value = dense<f32[], [1]>}\n%y = tensor.mul %x, %w\n")
    assert gradients(kept(model), "w", {"x": X}) == [-1]


def test_the_gradient_of_an_output_may_have_to_be_measured():
    model = load("""
      %first = tensor.constant {value = dense<i64[], [0]>}
      %second = tensor.constant {value = dense<i64[], [1]>}
      %empty = cf.list_new
      %one = cf.list_write %empty, %first, %x
      %wide = tensor.concat %x, %x {axis = 1}
      %two = cf.list_write %one, %second, %wide
      %y = cf.list_read %two, %second
    """)
    assert gradients(model, "x", {"x": X})[0].tolist() == [[2, 2]]


def test_stop_gradient_holds_in_regions_too(kept):
    graph = pirogue.Graph()
    x, n = graph.input("x", "f32", []), graph.input("n", "i64", [])
    _, looped = graph.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, y * graph.stop_gradient(x)), (0, x))
    chosen = graph.cond(n > 0, lambda: x * graph.stop_gradient(x), lambda: x)
    for y, slope in ((x * graph.stop_gradient(x), 3), (looped, 9), (chosen, 3)):
        assert gradients(kept(graph.compile({"y": y})), "x", {"x": 3.0, "n": 2}) == [slope]


def test_stop_gradient_holds_in_a_gradient_and_in_a_half():
    graph = pirogue.Graph()
    x = graph.input("x", "f32", [])
    y = x * x * graph.stop_gradient(x)
    assert gradients(graph.compile({"slope": graph.gradient(y, x)}), "x", {"x": 3.0}) == [6]
    outputs, pullback = graph.compile({"y": y}).differentiate("x").forward.differentiate("x")({"x": 3.0})
    assert pullback(1.0, *map(np.zeros_like, outputs[1:])) == [18]


def test_a_copy_keeps_its_precision(kept, tmp_path):
    weight = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    graph = pirogue.Graph(precision="bf16")
    model = graph.compile({"y": graph.input("x", "f32", [64, 64]) @ weight})
    (y,) = model.run({"x": weight})
    assert 1e-3 < np.abs(y - weight @ weight).max() < 1
    assert_array_equal(kept(model).run({"x": weight})[0], y)
    model.save(tmp_path / "half.pir")
    pirogue.translate(tmp_path / "half.pir", tmp_path / "again.pir")
    assert_array_equal(pirogue.load(tmp_path / "again.pir").run({"x": weight})[0], y)
    np.save(tmp_path / "x.npy", weight)
    command(tmp_path, "run", "half.pir", "x=x.npy", "-o", "y.npz")
    assert_array_equal(np.load(tmp_path / "y.npz")["y"], y)


class TestReplacedWeights:
    SIDE = 2048
    WEIGHT = np.arange(SIDE * SIDE, dtype=np.float32).reshape(SIDE, SIDE) % 7

    @pytest.fixture
    def path(self, tmp_path):
        graph = pirogue.Graph()
        x, w = graph.input("x", "f32", [self.SIDE, self.SIDE]), graph.constant(self.WEIGHT)
        graph.compile({"y": x * (w * w)}).save(tmp_path / "m.pir")
        return tmp_path / "m.pir"

    def test_they_take_no_memory(self, path):
        code = """if True:
            import re, sys, pirogue
            used = lambda: int(re.search(r"VmRSS:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
            first = pirogue.load(sys.argv[1])
            before, second = used(), pirogue.load(sys.argv[1])
            print(used() - before)
        """
        environment = {**os.environ, "MALLOC_MMAP_THRESHOLD_": "1048576", "TMPDIR": str(path.parent)}
        taken = int(subprocess.check_output([sys.executable, "-c", code, path], env=environment))
        assert taken < 1.3 * self.WEIGHT.nbytes
        assert sorted(file.name for file in path.parent.iterdir()) == ["m.pir", "m.safetensors"]

    @pytest.mark.parametrize("can_write", [True, False])
    def test_they_outlive_the_models_files(self, path, can_write, monkeypatch):
        monkeypatch.setenv("TMPDIR", str(path.parent if can_write else path))
        model = pirogue.load(path)
        for file in path.parent.iterdir():
            file.write_bytes(b"")
        ones = {"x": np.ones_like(self.WEIGHT)}
        assert_array_equal(pickle.loads(pickle.dumps(model)).run(ones)[0], self.WEIGHT**2)
        assert_array_equal(gradients(model, "x", ones)[0], self.WEIGHT**2)
