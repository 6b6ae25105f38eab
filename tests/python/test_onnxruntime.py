"""The stand-in for `onnxruntime`. The real one says what is right."""

import dataclasses
import os
import queue
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime as real
import pytest
from numpy.testing import assert_array_equal

import pirogue
import pirogue.onnxruntime as ours
from pirogue.onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidProtobuf

MANUAL = Path(__file__).parents[2] / "docs/onnxruntime.md"


def model_of(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')


def sample():
    model = model_of("""sample (float[N, 3] x, int64[2] k, double[?, ?] u, int32 n)
        => (float[M, ?] y, double z, int64[K] s, int32 m) <int64[2] k = {1, 2}> {
      y = Relu(x)
      z = ReduceSum<keepdims = 0>(u)
      s = Add(k, k)
      m = Neg(n)
    }""")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "past length + 1"
    model.producer_name, model.doc_string = "a test", "Four outputs."
    model.metadata_props.add(key="character", value="a\n水")
    return model.SerializeToString()


SAMPLE = sample()
X = np.float32([[1, -2, 3], [-4, 5, np.nan]])
FEED = {"x": X, "u": np.ones((2, 2)), "n": np.array(7, np.int32)}

ENDLESS = model_of("""endless (bool go, float x) => (float y) {
  y = Loop("", go, x) <body = trip (int64 i, bool again, float a) => (bool still, float b) {
    still = Identity(again)
    b = Sin(a)
  }>
}""").SerializeToString()

both = pytest.mark.parametrize("engine", [real, ours], ids=["real", "ours"])


def assert_same(found, expected):
    assert len(found) == len(expected)
    for a, b in zip(found, expected, strict=True):
        assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("ports", ["get_inputs", "get_outputs", "get_overridable_initializers"])
def test_ports_are_spelt_alike(ports):
    found, expected = (getattr(engine.InferenceSession(SAMPLE), ports)() for engine in (ours, real))
    assert [(each.name, each.type, each.shape) for each in found] == [(e.name, e.type, e.shape) for e in expected]


def test_metadata_and_private_names_are_alike(tmp_path):
    (tmp_path / "m.onnx").write_bytes(SAMPLE)
    for source in (SAMPLE, tmp_path / "m.onnx"):
        found, expected = ours.InferenceSession(source), real.InferenceSession(source)
        metadata = dataclasses.asdict(found.get_modelmeta())
        assert metadata == {name: getattr(expected.get_modelmeta(), name) for name in metadata}
        for name in ("_model_path", "_model_bytes", "_providers", "_provider_options"):
            assert getattr(found, name) == getattr(expected, name)


@pytest.mark.parametrize("names", [None, [], ["z"], ["s", "y", "s"]])
@pytest.mark.parametrize(
    "changes", [{}, {"k": np.int64([5, 6])}, {"k": None}, {"x": [[1, 2, -3]]}, {"x": X[:0]}, {"x": X[::-1]}], ids=str
)
def test_runs_alike(names, changes):
    assert_same(*(engine.InferenceSession(SAMPLE).run(names, FEED | changes) for engine in (ours, real)))


def test_a_scalar_may_come_as_a_list_of_one():
    assert ours.InferenceSession(SAMPLE).run(["m"], FEED | {"n": np.int32([7])}) == [-7]


@pytest.mark.parametrize(
    ("names", "feed", "named"),
    [
        (None, {"x": X}, "u"),
        (None, FEED | {"q": X}, "q"),
        (None, FEED | {"x": np.float64(X)}, "x"),
        (None, FEED | {"x": X[0]}, "x"),
        (None, FEED | {"x": X.T}, "x"),
        (["q"], FEED, "q"),
        ("y", FEED, "y"),
    ],
)
def test_a_bad_call_raises_the_same_class(names, feed, named):
    with pytest.raises(Exception, match=r".") as expected:
        real.InferenceSession(SAMPLE).run(names, feed)
    with pytest.raises(Exception, match=f"['\"]{named}['\"]") as found:
        ours.InferenceSession(SAMPLE).run(names, feed)
    assert found.type.__name__ == expected.type.__name__


def test_an_op_that_fails_is_no_bad_argument():
    model = model_of("g (float[N] x, float[M] y) => (float[?] z) { z = Add(x, y) }").SerializeToString()
    with pytest.raises(Fail, match=r"Add .z."):
        ours.InferenceSession(model).run(None, {"x": X[0], "y": X[0, :2]})


@pytest.mark.parametrize("content", [b"", b"junk", SAMPLE[:-9]], ids=["empty", "junk", "cut"])
def test_a_damaged_file_is_invalid_protobuf(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(InvalidProtobuf, match=r"m\.onnx"):
        ours.InferenceSession(tmp_path / "m.onnx")


def test_other_models_are_refused_by_name(tmp_path):
    with pytest.raises(ours.NoSuchFile, match=r"absent\.onnx"):
        ours.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(ours.NotImplemented, match="StringNormalizer"):
        ours.InferenceSession(model_of("g (float x) => (float y) { y = StringNormalizer(x) }").SerializeToString())
    with pytest.raises(ours.InvalidGraph, match="nowhere"):
        ours.InferenceSession(model_of("g (float x) => (float y) { y = Relu(nowhere) }").SerializeToString())


@pytest.mark.parametrize("suffix", [".pdmodel", ".json"])
def test_takes_a_paddle_model(tmp_path, suffix):
    source = model_of("g (float[N, 3] x) => (float[N, 3] y) { y = Relu(x) }")
    pirogue.load_bytes(source.SerializeToString()).save(tmp_path / f"inference{suffix}")
    session = ours.InferenceSession(tmp_path / f"inference{suffix}")
    assert session.get_inputs() == [ours.NodeArg("x", "tensor(float)", [None, 3])]
    assert_same(session.run(None, {"x": X}), [np.maximum(X, 0)])


def test_other_providers_fall_back_with_a_warning():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ours.InferenceSession(SAMPLE, providers=[("CUDAExecutionProvider", {}), "CPUExecutionProvider"])
    assert session.get_providers() == ours.get_available_providers() == ["CPUExecutionProvider"]


def test_options_have_the_same_members_and_defaults():
    for name in ("SessionOptions", "RunOptions"):
        found, expected = getattr(ours, name)(), getattr(real, name)()
        members = [each for each in dir(expected) if each[0] != "_" and not callable(getattr(expected, each))]
        for member in members:
            value = getattr(expected, member)
            assert getattr(found, member) == getattr(value, "value", value)
        assert [each for each in members if f"`{each}`" not in MANUAL.read_text("utf-8")] == []
    with pytest.raises(AttributeError):
        ours.SessionOptions().intra_op_threads = 1


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        ({}, {}),
        ({"intra_op_num_threads": 3}, {"threads": 3}),
        ({"intra_op_num_threads": 100}, {"threads": 8}),
        ({"intra_op_num_threads": -1, "inter_op_num_threads": 1}, {}),
        ({"graph_optimization_level": ours.GraphOptimizationLevel.ORT_DISABLE_ALL}, {"optimize": False}),
        ({"graph_optimization_level": ours.GraphOptimizationLevel.ORT_ENABLE_BASIC}, {}),
    ],
)
def test_settings_become_options(monkeypatch, settings, changes):
    model, seen = pirogue.load_bytes(SAMPLE), []
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    monkeypatch.setattr(pirogue, "load_bytes", lambda *_, **options: seen.append(options) or model)
    ours.InferenceSession(SAMPLE, ours.SessionOptions(**settings))
    assert seen == [{"optimize": True} | changes]


