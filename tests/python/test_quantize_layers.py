"""Float models that are quantised as they load."""

import pickle
import re
import subprocess

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper
from test_call_forms import command

import pirogue

INT8, W8, W4 = {"precision": "int8"}, {"weight_bits": 8}, {"weight_bits": 4}
MODES = pytest.mark.parametrize(("options", "bound"), [(INT8, 0.02), (W8, 0.01), (W4, 0.13), (W4 | INT8, 0.13)])
MATMUL = "g (float[M, K] x) => (float[M, N] y) { y = MatMul(x, w) }"
TWO_LAYERS = "g (float[M, K] x) => (float[M, N] y) { h = MatMul(x, w) r = Relu(h) y = MatMul(r, v) }"


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def model_of(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    return model.SerializeToString()


def load(graph, options, **weights):
    return pirogue.load_bytes(model_of(graph, **weights), **options)


def error(found, expected):
    return np.linalg.norm(np.float64(found) - expected) / np.linalg.norm(np.float64(expected))


def quantised(model):
    return model.ir().count("tensor.quantized_matmul")


def agrees(graph, options, bound, inputs, **weights):
    model = load(graph, options, **weights)
    for found, expected in zip(model.run(inputs), load(graph, {}, **weights).run(inputs), strict=True):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert 0 < error(found, expected) < bound
    return model


@MODES
@pytest.mark.parametrize(("k", "n"), [(128, 128), (131, 135), (577, 70)])
@pytest.mark.parametrize("transposed", [0, 1])
def test_a_matmul_is_near_its_float_result(options, bound, k, n, transposed):
    graph = f"g (float[M, K] x) => (float[M, N] y) {{ y = Gemm<transB = {transposed}>(x, w, b) }}"
    w = normal(n, k) if transposed else normal(k, n)
    model = agrees(graph, options, bound, {"x": normal(5, k)}, w=w, b=normal(n))
    assert quantised(model) == 1
    assert ("int8_activations" in model.ir()) == ("precision" in options)
    assert model.run({"x": normal(0, k)})[0].shape == (0, n)


def test_nothing_is_quantised_unasked():
    assert quantised(load(MATMUL, {}, w=normal(128, 128))) == 0


def test_8_bit_weights_are_within_half_a_step_of_their_own_block():
    w = normal(256, 128) * np.logspace(-30, 30, 128, dtype=np.float32)
    w[128:] *= 1000
    w[:, 5] = 0
    (found,) = load(MATMUL, W8, w=w).run({"x": np.eye(256, dtype=np.float32)})
    steps = np.abs(w).reshape(2, 128, 128).max(axis=1).repeat(128, axis=0) / 127
    assert (np.abs(found - w) <= steps * 0.501).all()


def test_4_bit_weights_beat_the_grid_that_spans_each_block():
    w = normal(256, 128) + np.linspace(-2, 2, 128, dtype=np.float32)
    blocks = w.reshape(-1, 32, 128)
    low, high = blocks.min(axis=1, keepdims=True, initial=0), blocks.max(axis=1, keepdims=True, initial=0)
    step = (high - low) / 15
    zero = np.round(-low / step)
    plain = ((np.round(blocks / step) + zero).clip(0, 15) - zero) * step
    (found,) = load(MATMUL, W4, w=w).run({"x": np.eye(256, dtype=np.float32)})
    assert error(found, w) < 0.97 * error(plain, blocks)


@MODES
@pytest.mark.parametrize(("of_x", "of_w"), [(1e30, 1e-30), (1e-30, 1e36), (1e-15, 1e-15)])
def test_extreme_magnitudes_lose_no_more(options, bound, of_x, of_w):
    agrees(MATMUL, options, bound, {"x": normal(3, 128) * np.float32(of_x)}, w=normal(128, 128) * np.float32(of_w))


@MODES
def test_a_bad_row_affects_no_other(options, bound):
    x, w = normal(4, 128), normal(128, 128)
    x[0, 3], x[1, 100], x[2] = np.nan, np.inf, 0
    (y,) = load(MATMUL, options, w=w).run({"x": x})
    assert np.isnan(y[0]).all()
    assert not np.isfinite(y[1]).any()
    assert not y[2].any()
    assert error(y[3], x[3] @ w) < bound


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_weights_that_are_not_finite_stay(bad):
    w = normal(128, 128)
    w[7, 9] = bad
    assert quantised(load(MATMUL, INT8, w=w)) == 0


@pytest.mark.parametrize(
    ("options", "k", "n", "count"),
    [
        *[(INT8, k, n, 1) for k, n in [(32, 128), (96, 48), (64, 64)]],
        *[(INT8, k, n, 0) for k, n in [(31, 512), (512, 47), (64, 63), (0, 64)]],
        (W8, 128, 127, 0),
        (W4, 128, 128, 1),
    ],
)
def test_small_matrices_stay(options, k, n, count):
    assert quantised(load(MATMUL, options, w=normal(k, n))) == count


@pytest.mark.parametrize(
    ("options", "attributes", "shape"),
    [
        (INT8, "pads = [1, 1, 1, 1]", (128, 128, 3, 3)),
        (INT8, "group = 128", (128, 1, 3, 3)),
        (INT8, "group = 2", (128, 64, 1, 1)),
        (INT8, "strides = [2, 2]", (128, 128, 1, 1)),
        (INT8, "pads = [1, 1, 1, 1]", (128, 128, 1, 1)),
        (W8, "group = 1", (128, 128, 1, 1)),
    ],
)
def test_other_convolutions_stay(options, attributes, shape):
    graph = f"g (float[1, 128, H, W] x) => (float[1, C, P, Q] y) {{ y = Conv<{attributes}>(x, w) }}"
    assert quantised(load(graph, options, w=normal(*shape))) == 0


@pytest.mark.parametrize("sizes", [(7,), (5, 6)])
def test_pointwise_convolutions_need_no_transposes_between_them(sizes):
    axes, ones = ", ".join("HW"[: len(sizes)]), [1] * len(sizes)
    graph = f"""g (float[B, 96, {axes}] x) => (float[B, 96, {axes}] y) {{
        a = Conv(x, w, b) r = Relu(a) d = Conv<group = 128, auto_pad = "SAME_UPPER">(r, depthwise) y = Conv(d, v) }}"""
    weights = {"w": normal(128, 96, *ones), "b": normal(128), "v": normal(96, 128, *ones)}
    depthwise = normal(128, 1, *[3] * len(sizes))
    model = agrees(graph, INT8, 0.03, {"x": normal(2, 96, *sizes)}, depthwise=depthwise, **weights)
    assert quantised(model) == 2
    assert model.plan().count("= tensor.transpose") == 2
    assert re.search(r"tensor.quantized_matmul %.*\n.*tensor.add .*\n.*tensor.relu .*\n *kernel.yield", model.plan())


@MODES
def test_a_weight_that_a_branch_and_a_loop_share_is_quantised_once(options, bound):
    graph = """g (float[M, 128] x, bool p, int64 n) => (float[M, 128] y) {
        first = If(p) <then_branch = a () => (float[M, 128] t) { t = MatMul(x, w) },
                       else_branch = b () => (float[M, 128] e) { e = Neg(x) }>
        y = Loop(n, , first) <body = c (int64 i, bool go, float[M, 128] h) => (bool again, float[M, 128] next) {
            again = Identity(go) next = MatMul(h, w) }> }"""
    for p, n in (True, 0), (False, 2):
        inputs = {"x": normal(3, 128), "p": np.array(p), "n": np.array(n)}
        model = agrees(graph, options, 2 * bound, inputs, w=normal(128, 128))
    assert quantised(model) == 2
    assert model.ir().count("weight<u8[128, ") == (2 if options.get("weight_bits") == 4 else 1)
    assert "f32[128, 128]" not in model.ir()


@pytest.mark.parametrize("options", [INT8, W8, W4, W4 | {"optimize": False}])
def test_a_tied_table_is_kept_once_in_8_bits(options):
    graph = """g (int64[B, T] ids) => (float[B, T, 130] h, float[B, T, 2048] y) {
        h = Gather(table, ids) turned = Transpose<perm = [1, 0]>(table) y = MatMul(h, turned) }"""
    model = agrees(graph, options, 0.02, {"ids": np.array([[0, 2047, -3]])}, table=normal(2048, 130))
    assert model.ir().count("weight<u8[2048, ") == 1
    assert "f32[2048, 130]" not in model.ir()
    with pytest.raises(pirogue.Error, match="2048"):
        model.run({"ids": np.array([[2048]])})
    assert "u8[" not in load(graph, options | {"keep_float": "y"}, table=normal(2048, 130)).ir()


@pytest.mark.parametrize(("n", "count"), [(1000, 1), (128, 2)])
def test_a_layer_that_is_wider_than_all_others_keeps_8_bits(n, count):
    model = load(TWO_LAYERS, W4, w=normal(128, 128), v=normal(128, n, seed=1))
    assert (quantised(model), model.ir().count("bits = 4")) == (2, count)
    assert "u8[128, 4, 16]" in model.ir()


def test_a_table_that_is_only_looked_up_is_narrowed_with_the_weights():
    graph, table = "g (int64[T] ids) => (float[T, 100] y) { y = Gather(table, ids) }", normal(200, 100)
    assert "u8[" not in load(graph, INT8, table=table).ir()
    model = agrees(graph, W4, 0.01, {"ids": np.array([3, 199])}, table=table)
    assert model.run({"ids": np.zeros(0, np.int64)})[0].shape == (0, 100)


@MODES
def test_half_models_are_quantised_too(options, bound):
    x, w = normal(3, 256).astype(np.float16), normal(256, 512).astype(np.float16)
    assert quantised(agrees(MATMUL.replace("float", "float16"), options, bound, {"x": x}, w=w)) == 1
    widening = "g (float[M, K] x) => (float[M, N] y) { wide = Cast<to = 1>(w) y = MatMul(x, wide) }"
    assert quantised(agrees(widening, options, bound, {"x": np.float32(x)}, w=w)) == 1
    graph = pirogue.Graph(**options)
    model = graph.compile({"y": graph.input("x", "bf16", [3, 256]) @ graph.constant(np.float32(w), "bf16")})
    assert quantised(model) == 1


def test_narrow_weights_go_with_a_half_precision():
    inputs = {"x": normal(3, 128)}
    model = agrees(TWO_LAYERS, W8 | {"precision": "bf16"}, 0.03, inputs, w=normal(128, 128), v=normal(128, 8))
    assert quantised(model) == 1
    assert "bf16[128, 8]" in model.ir()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_bits": 5}, "4 or 8 bits, not 5"),
        ({"precision": "int16"}, "the precision cannot be i16"),
        ({"keep_float": ["y"]}, "nothing is quantised"),
        (INT8 | {"keep_float": ["y", "z"]}, 'there is no layer "z"'),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(pirogue.Error, match=message):
        load(MATMUL, options, w=normal(128, 128))


@pytest.mark.parametrize("header", ["weight_bits 3", "precision i32", "keep_float y"])
def test_a_bad_header_is_refused(header):
    with pytest.raises(pirogue.Error, match=r"must be|expected"):
        pirogue.load_bytes(f'pir 1\n{header}\nprogram(%x: f32[1]) -> ("y") {{ cf.return %x }}'.encode())


@MODES
def test_a_copy_remembers_how_it_is_quantised(options, bound, tmp_path):
    inputs, weights = {"x": normal(3, 128)}, {"w": normal(128, 128), "v": normal(128, 160)}
    model = agrees(TWO_LAYERS, options | {"keep_float": ["h"]}, bound, inputs, **weights)
    model.save(tmp_path / "saved.pir")
    pirogue.translate(tmp_path / "saved.pir", tmp_path / "again.pir")
    pirogue.translate(tmp_path / "saved.pir", tmp_path / "lowered.pir", **options)
    assert "quantized_matmul" in (tmp_path / "lowered.pir").read_text()
    copies = [pirogue.load(tmp_path / f"{name}.pir") for name in ("saved", "again", "lowered")]
    for copy in *copies, pickle.loads(pickle.dumps(model)):
        assert quantised(copy) == 1
        assert_array_equal(copy.run(inputs)[0], model.run(inputs)[0])


def test_gradients_pass_straight_through():
    x, w, v = normal(3, 128), normal(128, 128), normal(128, 160)
    model = load(TWO_LAYERS.replace("Relu", "Sin"), INT8 | {"keep_float": "h"}, w=w, v=v)
    (y,), pullback = model.differentiate(["x"])({"x": x})
    assert_allclose(y, model.run({"x": x})[0], atol=1e-4)
    assert error(pullback(np.ones_like(y))[0], (np.ones_like(y) @ v.T * np.cos(x @ w)) @ w.T) < 1e-4


class TestCommandLine:
    @pytest.fixture
    def folder(self, tmp_path):
        """The second layer meets a channel of outliers, which its weights ignore."""
        w, v = normal(128, 128), normal(128, 160)
        w[:, 0] *= 300
        v[0] = 0
        (tmp_path / "m.onnx").write_bytes(model_of(TWO_LAYERS, w=w, v=v))
        np.savez(tmp_path / "x.npz", x=normal(8, 128))
        return tmp_path

    def ranking(self, folder, *flags):
        with pytest.raises(subprocess.CalledProcessError) as failure:
            command(folder, "compare", "m.onnx", "x.npz", *flags)
        rows = [line.split() for line in failure.value.stdout.splitlines() if line.startswith("  ")]
        return {layer: float(added) for added, layer in rows}

    def test_compare_ranks_the_layers_by_the_names_that_keep_them(self, folder):
        ranking = self.ranking(folder, "--precision=int8")
        assert list(ranking) == ["y", "h"]
        assert ranking["y"] > 10 * ranking["h"]
        assert self.ranking(folder, "--precision=int8", "--keep-float=y") == {"h": ranking["h"]}
        command(folder, "run", "m.onnx", "x.npz", "-o", "f32.npz")
        command(folder, "run", "m.onnx", "x.npz", "-o", "int8.npz", "--precision=int8", "--keep-float=y")
        found, expected = (np.load(folder / f"{name}.npz")["y"] for name in ("int8", "f32"))
        assert error(found, expected) == pytest.approx(ranking["h"], rel=0.01)
        assert "agrees" in command(
            folder, "compare", "m.onnx", "x.npz", "--weights=int4", "--keep-float=y", "--keep-float=h"
        )

    @pytest.mark.parametrize("suffix", ["pir", "onnx"])
    def test_translate_writes_the_quantised_model(self, folder, suffix):
        flags, inputs = ["--weights=int4", "--keep-float=y"], np.load(folder / "x.npz")
        command(folder, "translate", "m.onnx", "-o", f"small.{suffix}", *flags)
        assert sum(path.stat().st_size for path in folder.glob("small.*")) < 0.7 * (folder / "m.onnx").stat().st_size
        (expected,) = pirogue.load(folder / "m.onnx", weight_bits=4, keep_float="y").run(dict(inputs))
        assert error(pirogue.load(folder / f"small.{suffix}").run(dict(inputs))[0], expected) < 1e-5

    @pytest.mark.parametrize(
        ("flags", "status"),
        [(["--weights=int5"], 2), (["--precision=int4"], 2), (["--weights=int8", "--keep-float=r"], 1)],
    )
    def test_bad_flags_are_refused(self, folder, flags, status):
        with pytest.raises(subprocess.CalledProcessError) as failure:
            command(folder, "run", "m.onnx", "x.npz", *flags)
        assert failure.value.returncode == status
