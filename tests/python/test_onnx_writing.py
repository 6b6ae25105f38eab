"""Writing ONNX: each file passes ONNX's checker, and ONNX Runtime answers on it as Pirogue does on its source."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from test_onnx_reading import parsed

import pirogue


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.fixture
def graph():
    return pirogue.Graph()


@pytest.fixture
def written(graph, tmp_path):
    def write(y, *calls, tolerance=1e-5, **options):
        model, path = graph.compile({"y": y}), tmp_path / "m.onnx"
        model.save(tmp_path / "m.pir")
        pirogue.translate(tmp_path / "m.pir", path, **options)
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path)
        for inputs in calls:
            assert_allclose(session.run(["y"], inputs)[0], model.run(inputs)[0], tolerance, tolerance, strict=True)
        return onnx.load(path)

    return write


def op_types(model):
    return [node.op_type for node in model.graph.node if node.op_type != "Identity"]


def test_names_and_open_sizes_are_kept(graph, written):
    model = written(graph.input("图/x", "float32", ["N", 3]) * 2, {"图/x": floats(4, 3)})
    assert [port.name for port in (*model.graph.input, *model.graph.output)] == ["图/x", "y"]
    assert [size.dim_param or size.dim_value for size in model.graph.output[0].type.tensor_type.shape.dim] == ["N", 3]
    assert model.opset_import[0].version == 17


def test_layers_stay_whole(graph, written):
    x = graph.input("x", "float32", ["N", 3, "H", "W"])
    features = graph.op("tensor.conv", x, floats(4, 3, 3, 3), strides=[1, 1]) + floats(1, 4, 1, 1)
    pooled = graph.op("tensor.gelu", features).reduce("mean", [2, 3])
    model = written(pooled, {"x": floats(2, 3, 5, 6)}, opset=20)
    assert op_types(model)[:3] == ["Conv", "Gelu", "GlobalAveragePool"]


@pytest.mark.parametrize(("opset", "is_whole"), [(13, False), (17, True)])
def test_what_an_opset_lacks_is_spelt_out(graph, written, opset, is_whole):
    y = graph.op("tensor.layer_norm", graph.input("x", "float32", ["N", 5]), floats(5), floats(5) + 1)
    assert ("LayerNormalization" in op_types(written(y, {"x": floats(2, 5)}, opset=opset))) == is_whole


@pytest.mark.parametrize("kind", ["max", "mean"])
@pytest.mark.parametrize("count_pads", [False, True])
def test_pooling_that_rounds_up(graph, written, kind, count_pads):
    x = graph.input("x", "float32", [1, 2, "H", "W"])
    window = {"kernel": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
    y = graph.op("tensor.pool", x, kind=kind, round_up=True, count_pads=count_pads, **window)
    written(y, {"x": floats(1, 2, 6, 7)}, {"x": floats(1, 2, 5, 8)})


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize("kind", ["set", "sum", "max"])
def test_scatters(graph, written, kind, opset):
    x, places = graph.input("x", "float32", ["N", 2]), graph.input("i", "int64", [3])
    y = graph.op("tensor.scatter", x, places, floats(3, 2), kind=kind)
    written(y, {"x": floats(4, 2), "i": np.array([3, 0, 1 if kind == "set" else 0])}, opset=opset)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-4), ("f16", 0.02)])
def test_a_loop_runs_as_long_as_it_must(graph, written, precision, tolerance):
    x, count = graph.input("x", "float32", ["N", 8]), graph.input("n", "int64", [])

    def trip(step, state):
        mixed = graph.op("tensor.tanh", state @ (floats(8, 8) / 8) + x)
        return step + 1, graph.cond(step % 2 == 0, lambda: mixed, lambda: -mixed)

    _, y = graph.while_loop(lambda step, _: step < count, trip, (graph.constant(0, "int64"), x))
    calls = [{"x": floats(3, 8), "n": np.array(trips)} for trips in (0, 1, 1501)]
    model = written(y, *calls, precision=precision, tolerance=tolerance)
    assert "Loop" in op_types(model)
    halves = [weight for weight in model.graph.initializer if weight.data_type == onnx.TensorProto.FLOAT16]
    assert bool(halves) == (precision == "f16")


@pytest.mark.parametrize(("matrix", "perm"), [((3, 4), [1, 0]), ((2, 3, 4), [0, 2, 1]), ((2, 3, 4), [1, 2, 0])])
@pytest.mark.parametrize("side", ["right", "left", "right, of open rank"])
def test_a_transposed_matrix_times_a_vector(graph, written, matrix, perm, side):
    turned = graph.op("tensor.transpose", graph.input("m", "float32", matrix), perm=perm)
    given = floats(matrix[perm[-2 if side == "left" else -1]])
    vector = graph.input("v", "float32", ["N"])
    if "open" in side:
        vector = graph.op("tensor.squeeze", vector, only_ones=True)
    y = vector @ turned if side == "left" else turned @ vector
    written(graph.op("tensor.flatten", y), {"m": floats(*matrix), "v": given})


@pytest.mark.parametrize("op", ["div", "floor_div", "mod"])
def test_integers_over_zero(graph, written, op):
    y = graph.op(f"tensor.{op}", graph.input("x", "int64", ["N"]), graph.input("d", "int64", []))
    written(y, *({"x": np.arange(-n, n), "d": np.array(d)} for n, d in [(0, 0), (3, 0), (3, -2)]))


@pytest.mark.parametrize(("boxes", "overlap"), [("N", "half"), ("0", "half"), ("N", "given")])
def test_suppression_of_no_boxes(tmp_path, boxes, overlap):
    source = f"""g (float[1, {boxes}, 4] b, float[1, C, {boxes}] s, float[1] given) => (y)
        <int64[1] most = {{3}}, float[1] half = {{0.5}}> {{ y = NonMaxSuppression(b, s, most, {overlap}) }}"""
    onnx.save(parsed(source), tmp_path / "source.onnx")
    pirogue.translate(tmp_path / "source.onnx", tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    for classes in (2, 0):
        inputs = {"b": floats(1, 0, 4), "s": floats(1, classes, 0), "given": np.array([0.5], "f")}
        assert session.run(None, inputs)[0].shape == (0, 3)


def translated(source, target):
    """What the program says."""
    program = Path(pirogue.__file__).parents[2] / "bin/pirogue"
    return subprocess.run(
        [program, "translate", source, "-o", target], capture_output=True, text=True, check=True
    ).stderr


@pytest.mark.parametrize("suffix", ["onnx", "json", "pdmodel", "pir"])
def test_translate_names_the_checks_that_it_drops(tmp_path, suffix):
    source = """g (int64[N] a, int64[N] b, bool c) => (y) <int64 two = {2}> {
        y = If(c) <then_branch = t () => (p) { p = Div(a, b) }, else_branch = e () => (q) { q = Neg(a) }>
    }"""
    onnx.save(parsed(source), tmp_path / "source.onnx")
    said = translated(tmp_path / "source.onnx", tmp_path / f"m.{suffix}")
    assert said == ("" if suffix == "pir" else 'pirogue: dropped a run-time check: Div "p": integer division by zero\n')
    onnx.save(parsed(source.replace("Div(a, b)", "Div(a, two)")), tmp_path / "source.onnx")
    assert translated(tmp_path / "source.onnx", tmp_path / f"m.{suffix}") == ""


def test_translate_says_that_a_negative_index_is_no_longer_refused(graph, tmp_path):
    rows = graph.op("tensor.gather", floats(5, 2), graph.input("ids", "int64", ["N"]), negative_wraps=False)
    graph.compile({"y": rows}).save(tmp_path / "m.pir")
    assert "an index is negative" in translated(tmp_path / "m.pir", tmp_path / "m.onnx")


def test_what_onnx_lacks_is_refused_and_nothing_is_written(graph, tmp_path):
    total = graph.state("total", np.float32(0))
    graph.update(total, total + graph.input("x", "float32", []))
    with pytest.raises(pirogue.Error, match=r"m\.onnx as ONNX.*cf\.state"):
        graph.compile({"y": total}).save(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_an_opset_out_of_range_is_refused(graph, written):
    with pytest.raises(pirogue.Error, match="from 13 to 23, found 9"):
        written(graph.input("x", "float32", []) + 1, opset=9)