@both
def test_a_free_dimension_is_overridden(engine):
    options = engine.SessionOptions()
    options.add_free_dimension_override_by_name("past length + 1", 2)
    session = engine.InferenceSession(SAMPLE, options)
    assert session.get_inputs()[0].shape == [2, 3]
    with pytest.raises(engine.capi.onnxruntime_pybind11_state.InvalidArgument):
        session.run(None, FEED | {"x": X[:1]})


def test_the_optimised_model_is_saved(tmp_path):
    ours.InferenceSession(SAMPLE, ours.SessionOptions(optimized_model_filepath=str(tmp_path / "m.onnx")))
    assert_same(*(real.InferenceSession(each).run(None, FEED) for each in (tmp_path / "m.onnx", SAMPLE)))


def test_a_weight_is_replaced_or_refused():
    options = ours.SessionOptions()
    options.add_initializer("k", ours.OrtValue.ortvalue_from_numpy(np.int64([3, 4])))
    assert_same(ours.InferenceSession(SAMPLE, options).run(["s"], FEED), [np.int64([6, 8])])
    fixed = model_of("g (int64[2] x) => (int64[2] y) <int64[2] k = {1, 2}> { y = Add(x, k) }").SerializeToString()
    with pytest.raises(ours.NotImplemented, match="'k'"):
        ours.InferenceSession(fixed, options)
    with pytest.raises(ours.NotImplemented, match="add_external_initializers"):
        options.add_external_initializers(["k"], [ours.OrtValue.ortvalue_from_numpy(np.int64([3, 4]))])


