"""Calls that give an input which has a default, or one of another rank than is declared."""

import json
import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from test_onnx_reading import agree, floats, ints, load, parsed, reals

import pirogue

AFFINE = """g (float[n] x, float a, float[m] b) => (float[n] y) <float a = {2}, float[1] b = {1}> {
    scale = Mul(a, a) scaled = Mul(x, scale) y = Add(scaled, b) }"""
X = reals(1, 2)


def command(folder, *arguments):
    program = Path(pirogue.__file__).parents[2] / "bin/pirogue"
    return subprocess.run([program, *arguments], cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_any_set_of_defaults_may_be_overridden():
    a, b = np.array(3, np.float32), reals(10, 20)
    model = agree(parsed(AFFINE), *({"x": X, **fed} for fed in ({}, {"a": a}, {"b": b}, {"a": a, "b": b}, {})))
    assert [port.name for port in model.inputs] == ["x"]
    assert model.optional_inputs == (pirogue.Port("a", "float32", ()), pirogue.Port("b", "float32", (None,)))
    assert model.run({"x": X, "a": 3})[0].tolist() == [10, 19]
    with pytest.raises(pirogue.Error, match='"a" must have dtype f32'):
        model.run({"x": X, "a": np.float64(3)})


def test_a_default_that_is_not_fed_is_folded():
    without = AFFINE.replace(", float a, float[m] b)", ")")
    assert load(parsed(AFFINE)).plan() == load(parsed(without)).plan()


@pytest.mark.parametrize(
    ("port", "default", "nodes", "other"),
    [
        ("int64[2]", "int64[2] k = {3, 4}", "y = Reshape(x, k)", ints(6, -1)),
        ("int64[r]", "int64[2] k = {3, 4}", "y = Reshape(x, k)", ints(2, 2, 3)),
        ("int64[1]", "int64[1] k = {0}", "y = ReduceSum(x, k)", ints(3)),
        ("int64[1]", "int64[1] k = {1}", "y, places = TopK(x, k)", ints(2)),
        ("float", "float k = {2}", "y = Pow(x, k)", np.array(3, np.float32)),
        ("float[4]", "float[4] k = {1, 1, 2, 2}", "y = Resize(x, , k)", reals(1, 1, 1, 3)),
        (
            "bool",
            "bool k = {1}",
            "y = If(k) <then_branch = t () => (float[] a) { a = Neg(x) }, "
            "else_branch = e () => (float[] b) { b = Abs(x) }>",
            np.array(False),
        ),
    ],
)
def test_a_default_may_steer_the_program(port, default, nodes, other):
    text = f"g (float[1,2,2,3] x, {port} k) => (float[] y) <{default}> {{ {nodes} }}"
    x = floats(1, 2, 2, 3)
    model = agree(parsed(text), {"x": x}, {"x": x, "k": other})
    assert_allclose(pickle.loads(pickle.dumps(model)).run({"x": x})[0], model.run({"x": x})[0], rtol=1e-6)


def test_old_files_list_their_weights_as_inputs():
    model = parsed(AFFINE)
    model.ir_version = 3
    assert load(model).optional_inputs == ()


def test_defaults_are_saved_translated_and_pickled(tmp_path):
    onnx.save(parsed(AFFINE), tmp_path / "m.onnx")
    model = pirogue.load(tmp_path / "m.onnx")
    model.save(tmp_path / "saved.pir")
    pirogue.translate(tmp_path / "m.onnx", tmp_path / "translated.pir")
    for copy in (pickle.loads(pickle.dumps(model)), *map(pirogue.load, tmp_path.glob("*.pir"))):
        assert [copy.run({"x": X, **fed})[0].tolist() for fed in ({}, {"a": 3})] == [[5, 9], [10, 19]]
    for suffix in ("onnx", "json", "pdmodel"):
        pirogue.translate(tmp_path / "saved.pir", tmp_path / f"folded.{suffix}")
        assert pirogue.load(tmp_path / f"folded.{suffix}").run({"x": X})[0].tolist() == [5, 9]


def test_the_command_line_feeds_a_default(tmp_path):
    onnx.save(parsed(AFFINE), tmp_path / "m.onnx")
    np.savez(tmp_path / "usual.npz", x=X)
    np.savez(tmp_path / "fed.npz", x=X, a=np.float32(3))
    command(tmp_path, "translate", "m.onnx", "-o", "m.pir")
    for name in ("m.onnx", "m.pir"):
        printed = command(tmp_path, "run", name, "usual.npz", "fed.npz")
        assert printed == "call 0\ny: f32[2] [5, 9]\ncall 1\ny: f32[2] [10, 19]\n"
        summary = json.loads(command(tmp_path, "inspect", name, "--json"))
        assert [[port["name"] for port in summary[key]] for key in ("inputs", "optional_inputs")] == [["x"], ["a", "b"]]
    assert command(tmp_path, "compare", "m.onnx", "m.pir", "fed.npz", "usual.npz").count("agrees") == 2


def test_a_default_has_a_gradient_only_by_name():
    model, ones = load(parsed(AFFINE)), reals(1, 1)
    assert [each.tolist() for each in model.differentiate()({"x": X})[1](ones)] == [[4, 4]]
    assert [model.differentiate("a")({"x": X, **fed})[1](ones) for fed in ({}, {"a": 3})] == [[12], [18]]
    assert load(parsed(AFFINE), wrt="a").run({"x": X, "a": 3, "y@GRAD": ones})[1] == 18


def test_every_form_shares_the_state():
    text = """pir 1
    program(%step: i64[]) -> ("next") {
      cf.default %step {value = dense<i64[], [1]>}
      %total = cf.state {name = "total", value = dense<i64[], [0]>}
      %next = tensor.add %total, %step
      cf.set_state %total, %next
      cf.return %next
    }"""
    model = pirogue.load_bytes(text.encode())
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(model.run, [{}, {"step": 10}] * 100))
    assert model.state() == {"total": 1100}


