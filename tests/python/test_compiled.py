"""Models that are compiled ahead of time."""

import json
import os
import pickle
import platform
import re
import shutil
import subprocess
import threading
from pathlib import Path

import every_kernel
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pirogue
import pirogue.onnxruntime
from pirogue import paddle_inference

BUILD = Path(pirogue.__file__).parents[2]
STORED = Path(__file__).with_name("stored") / "every_kernel.v1.pirx"
SIZES = [(1, 2, 1), (1, 32, 40), (3, 9, 5), (2, 20, 70)]
only_on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it names that architecture's targets")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "every_kernel.onnx"
    onnx.save(every_kernel.model(), path)
    return path


@pytest.fixture(scope="module")
def native(source):
    pirogue.compile(source, source.with_suffix(".pirx"))
    return source.with_suffix(".pirx")


def fails(message):
    return pytest.raises(pirogue.Error, match=re.escape(message))


def cli(program, *arguments, status=0, **variables):
    """What it prints, or on failure its message."""
    command = [BUILD / "bin" / program, *arguments]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=100, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def declined(file, inputs, **variables):
    """The kernels whose work was left to `reference`."""
    np.savez("in.npz", **inputs)
    figures = json.loads(cli("pirogue-run", "bench", file, "in.npz", "--seconds=0", "--profile", "--json", **variables))
    return [row["kernel"] for row in figures["kernels"] if row["kernel"].endswith("(declined)")]


def compiled(text, *targets, **options):
    Path("m.pir").write_text(f"pir 1\n{text}")
    pirogue.compile("m.pir", "m.pirx", *targets, **options)
    return pirogue.load_compiled("m.pirx")


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_every_kernel_has_code_for_any_shape(source, native, sizes):
    inputs = every_kernel.inputs(*sizes)
    assert_same(pirogue.load_compiled(native).run(inputs), pirogue.load(source, backends=[]).run(inputs))
    assert declined(native, inputs) == []


@pytest.mark.parametrize("isa", ["avx2", "avx512"] if platform.machine() == "x86_64" else ["baseline"])
def test_a_file_of_version_1_runs_on_its_own_code(source, isa):
    plain = pirogue.load(source, backends=[])
    for sizes in SIZES:
        inputs = every_kernel.inputs(*sizes)
        assert declined(STORED, inputs, PIROGUE_MAX_ISA=isa) == []
        cli("pirogue-run", "run", STORED, "in.npz", "-o", "out.npz", PIROGUE_MAX_ISA=isa)
        assert_same(np.load("out.npz").values(), plain.run(inputs))


def test_values_that_a_fast_kernel_gets_wrong(source, native):
    inputs = every_kernel.inputs(1, 32, 4)
    inputs["image"][0, 0, 5, 5], inputs["image"][0, 1, 20, 20], inputs["tokens"][0, 2, 3] = np.nan, 1e37, np.nan
    found, expected = pirogue.load_compiled(native).run(inputs), pirogue.load(source).run(inputs)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
    assert 0 < np.isnan(found[0]).mean() < 1


def test_an_empty_batch(source, native):
    inputs = every_kernel.inputs(0, 8, 4)
    assert_same(pirogue.load_compiled(native).run(inputs), pirogue.load(source).run(inputs))


def test_it_keeps_the_ports_and_the_metadata(source, native):
    ours, theirs = pirogue.load_compiled(native), pirogue.load(source)
    assert (ours.inputs, ours.outputs, ours.stated_shapes) == (theirs.inputs, theirs.outputs, theirs.stated_shapes)
    assert ours.metadata == theirs.metadata


def test_a_wrong_input_is_named_and_the_next_call_works(native):
    model, inputs = pirogue.load_compiled(native), every_kernel.inputs(1, 8, 4)
    with fails('"tokens"'):
        model.run(inputs | {"tokens": every_kernel.noise(1, 4, 15)})
    with fails("index 10"):
        model.run(inputs | {"ids": np.full([1, 4], 10)})
    assert model.run(inputs)[2].shape == (1, 4, 16)


BROADCAST = """
    program(%x: f32[A, B, C], %y: f32[D, E, F]) -> ("z") {
      %sum = tensor.add %x, %y
      %mean = tensor.reduce %sum {kind = "mean", axes = [2]}
      %centred = tensor.sub %sum, %mean
      %z = tensor.mul %centred, %y
      cf.return %z
    }"""


def test_every_way_to_broadcast_open_sizes():
    model = compiled(BROADCAST)
    for ones in range(64):
        sizes = [1 if ones >> axis & 1 else size for axis, size in enumerate([2, 3, 21] * 2)]
        x, y = every_kernel.noise(*sizes[:3]), every_kernel.noise(*sizes[3:]) + 2
        assert_same(model.run({"x": x, "y": y}), [(x + y - (x + y).mean(2, keepdims=True)) * y])
    for shape in [2, 3, 21], [1, 3, 21], [2, 3, 1], [1, 1, 21]:
        assert declined("m.pirx", {"x": every_kernel.noise(2, 3, 21), "y": every_kernel.noise(*shape)}) == []