@both
def test_external_data_comes_from_memory(tmp_path, engine):
    model = model_of("g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(X, "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    options, weights = engine.SessionOptions(), (tmp_path / "weights").read_bytes()
    options.add_external_initializers_from_files_in_memory(["weights"], [weights], [len(weights)])
    assert_same(engine.InferenceSession((tmp_path / "m.onnx").read_bytes(), options).run(None, {"x": X}), [X + X])


def test_the_seed_counts(monkeypatch):
    monkeypatch.setitem(ours._process.defaults, "seed", None)
    model = model_of("g () => (float[8] y) { y = RandomUniform<shape = [8]>() }").SerializeToString()

    def drawn(seed):
        ours.set_seed(seed)
        return ours.InferenceSession(model).run(None, {})[0].tolist()

    assert drawn(1) == drawn(1) != drawn(2)


def test_terminate_ends_a_call_until_it_is_cleared():
    session, options = ours.InferenceSession(ENDLESS), ours.RunOptions()
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    for go in (True, False):
        with pytest.raises(Fail, match="interrupt"):
            session.run(None, {"go": np.array(go), "x": np.array(1, np.float32)}, options)
    options.terminate = False
    assert session.run(None, {"go": np.array(False), "x": np.array(1, np.float32)}, options) == [1]


def test_serves_threads_and_callbacks():
    session, answers = ours.InferenceSession(SAMPLE), queue.Queue()
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda n: session.run(["m"], FEED | {"n": np.array(n, np.int32)})[0], range(40))
        assert list(found) == [-n for n in range(40)]
    session.run_async(["m"], FEED, lambda *arguments: answers.put(arguments), "mine")
    assert answers.get(timeout=30) == ([-7], "mine", "")
    session.run_async(["q"], FEED, lambda *arguments: answers.put(arguments), None)
    assert re.search("no output 'q'", answers.get(timeout=30)[2])


@both
def test_binds_the_callers_memory(engine):
    session, x, y = engine.InferenceSession(SAMPLE), X.copy(), np.zeros_like(X)
    binding, u = session.io_binding(), engine.OrtValue.ortvalue_from_numpy(np.ones((2, 2)))
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_ortvalue_input("u", u)
    binding.bind_cpu_input("n", FEED["n"])
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    for scale in (1, -2):
        x *= scale
        u.update_inplace(np.full((2, 2), float(scale)))
        session.run_with_iobinding(binding)
        assert_same(binding.copy_outputs_to_cpu(), [np.array(4.0 * scale), np.maximum(x, 0)])
        assert_array_equal(y, np.maximum(x, 0))
    assert binding.get_outputs()[1].data_ptr() == y.ctypes.data


def test_a_buffer_that_does_not_fit_is_refused_before_any_is_written():
    session = ours.InferenceSession(SAMPLE)
    binding, z = session.io_binding(), ours.OrtValue.ortvalue_from_shape_and_type([], np.float64)
    for name, value in FEED.items():
        binding.bind_cpu_input(name, value)
    binding.bind_ortvalue_output("z", z)
    binding.bind_ortvalue_output("y", ours.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32))
    with pytest.raises(InvalidArgument, match=r"'y'.*\[2, 3\].*\[3, 2\]"):
        session.run_with_iobinding(binding)
    assert z.numpy() == 0
    with pytest.raises(InvalidArgument, match="null"):
        binding.bind_input("x", "cpu", 0, np.float32, [1, 3], 0)
    with pytest.raises(ours.NotImplemented, match="cuda"):
        binding.bind_output("y", "cuda")


@pytest.mark.parametrize(
    "dtype",
    ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "half", "single", "double"],
)
def test_values_are_described_alike(dtype):
    array = np.ones((2, 3), dtype)
    found, expected = (engine.OrtValue.ortvalue_from_numpy(array) for engine in (ours, real))
    for method in (
        "data_ptr",
        "data_type",
        "device_name",
        "element_type",
        "is_tensor",
        "shape",
        "tensor_size_in_bytes",
    ):
        assert getattr(found, method)() == getattr(expected, method)()


@both
def test_bfloat16_goes_through_values(engine):
    model = model_of("g (bfloat16[1] x) => (float[1] y, bfloat16[1] z) { y = Cast<to = 1>(x) z = Identity(x) }")
    value = engine.OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([0x3FC0]), onnx.TensorProto.BFLOAT16)
    y, z = engine.InferenceSession(model.SerializeToString()).run_with_ort_values(None, {"x": value})
    assert (y.numpy(), z.data_type()) == ([1.5], "tensor(bfloat16)")