class TestRanks:
    WEIGHT = np.arange(12, dtype=np.float32).reshape(4, 3)
    TEXT = """pir 1
    program(%image: f32[N, 1, 2, 2] declared [-1, 1, 2, 2]) -> ("y") {
      %w = tensor.constant {value = dense<f32[4, 3], [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]>}
      %y = paddle.mul %image, %w
      cf.return %y
    }"""

    @pytest.fixture
    def path(self, tmp_path):
        (tmp_path / "text.pir").write_text(self.TEXT)
        pirogue.translate(tmp_path / "text.pir", tmp_path / "m.pdmodel")
        return tmp_path / "m.pdmodel"

    def assert_runs(self, model, shape):
        x = floats(*shape)
        assert_allclose(model.run({"image": x})[0], x.reshape(-1, 4) @ self.WEIGHT, atol=1e-5)

    def test_paddle_takes_any_rank_that_its_ops_do(self, path):
        model = pirogue.load(path)
        for rank in (*range(2, 13), 2, 4):
            self.assert_runs(model, (5, *[1] * (rank - 2), 4))
        self.assert_runs(pickle.loads(pickle.dumps(model)), (5, 4))
        self.assert_runs(pirogue.load(path, shapes={"image": [None, 4]}), (5, 4))
        np.save(path.with_name("x.npy"), np.float32([[1, 0, 0, 1]]))
        assert command(path.parent, "run", path, "image=x.npy") == "y: f32[1, 3] [9, 11, 13]\n"

    @pytest.mark.parametrize("shape", [(4,), (), (5, 3)])
    def test_one_that_cannot_work_is_named(self, path, shape):
        model = pirogue.load(path)
        message = rf'"image" has rank {len(shape)}, where the model declares \[-1, 1, 2, 2\]: .*mul'
        with pytest.raises(pirogue.Error, match=message):
            model.run({"image": np.ones(shape, np.float32)})
        self.assert_runs(model, (5, 1, 2, 2))

    def test_a_lowered_program_keeps_its_ranks(self, path):
        pirogue.translate(path, path.with_name("m.onnx"))
        for model in (pirogue.load(path.with_name("m.onnx")), pirogue.load(path).differentiate().forward):
            with pytest.raises(pirogue.Error, match='"image" must have rank 4'):
                model.run({"image": floats(5, 4)})