def test_a_rank_that_is_open():
    model = compiled(
        'program(%x: f32[*]) -> ("y") { %square = tensor.mul %x, %x\n%y = tensor.sin %square\ncf.return %y }'
    )
    for rank in range(8):
        x = every_kernel.noise(*[2] * rank)
        assert_same(model.run({"x": x}), [np.sin(x * x)])


@pytest.mark.parametrize(("groups", "outputs"), [(12, 12), (12, 24), (4, 20)])
def test_layers_that_the_jit_leaves_to_onednn(groups, outputs):
    graph = pirogue.Graph()
    x = graph.input("x", "float32", [None, 12, None, None])
    weights = graph.constant(every_kernel.noise(outputs, 12 // groups, 3, 3))
    y = graph.op("tensor.conv", x, weights, groups=groups, strides=[1, 1], dilations=[2, 2], pads=[1, 1, 1, 1])
    y = graph.op("tensor.relu", y + graph.constant(every_kernel.noise(outputs, 1, 1)))
    source = graph.compile({"y": y, "z": y @ graph.constant(every_kernel.noise(outputs, 7, 200))})
    source.save("m.pir")
    pirogue.compile("m.pir", "m.pirx")
    model, inputs = pirogue.load_compiled("m.pirx"), {"x": every_kernel.noise(2, 12, 5, 9)}
    assert_same(model.run(inputs), source.run(inputs))
    assert not re.search(r'"reference", op = "tensor.(conv|matmul)', model.plan())


def test_state_and_sessions():
    graph = pirogue.Graph()
    total = graph.state("total", np.zeros(2, np.float32))
    x = graph.input("x", "float32", [1, 1, 2])
    present = graph.op("tensor.concat", graph.input("past_key_values.0", "float32", [1, None, 2]), x, axis=1)
    graph.update(total, total + x[0, 0])
    graph.compile({"sum": present.reduce("sum", [1]) + total, "present.0": present}).save("m.pir")
    pirogue.compile("m.pir", "m.pirx")
    before = Path("m.pirx").read_bytes()

    model = pirogue.load_compiled("m.pirx")
    session = model.session()
    for step in range(1, 40):
        assert_array_equal(session.run({"x": [[[1, 2]]]})[0], np.array([[[1, 2]]]) * (2 * step - 1))
    assert_array_equal(session.fork().state()["total"], [39, 78])
    assert_array_equal(model.state()["total"], [0, 0])
    model.run({"x": [[[3, 4]]], "past_key_values.0": np.zeros([1, 0, 2], np.float32)})
    assert_array_equal(model.state()["total"], [3, 4])
    assert Path("m.pirx").read_bytes() == before

    np.savez("in.npz", **{"x": np.ones([1, 1, 2], np.float32), "past_key_values.0": np.zeros([1, 0, 2], np.float32)})
    cli("pirogue-run", "run", "m.pirx", "in.npz", "in.npz", "--save-state", "first.npz")
    cli("pirogue-run", "run", "m.pirx", "in.npz", "--params", "first.npz", "--save-state", "second.npz")
    assert_array_equal(np.load("second.npz")["total"], [3, 3])


@pytest.mark.parametrize("options", [{"precision": "bf16"}, {"precision": "f16"}], ids=str)
def test_flags_that_shape_the_program(source, options):
    inputs = every_kernel.inputs(2, 12, 6)
    pirogue.compile(source, "m.pirx", fetch=["projected", "f"], shapes={"ids": [2, -1]}, **options)
    model = pirogue.load_compiled("m.pirx")
    inputs = {port.name: inputs[port.name] for port in model.inputs}
    exact = pirogue.load(source, fetch=["projected", "f"]).run(inputs)
    for ours, theirs in zip(model.run(inputs), exact, strict=True):
        assert 1e-5 < np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) < 0.05


@pytest.mark.parametrize("options", [{}, {"precision": "int8"}, {"weight_bits": 4}], ids=str)
def test_a_weight_is_stored_once_and_packed(options):
    graph, table = pirogue.Graph(), every_kernel.noise(4096, 128)
    weights = graph.constant(table)
    rows = graph.op("tensor.gather", weights, graph.input("ids", "int64", [None]), axis=0)
    graph.compile({"y": rows @ weights.T}).save("m.pir")
    pirogue.compile("m.pir", "m.pirx", **options)
    model, source = pirogue.load_compiled("m.pirx"), pirogue.load("m.pir", **options)
    for count in 1, 50:
        inputs = {"ids": np.arange(count) * 80}
        assert_same(model.run(inputs), source.run(inputs))
        assert declined("m.pirx", inputs) == []
    assert Path("m.pirx").stat().st_size < table.nbytes * (0.6 if "weight_bits" in options else 1.3)


@only_on_x86
def test_models_for_several_targets_run_beside_each_other(source, native):
    pirogue.compile(source, "v3.pirx", "x86-64-v3")
    inputs, found = every_kernel.inputs(2, 24, 30), []
    models = [pirogue.load_compiled("v3.pirx"), pirogue.load_compiled(native), pirogue.load(source)]
    threads = [threading.Thread(target=lambda each=each: found.append(each.run(inputs))) for each in models * 2]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(found) == len(threads)
    for outputs in found:
        assert_same(outputs, found[0])


def test_the_same_input_gives_the_same_bytes(source, native):
    shutil.copy(source, "elsewhere.onnx")
    cli("pirogue", "compile", "elsewhere.onnx", "-o", "again.pirx", "--threads", "1", MALLOC_PERTURB_="165")
    assert Path("again.pirx").read_bytes() == native.read_bytes()


@only_on_x86
def test_a_file_for_another_cpu_is_refused():
    Path("m.pir").write_text(f"pir 1\n{BROADCAST}")
    cli("pirogue", "compile", "m.pir", "-o", "m.pirx", "--target", "x86-64-v4,aarch64")
    message = cli("pirogue-run", "run", "m.pirx", status=1, PIROGUE_MAX_ISA="avx2")
    assert re.search("m.pirx: .* x86-64-v4, of which this CPU lacks .*avx512.* aarch64, which is another arch", message)


def test_damage_anywhere_is_an_error():
    compiled(BROADCAST)
    whole = Path("m.pirx").read_bytes()
    places = [*range(64), *range(64, len(whole), 499), *range(len(whole) - 64, len(whole))]
    damaged = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in places]
    for content in [*damaged, *(whole[:at] for at in places), whole + b"\n", whole.replace(b"\r\n", b"\n")]:
        Path("bad.pirx").write_bytes(content)
        with pytest.raises(pirogue.Error, match=r"bad\.pirx: .*(damaged|format version|not a compiled model)"):
            pirogue.load_compiled("bad.pirx")


