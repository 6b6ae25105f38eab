"""The stand-in for `paddle.inference`."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pirogue
from pirogue.paddle_inference import Config, DataType, PrecisionType, PredictorPool, create_predictor
from pirogue.paddle_inference._switches import FIXED_ANSWERS, WITHOUT_EFFECT

MANUAL = Path(__file__).parents[2] / "docs/paddle-inference.md"

AFFINE = """pir 1
program(%x: f32[N, 2], %b: f32[N, 2]) -> ("y", "z") {
  %w = tensor.constant {value = dense<f32[2, 2], [1.001, 2, 3, 4]>}
  %y = tensor.matmul %x, %w
  %z = tensor.add %y, %b
  cf.return %y, %z
}
"""
W = np.float32([[1.001, 2], [3, 4]])
X = np.float32([[1, 2], [3, 4], [5, 6]])
B = np.ones_like(X)

REVERSE = """pir 1
program(%x: f32[N, 2], %x.lod0: i64[S]) -> ("y", "y.lod0") {
  %y, %offsets = paddle.sequence_reverse %x, %x.lod0
  cf.return %y, %offsets
}
"""


def export(text, target):
    source = target.parent.with_suffix(".pir")
    source.write_text(text)
    pirogue.translate(source, target)
    return target


@pytest.fixture(scope="module", params=[".pdmodel", ".json"])
def program(request, tmp_path_factory):
    return export(AFFINE, tmp_path_factory.mktemp("affine") / f"inference{request.param}")


@pytest.fixture
def config(program):
    return Config(str(program), str(program.with_suffix(".pdiparams")))


@pytest.fixture
def predictor(config):
    return create_predictor(config)


@pytest.fixture
def sequences(tmp_path):
    return create_predictor(Config(export(REVERSE, tmp_path / "model.pdmodel").parent))


@pytest.fixture
def options_of(monkeypatch):
    """What a Config hands to `pirogue.load`, on a machine with eight CPUs."""

    def options_of(config):
        load, options = pirogue.load, {}
        with monkeypatch.context() as patch:
            patch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
            patch.setattr(pirogue, "load", lambda path, **given: options.update(given) or load(path))
            create_predictor(config)
        return options

    return options_of


def feed(predictor, x=X, b=B):
    predictor.get_input_handle("x").copy_from_cpu(x)
    predictor.get_input_handle("b").copy_from_cpu(b)


def last_output(predictor):
    return predictor.get_output_handle(predictor.get_output_names()[-1])


def answer(predictor, x=X):
    feed(predictor, x)
    predictor.run()
    return last_output(predictor).copy_to_cpu()


def assert_affine(z, x=X):
    assert_allclose(z, x @ W + B, rtol=1e-6)


def test_every_way_to_name_a_model(program, config):
    weights = program.with_suffix(".pdiparams")
    later, piecewise = Config(), Config()
    later.set_model(program, weights)
    piecewise.set_prog_file(program)
    piecewise.set_params_file(weights)
    for each in (config, Config(config), Config(program.parent, "inference"), later, piecewise):
        assert (each.prog_file(), each.params_file(), each.model_dir()) == (str(program), str(weights), "")
        assert_affine(answer(create_predictor(each)))
    folder = Config(program.parent)
    assert (folder.prog_file(), folder.model_dir()) == ("", str(program.parent))
    assert_affine(answer(create_predictor(folder)))


def test_weights_may_lie_elsewhere(program, tmp_path):
    alone = shutil.copy(program, tmp_path)
    assert_affine(answer(create_predictor(Config(alone, program.with_suffix(".pdiparams")))))


def test_a_model_in_memory(program):
    text, weights = program.read_bytes(), program.with_suffix(".pdiparams").read_bytes()
    config = Config()
    config.set_model_buffer(text + b"beyond the size", len(text), weights, len(weights))
    assert config.model_from_memory()
    assert_affine(answer(create_predictor(config)))
    with pytest.raises(pirogue.Error, match="size"):
        config.set_model_buffer(text, len(text) + 1, weights, len(weights))


def test_a_missing_model_is_named(tmp_path):
    with pytest.raises(pirogue.Error, match="names no model"):
        create_predictor(Config())
    with pytest.raises(pirogue.Error, match=r"absent\.pdmodel"):
        create_predictor(Config(tmp_path, "absent"))


def test_a_copied_config_is_independent(config):
    copy = Config(config)
    copy.switch_ir_optim(False)
    assert config.ir_optim() and not copy.ir_optim()


@pytest.mark.parametrize(
    ("calls", "changes"),
    [
        ({}, {}),
        ({"disable_mkldnn": []}, {}),
        ({"set_cpu_math_library_num_threads": [3]}, {"threads": 3}),
        ({"set_cpu_math_library_num_threads": [0]}, {"threads": 1}),
        ({"set_cpu_math_library_num_threads": [10]}, {}),
        ({"switch_ir_optim": [False]}, {"optimize": False}),
        ({"enable_mkldnn": [], "enable_mkldnn_bfloat16": []}, {"precision": "bf16"}),
        ({"enable_onednn_bfloat16": [], "disable_onednn": []}, {}),
        ({"enable_mkldnn_bfloat16": [], "enable_use_gpu": [100]}, {"device": "cuda"}),
        ({"enable_use_gpu": [100, 0, PrecisionType.Half]}, {"device": "cuda", "precision": "f16"}),
        ({"enable_use_gpu": [100, 0, PrecisionType.Bfloat16]}, {"device": "cuda", "precision": "bf16"}),
        ({"enable_use_gpu": [100, 0, PrecisionType.Int8]}, {"device": "cuda", "precision": "int8"}),
        ({"enable_mkldnn_bfloat16": [], "enable_onednn_int8": [{"conv2d"}]}, {"precision": "int8"}),
        ({"enable_mkldnn_int8": [], "disable_mkldnn": []}, {}),
        ({"enable_use_gpu": [100, 0, PrecisionType.Half], "disable_gpu": []}, {}),
        (
            {"enable_tensorrt_engine": [1 << 20, 1, 3, Config.Precision.Half, False], "enable_use_gpu": [100]},
            {"device": "cuda", "precision": "f16"},
        ),
    ],
)
def test_switches_become_options(config, options_of, calls, changes, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    for name, arguments in calls.items():
        getattr(config, name)(*arguments)
    defaults = {"device": "cpu", "precision": "f32", "threads": None, "optimize": True}
    assert options_of(config) == {"weights": config.params_file(), **defaults, **changes}


def test_the_clients_threads_count_before_omp_num_threads(config, options_of, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert options_of(config)["threads"] is None
    config.set_cpu_math_library_num_threads(2000)
    assert options_of(config)["threads"] == 8


def test_bfloat16_rounds(config):
    config.enable_mkldnn_bfloat16()
    assert "precision: bf16" in config.summary()
    error = np.abs(answer(create_predictor(config)) / (X @ W + B) - 1).max()
    assert 1e-5 < error < 1e-2


def test_other_switches_change_nothing(config, options_of):
    before = options_of(config)
    for name in " ".join(WITHOUT_EFFECT.values()).split():
        assert hasattr(Config, name)
        getattr(config, name)("anything", named=True)
    config.pass_builder().delete_pass("fc_fuse_pass")
    assert config.pass_builder().all_passes() == []
    assert options_of(config) == before
    assert not hasattr(config, "enable_memory_optimum")


def test_the_manual_lists_the_switches():
    manual = MANUAL.read_text(encoding="utf-8")
    section = manual.split("## Switches that have no effect")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (.+) \| (`.+`) \|$", section, re.MULTILINE)
    expected = {topic: names.split() for topic, names in WITHOUT_EFFECT.items()}
    for name in FIXED_ANSWERS:
        expected.setdefault(f"`{getattr(Config(), name)()}`", []).append(name)
    assert {topic: re.findall(r"\w+", names) for topic, names in rows} == expected
    methods = [name.replace("onednn", "mkldnn") for name in dir(Config) if name.islower() and name[0] != "_"]
    assert [name for name in methods if not re.search(rf"`{name}\b", manual)] == []


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("enable_xpu", [1024], "no device XPU"),
        ("enable_npu", [], "no device NPU"),
        ("enable_custom_device", ["mlu", 0], "no device 'mlu'"),
        ("enable_use_gpu", [100, 1], "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_absent_devices_are_refused(name, arguments, message):
    with pytest.raises(pirogue.Error, match=message):
        getattr(Config(), name)(*arguments)


def test_handles_taken_before_the_first_run_stay_valid(predictor):
    assert predictor.get_input_names() == ["x", "b"]
    x, b, z = predictor.get_input_handle("x"), predictor.get_input_handle("b"), last_output(predictor)
    assert (x.shape(), x.type(), x.lod(), z.type()) == ([0], DataType.FLOAT32, [], DataType.FLOAT32)
    for rows in (3, 1):
        x.reshape([rows, 2])
        assert x.shape() == [rows, 2]
        x.copy_from_cpu(X[:rows])
        b.copy_from_cpu(B[:rows])
        predictor.run()
        assert (z.shape(), z.lod()) == ([rows, 2], [])
        assert_allclose(z.copy_to_cpu(), X[:rows] @ W + 1, rtol=1e-6)


def test_copies_are_not_disturbed(predictor):
    x = np.asfortranarray(X)
    feed(predictor, x)
    x[:] = 0
    predictor.run()
    last_output(predictor).copy_to_cpu()[:] = 0
    first = last_output(predictor).copy_to_cpu()
    assert_affine(answer(predictor, -X), -X)
    assert_affine(first)


def test_shared_data_is_read_at_each_run(predictor):
    feed(predictor)
    x = X.copy()
    predictor.get_input_handle("x").share_external_data(x)
    for _ in range(2):
        x *= 2
        predictor.run()
        assert_affine(last_output(predictor).copy_to_cpu(), x)


def test_reshape_keeps_data_that_fits(predictor):
    feed(predictor, X.ravel())
    predictor.get_input_handle("x").reshape([3, 2])
    predictor.run()
    assert_affine(last_output(predictor).copy_to_cpu())
    predictor.get_input_handle("x").reshape([4, 2])
    with pytest.raises(pirogue.Error, match="'x' holds no data"):
        predictor.run()


@pytest.mark.parametrize(("dtype", "expected"), [("i8", "INT64"), ("?", "BOOL"), ("u2", "BFLOAT16")])
def test_type_is_that_of_the_data(predictor, dtype, expected):
    feed(predictor, X.astype(dtype))
    assert predictor.get_input_handle("x").type() == DataType[expected]


def test_run_on_a_list(predictor):
    y, z = predictor.run([X, B])
    assert_allclose(y, X @ W, rtol=1e-6)
    assert type(z.numpy()) is np.ndarray
    assert_affine(z.numpy())
    with pytest.raises(pirogue.Error, match=r"1 arrays for the inputs \['x', 'b'\]"):
        predictor.run([X])


def test_misuse_of_handles(predictor):
    with pytest.raises(pirogue.Error, match=r"no input 'image', only \['x', 'b'\]"):
        predictor.get_input_handle("image")
    with pytest.raises(pirogue.Error, match="no output 'x'"):
        predictor.get_output_handle("x")
    with pytest.raises(pirogue.Error, match="'x' holds no data"):
        predictor.run()
    with pytest.raises(TypeError, match="NumPy array, not list"):
        feed(predictor, X.tolist())


def test_a_failed_run_leaves_no_old_output(predictor):
    answer(predictor)
    with pytest.raises(pirogue.Error, match=r"f64|float64"):
        answer(predictor, X.astype(np.float64))
    with pytest.raises(pirogue.Error, match="holds no data"):
        last_output(predictor).copy_to_cpu()
    assert_affine(answer(predictor))


def test_giving_memory_back(predictor, monkeypatch):
    trims, trim = [], pirogue.Model.trim
    monkeypatch.setattr(pirogue.Model, "trim", lambda model: trims.append(trim(model)))
    answer(predictor)
    predictor.try_shrink_memory()
    assert len(trims) == 1
    assert_affine(last_output(predictor).copy_to_cpu())
    predictor.clear_intermediate_tensor()
    with pytest.raises(pirogue.Error, match="holds no data"):
        last_output(predictor).copy_to_cpu()
    assert_affine(answer(predictor))


def test_a_clone_shares_the_model_but_not_the_handles(predictor, monkeypatch):
    answer(predictor)
    monkeypatch.delattr(pirogue, "load")
    clone = predictor.clone()
    assert clone.get_input_handle("x").shape() == [0]
    assert_affine(answer(clone, -X), -X)
    assert_affine(last_output(predictor).copy_to_cpu())


def test_a_pool_serves_threads(config):
    pool = PredictorPool(config, 3)

    def serve(index):
        for turn in range(20):
            assert_affine(answer(pool.retrieve(index), X * index + turn), X * index + turn)

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(serve, range(3)))
    assert pool.retrive(1) is pool.retrieve(1) is not pool.retrieve(0)
    with pytest.raises(pirogue.Error, match="no predictor 3"):
        pool.retrieve(3)
    with pytest.raises(pirogue.Error, match="at least one"):
        PredictorPool(config, 0)


def test_lod_goes_through_the_handles(sequences):
    assert (sequences.get_input_names(), sequences.get_output_names()) == (["x"], ["y"])
    x, y = sequences.get_input_handle("x"), sequences.get_output_handle("y")
    for lod, order in (([[0, 2, 3]], [1, 0, 2]), ([[0, 3]], [2, 1, 0])):
        x.set_lod(lod)
        x.copy_from_cpu(X)
        sequences.run()
        assert x.lod() == y.lod() == lod
        assert_array_equal(y.copy_to_cpu(), X[order])
    with pytest.raises(pirogue.Error, match="one level"):
        x.set_lod([[0, 2], [0, 2, 3]])


def test_lod_that_the_model_does_not_read_is_ignored(predictor):
    predictor.get_input_handle("x").set_lod([[0, 3]])
    assert_affine(answer(predictor))


def run_client(code, folder, before=""):
    """In a process of its own, since `install` changes the process."""
    script = f"{before}\nimport pirogue.paddle_inference as ours\nours.install()\n{textwrap.dedent(code)}"
    (folder / "client.py").write_text(script)
    return subprocess.run([sys.executable, folder / "client.py"], stdout=subprocess.PIPE, text=True, check=True).stdout


def test_a_client_finds_paddle(program, tmp_path):
    client = f"""
        import importlib.util
        import paddle
        import paddle.inference
        import paddle.distributed as dist
        from paddle import inference
        from paddle.inference import Config, create_predictor

        assert inference is paddle.inference is ours
        assert importlib.util.find_spec("paddle").name == "paddle"
        assert paddle.__version__ >= "3.0.0" and paddle.__version__ in inference.get_version()
        assert dist.get_rank() == 0 and not paddle.device.is_compiled_with_rocm()
        assert paddle.utils.try_import("importlib") is importlib
        ours.install()
        assert importlib.import_module("paddle") is paddle

        x = paddle.to_tensor([[0.0, 1.0]])
        _, z = create_predictor(Config({str(program.parent)!r})).run([x, x])
        assert isinstance(z, paddle.Tensor) and not isinstance(z.numpy(), paddle.Tensor)
        print(z.numpy().tolist())
    """
    assert run_client(client, tmp_path) == "[[3.0, 5.0]]\n"


def test_the_rest_of_paddle_is_explained(tmp_path):
    client = """
        import paddle
        from paddle.io import Dataset
        from paddle.nn import functional

        class Pictures(Dataset): ...

        for use in (lambda: paddle.jit, lambda: functional.softmax, Pictures):
            try:
                use()
            except Exception as error:
                print(isinstance(error, AttributeError), error)
    """
    lines = run_client(client, tmp_path).splitlines()
    names = [["True", "paddle.jit"], ["True", "paddle.nn.functional.softmax"], ["False", "paddle.io.Dataset"]]
    assert [line.split()[:2] for line in lines] == names
    assert all("Pirogue's stand-in" in line for line in lines)


def test_a_gpu_is_reported_only_if_it_is_asked_for_and_a_model_loads_on_it(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    client = "import paddle as p; print(p.is_compiled_with_cuda(), p.get_device(), p.device.cuda.device_count())"
    cpu_as_gpu = "import pirogue; load = pirogue.load_bytes; pirogue.load_bytes = lambda text, device: load(text)"
    assert run_client(client, tmp_path, cpu_as_gpu) == "False cpu 0\n"
    asking = f"ours.install(gpu=True); ours.install(); {client}"
    assert run_client(asking, tmp_path) == "False cpu 0\n"
    assert run_client(asking, tmp_path, cpu_as_gpu) == "True gpu:0 1\n"


def test_libraries_can_ask_whether_an_array_is_paddles_and_rearrange_it(tmp_path):
    client = """
        import numpy as np, paddle

        x = paddle.to_tensor([1.0, 2.0])
        assert paddle.is_tensor(x) and not any(map(paddle.is_tensor, (np.ones(2), [1], None)))
        assert x.dtype in [paddle.float16, paddle.float32, paddle.float64]
        for y in (
            paddle.stack([x, x]),
            paddle.concat([x, x], axis=0),
            x.unsqueeze(1).expand([-1, 2]),
            x.tile([2]),
            paddle.einsum("i,i->", x, x),
        ):
            assert paddle.is_tensor(y)
            print(y.tolist(), end=" ")
    """
    rows, twice = [[1.0, 2.0]] * 2, [1.0, 2.0] * 2
    assert run_client(client, tmp_path) == f"{rows} {twice} [[1.0, 1.0], [2.0, 2.0]] {twice} 5.0 "


@pytest.mark.parametrize(("before", "keeps_the_rest"), [("", False), ("import paddle", True)])
def test_beside_an_installed_paddle(tmp_path, before, keeps_the_rest):
    (tmp_path / "paddle").mkdir()
    (tmp_path / "paddle/__init__.py").write_text("from . import inference\njit = 1")
    (tmp_path / "paddle/inference.py").write_text("Config = None")
    client = """
        import paddle
        from paddle.inference import Config

        print(paddle.inference is ours, Config is ours.Config, hasattr(paddle, "jit"))
    """
    assert run_client(client, tmp_path, before) == f"True True {keeps_the_rest}\n"


@pytest.mark.parametrize(("mode", "lowest", "highest"), [("FP32", 0, 1e-6), ("FP16", 1e-5, 2e-3), ("INT8", 2e-3, 5e-2)])
def test_converting_for_tensorrt_saves_that_precision(tmp_path, mode, lowest, highest):
    x, w = np.random.default_rng(0).standard_normal((2, 128, 128), np.float32)
    graph = pirogue.Graph()
    graph.compile({"y": graph.input("x", "float32", [None, 128]) @ w}).save(tmp_path / "inference.pdmodel")
    client = f"""
        from paddle.tensorrt.export import Input, PrecisionMode, TensorRTConfig, convert

        config = TensorRTConfig(inputs=[Input(None)], precision_mode=PrecisionMode.{mode})
        config.save_model_dir = {str(tmp_path / "trt/inference")!r}
        convert({str(tmp_path / "inference")!r}, config)
    """
    run_client(client, tmp_path)
    (y,) = create_predictor(Config(tmp_path / "trt/inference.json", tmp_path / "trt/inference.pdiparams")).run([x])
    assert lowest <= np.linalg.norm(y - x @ w) / np.linalg.norm(y) < highest