def test_a_file_in_use_may_be_compiled_again():
    old = compiled('program(%x: f32[N]) -> ("y") { %y = tensor.neg %x\ncf.return %y }')
    new = compiled('program(%x: f32[N]) -> ("y") { %y = tensor.abs %x\ncf.return %y }')
    assert_array_equal([old.run({"x": [2, -3]})[0], new.run({"x": [2, -3]})[0]], [[-2, 3], [2, 3]])


@pytest.mark.parametrize("name", ["m.pirx", "m.onnx", "m.pdmodel", "m.pir"])
def test_nothing_else_loads_machine_code(native, name):
    shutil.copy(native, name)
    Path("m.pdiparams").touch()
    loaders = [
        lambda: pirogue.load(name),
        lambda: pirogue.load_bytes(native.read_bytes()),
        lambda: pirogue.onnxruntime.InferenceSession(name),
        lambda: paddle_inference.create_predictor(paddle_inference.Config(name, "m.pdiparams")),
    ]
    for load in loaders:
        with pytest.raises(Exception, match="holds machine code"):
            load()
    assert "holds machine code" in cli("pirogue", "run", name, status=1)


def test_it_has_no_source_program(native):
    model = pirogue.load_compiled(native)
    for use in (lambda: model.save("m.pir"), model.weights, model.differentiate, lambda: pickle.dumps(model)):
        with fails("can only be run"):
            use()


def test_what_cannot_be_compiled_is_refused_by_name(source):
    Path("kept.pirx").write_text("old")
    with fails('"riscv"'):
        pirogue.compile(source, "kept.pirx", "riscv")
    with fails('"cuda"'):
        pirogue.compile(source, "kept.pirx", device="cuda")
    with fails('"onednn"'):
        pirogue.compile(source, "kept.pirx", backends=["onednn"])
    Path("cube.pir").write_text('pir 1 program(%x: f32[N]) -> ("y") { %y = full.cube %x\ncf.return %y }')
    with fails("full.cube is a plug-in's op"):
        pirogue.compile("cube.pir", "kept.pirx", plugins=[Path(os.environ["PIROGUE_PLUGINS"], "libfull.so")])
    assert (sorted(map(str, Path().iterdir())), Path("kept.pirx").read_text()) == (["cube.pir", "kept.pirx"], "old")
    with fails("not a compiled model"):
        pirogue.load_compiled(source)


def test_the_runtime_is_small_and_needs_only_the_libraries_of_c_and_cpp():
    subprocess.run(["strip", "-o", "runtime.so", BUILD / "lib/libpirogue_runtime.so"], check=True)
    assert Path("runtime.so").stat().st_size < 3_000_000
    dynamic = subprocess.run(["readelf", "--dynamic", "runtime.so"], capture_output=True, text=True, check=True).stdout
    needed = set(re.findall(r"NEEDED.*\[(lib[^.]+)", dynamic))
    assert {"libc"} <= needed <= {"libc", "libm", "libstdc++", "libgcc_s"}
