"""Pictures, sound and literals through the command line. Each file is drawn here."""

import json
import os
import pty
import struct
import subprocess
import wave
import zlib
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.parser import parse_model
from PIL import Image, ImageOps

import pirogue

PROGRAM = Path(pirogue.__file__).parents[2] / "bin/pirogue"
RAW = ["--resize", "none", "--channels", "rgb", "--scale", "1"]
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    echo(x="f32[N, 3, H, W]")


def echo(**inputs):
    """Writes model.pir, whose outputs are its inputs."""
    declared = ", ".join(f"%{name}: {type_}" for name, type_ in inputs.items())
    names, values = ", ".join(f'"{name}"' for name in inputs), ", ".join(f"%{name}" for name in inputs)
    Path("model.pir").write_text(f"pir 1 program({declared}) -> ({names}) {{ cf.return {values} }}")


def run(*arguments, command="run", status=0):
    """What it prints, or on failure its message."""
    result = subprocess.run([PROGRAM, command, "model.pir", *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result.stderr if status else result.stdout


def inputs_for(*arguments):
    run(*arguments, "-o", "out.npz")
    return dict(np.load("out.npz"))


def pixels_for(*arguments):
    return inputs_for(*arguments)["x"][0].transpose(1, 2, 0)


def draw(width=37, height=23, path="a.png"):
    pixels = np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)
    Image.fromarray(pixels).save(path)
    return pixels


def resized(pixels, width, height, mode="linear"):
    """As OpenCV does it, which ONNX's Resize follows by default."""
    nearest = ', coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"' if mode == "nearest" else ""
    model = parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[1, 3, H, W] x, int64[4] sizes) => (float[1, 3, A, B] y)'
        f'{{ y = Resize <mode = "{mode}"{nearest}> (x, "", "", sizes) }}'
    )
    inputs = {"x": pixels.transpose(2, 0, 1)[None].astype("f4"), "sizes": np.array([1, 3, height, width])}
    (result,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    return result[0].transpose(1, 2, 0).clip(0, 255)


def padded(values, width, height, fill=0.0):
    return np.pad(values, [(0, height - values.shape[0]), (0, width - values.shape[1]), (0, 0)], constant_values=fill)


# Decoding


@pytest.mark.parametrize(
    ("mode", "name", "options"),
    [
        ("RGB", "a.png", {}),
        ("L", "a.png", {}),
        ("1", "a.png", {}),
        ("P", "a.png", {}),
        ("P", "a.png", {"bits": 4}),
        ("RGB", "a.jpg", {}),
        ("RGB", "a.JPEG", {"progressive": True}),
        ("L", "a.jpg", {}),
        ("CMYK", "a.jpg", {}),
        ("RGB", "misnamed.png", {"format": "JPEG"}),
    ],
)
def test_decodes_as_pillow_does(mode, name, options):
    picture = Image.fromarray(draw())
    picture = picture.quantize(16) if mode == "P" else picture.convert(mode)
    if mode == "CMYK":
        picture = Image.merge(mode, [*picture.split()[:3], picture.convert("L")])
    picture.save(name, **options)
    is_jpeg = Image.open(name).format == "JPEG"
    assert_allclose(pixels_for(f"x={name}", *RAW), np.asarray(Image.open(name).convert("RGB")), atol=2 * is_jpeg)


def test_takes_the_high_byte_of_16_bits():
    levels = np.arange(0, 65536, 1111, np.uint16).reshape(1, -1)
    Image.fromarray(levels).save("a.png")
    assert_array_equal(pixels_for("x=a.png", *RAW), np.dstack([levels >> 8] * 3))


def test_reads_an_interlaced_png():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    pixels = draw(9, 9)
    passes = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    rows = b"".join(b"\0" + row.tobytes() for x, y, dx, dy in passes for row in pixels[y::dy, x::dx])
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 9, 9, 8, 2, 0, 0, 1))
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b""))
    assert_array_equal(pixels_for("x=a.png", *RAW), pixels)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_puts_transparent_pixels_on_white(mode):
    pixels = draw()
    picture = Image.fromarray(np.dstack([pixels, pixels[::-1, :, 0]]))
    (picture.quantize() if mode == "P" else picture.convert(mode)).save("a.png")
    expected = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), Image.open("a.png").convert("RGBA"))
    assert_allclose(pixels_for("x=a.png", *RAW), np.asarray(expected)[..., :3], atol=1)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("orientation", range(10))
def test_turns_a_picture_upright(name, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(draw()).save(name, exif=exif)
    assert_allclose(pixels_for(f"x={name}", *RAW), np.asarray(ImageOps.exif_transpose(Image.open(name))), atol=2)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_refuses_a_picture_that_is_too_large_or_cut_short(name):
    draw(100, 80, name)
    run(f"x={name}", *RAW, "--max-pixels", "8000")
    assert f"{name}: a picture of 100x80 is over the limit" in run(f"x={name}", *RAW, "--max-pixels=7999", status=1)
    assert "over the limit" in run(f"x={name}", "--resize", "short:60000", *RAW[2:], status=1)
    Path(name).write_bytes(Path(name).read_bytes()[:2000])
    assert "is cut short" in run(f"x={name}", *RAW, status=1)


def test_names_a_file_of_another_format():
    draw(path="a.bmp")
    assert "a.bmp is not a .npy file, nor named as a picture" in run("x=a.bmp", status=1)
    Path("a.bmp").rename("a.png")
    assert "a.png: this is neither PNG nor JPEG" in run("x=a.png", *RAW, status=1)


# Flags


@pytest.mark.parametrize("size", [(64, 41), (11, 7), (1, 1)])
@pytest.mark.parametrize("kind", ["nearest", "linear", "cubic", "pillow-linear", "pillow-cubic"])
def test_resizes(kind, size):
    pixels = draw()
    found = pixels_for("x=a.png", "--resize", "{}x{}".format(*size), "--interpolation", kind, *RAW[2:])
    if kind.startswith("pillow"):
        resample = Image.Resampling.BICUBIC if kind.endswith("cubic") else Image.Resampling.BILINEAR
        assert_allclose(found, np.asarray(Image.fromarray(pixels).resize(size, resample)), atol=1)
    else:
        assert_allclose(found, resized(pixels, *size, kind), atol=0.51)


@pytest.mark.parametrize(
    ("flags", "size"),
    [
        ("16", (16, 16)),
        ("short:46", (74, 46)),
        ("long:74", (74, 46)),
        ("height:10", (16, 10)),
        ("width:10", (10, 6)),
        ("none --multiple 16", (32, 16)),
        ("short:46 --crop 8x4", (8, 4)),
    ],
)
def test_sizes(flags, size):
    draw()
    assert pixels_for("x=a.png", "--resize", *flags.split(), *RAW[2:]).shape == (size[1], size[0], 3)


def test_crops_orders_and_normalises():
    pixels = draw()
    flags = ["--resize", "none", "--crop", "10x8", "--channels", "bgr", "--mean", "0.1,0.2,0.3", "--std", "1/2"]
    expected = (pixels[7:15, 13:23, ::-1] / 255 - [0.1, 0.2, 0.3]) / 0.5
    assert_allclose(pixels_for("x=a.png", *flags), expected, atol=1e-6)


def test_the_model_gives_the_layout_and_the_dtype():
    pixels = draw()
    echo(x="u8[N, H, W, 3]")
    assert_array_equal(inputs_for("x=a.png", *RAW[:4])["x"], pixels[None], strict=True)
    echo(x="f16[1, H, W]")
    grey = np.asarray(Image.open("a.png").convert("L"), "f2")[None]
    assert_allclose(inputs_for("x=a.png", "--resize", "none", "--scale", "1")["x"], grey, atol=1, strict=True)
    echo(x="f32[N, 784]")
    assert "a picture needs [N, C, H, W]" in run("x=a.png", *RAW, status=1)


def test_names_the_flags_that_are_needed():
    draw()
    echo(x="f32[N, 3, 48, 320]")
    message = run("x=a.png", status=2)
    assert all(
        part in message for part in ["inference.yml", "--resize", "declares 320x48", "--channels", "--mean", "--std"]
    )
    assert "--channels" not in run("x=a.png", "--channels", "rgb", status=2)
    assert "NAME=a.png" in run("a.png", status=2)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--resize 0x3 --scale 1", 2, "--resize takes"),
        ("--resize none --crop 99 --scale 1", 1, "smaller than the crop of 99x99"),
        ("--crop 8 --scale 1", 2, "--resize"),
        ("--resize none --mean 1,2", 1, "2 numbers, for 3 channels"),
        ("--resize none --std 0", 1, "cannot be 0"),
        ("--resize none --scale 1/0", 2, "--scale takes"),
    ],
)
def test_refuses_bad_flags(flags, status, message):
    draw()
    assert message in run("x=a.png", "--channels", "rgb", *flags.split(), status=status)


def test_bench_and_compare_take_pictures():
    draw()
    assert json.loads(run("x=a.png", *RAW, "--seconds", "0", "--json", command="bench"))["calls"] > 0
    assert run("x=a.png", *RAW, command="compare") == "output x: agrees\n"
    assert run("model.pir", "x=a.png", *RAW, command="compare") == "output x: agrees\n"


# inference.yml


def transform_ops(*steps, name="", rest=""):
    listed = "".join(f"  - {step}\n" for step in steps)
    Path("inference.yml").write_text(f"Global: {{model_name: {name}}}\nPreProcess:\n  transform_ops:\n{listed}{rest}")


BGR = "DecodeImage: {channel_first: false, img_mode: BGR}"
NORMALIZE = "NormalizeImage: {scale: 1./255., order: hwc}"
HALF_A_LEVEL = 0.51 / 255 / STD.min()


@pytest.mark.parametrize(
    ("name", "settings", "size", "expected"),
    [
        ("PP-OCRv4_mobile_det", "{resize_long: 96}", (200, 170), (96, 96)),
        ("PP-OCRv4_mobile_det", "null", (80, 112), (64, 128)),
        ("PP-OCRv4_mobile_seal_det", "{resize_long: 96}", (70, 35), (192, 96)),
        ("PP-OCRv4_mobile_seal_det", "{resize_long: 96}", (900, 10), (4000, 32)),
        ("other", "{limit_side_len: 64, limit_type: max}", (200, 100), (64, 32)),
        ("other", "{image_shape: [32, 64]}", (70, 70), (64, 32)),
        ("other", "{image_shape: [32, 64], keep_ratio: true}", (150, 70), (96, 32)),
    ],
)
def test_text_detection(name, settings, size, expected):
    pixels = draw(*size)
    steps = [BGR, "DetLabelEncode: null", f"DetResizeForTest: {settings}", NORMALIZE, "ToCHWImage: null"]
    transform_ops(*steps, "KeepKeys: {keep_keys: [image]}", name=name)
    wanted = (resized(pixels[..., ::-1], *expected) / 255 - MEAN) / STD
    assert_allclose(pixels_for("x=a.png"), wanted, atol=HALF_A_LEVEL * 1.1)


def test_text_detection_pads_a_tiny_picture():
    pixels = draw(20, 10)
    transform_ops("DetResizeForTest: null", name="PP-OCRv5_mobile_det")
    assert_array_equal(pixels_for("x=a.png"), padded(pixels, 32, 32))


@pytest.mark.parametrize(
    ("size", "fitted", "width"), [((37, 23), 78, 320), ((200, 23), 417, 417), ((900, 9), 3200, 3200)]
)
def test_text_recognition(size, fitted, width):
    pixels = draw(*size)
    transform_ops(BGR, "RecResizeImg: {image_shape: [3, 48, 320]}")
    expected = padded(resized(pixels[..., ::-1], fitted, 48) / 127.5 - 1, width, 48)
    assert_allclose(pixels_for("x=a.png"), expected, atol=0.53 / 127.5)


def test_tables():
    pixels = draw()
    transform_ops(BGR, "ResizeTableImage: {max_len: 74}", NORMALIZE, "PaddingTableImage: {size: [74, 74]}")
    expected = padded((resized(pixels[..., ::-1], 74, 46) / 255 - MEAN) / STD, 74, 74)
    assert_allclose(pixels_for("x=a.png"), expected, atol=HALF_A_LEVEL)


def test_classification_and_flags_that_override_it():
    pixels = draw()
    transform_ops("ResizeImage: {resize_short: 46}", "CropImage: {size: 40}", "NormalizeImage: {order: ''}")
    assert_allclose(pixels_for("x=a.png"), (resized(pixels, 74, 46)[3:43, 17:57] / 255 - MEAN) / STD, atol=HALF_A_LEVEL)
    assert_allclose(pixels_for("x=a.png", "--resize", "none"), (pixels / 255 - MEAN) / STD, atol=1e-6)
    Path("inference.yml").rename("other.yaml")
    assert_allclose(pixels_for("x=a.png", "--config=other.yaml", "--resize=none", "--scale=1"), pixels)


def test_object_detection_gives_the_extra_inputs():
    pixels = draw()
    echo(im_shape="f32[N, 2]", x="f32[N, 3, H, W]", scale_factor="f32[N, 2]")
    Path("inference.yml").write_text(
        """Preprocess:
        - {type: Resize, interp: 2, keep_ratio: false, target_size: [46, 111]}
        - {type: NormalizeImage, mean: [0, 0, 0], std: [1, 1, 1], norm_type: none}
        - {type: Permute}
        - {type: PadStride, stride: 32}"""
    )
    inputs = inputs_for("x=a.png")
    expected = padded(resized(pixels, 111, 46, "cubic") / 255, 128, 64)
    assert_allclose(inputs["x"][0].transpose(1, 2, 0), expected, atol=0.51 / 255)
    assert (inputs["im_shape"].tolist(), inputs["scale_factor"].tolist()) == ([[46, 111]], [[2, 3]])
    assert inputs_for("x=a.png", "scale_factor=1,1")["scale_factor"].tolist() == [[1, 1]]


def test_padding_before_normalisation_is_normalised():
    pixels = draw()
    Path("inference.yml").write_text(
        """Preprocess:
        - {type: Resize, interp: 1, keep_ratio: true, target_size: [74, 74]}
        - {type: Pad, size: [74, 74], fill_value: [114, 114, 114]}
        - {type: NormalizeImage, is_scale: true}"""
    )
    expected = (padded(resized(pixels, 74, 46), 74, 74, 114) / 255 - MEAN) / STD
    assert_allclose(pixels_for("x=a.png"), expected, atol=HALF_A_LEVEL)


def test_segmentation():
    pixels = draw()
    Path("inference.yml").write_text("Deploy: {transforms: [{type: Resize, target_size: [74, 74]}, {type: Normalize}]}")
    assert_allclose(pixels_for("x=a.png"), resized(pixels, 96, 64) / 127.5 - 1, atol=0.51 / 127.5)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["Sharpen: null"], 'line 4: the step "Sharpen" is not supported'),
        (["CropImage: {size: 8, corner: left}"], 'line 4: CropImage: the setting "corner" is not understood'),
        (["CropImage: {size: [8, -1]}"], "line 4: CropImage: size: [8, -1] is not supported"),
        (["CropImage: {size: {a: 1}}"], "line 4: CropImage: size:"),
        (["ResizeImage: {size: 8, interpolation: area}"], 'line 4: ResizeImage: interpolation: "area" is not'),
        (["ResizeImage: null"], "line 4: ResizeImage: size is missing"),
        (["CropImage: {size: 8}", "ResizeImage: {size: 8}"], "line 5: ResizeImage: it cannot follow"),
        (["[1, 2]"], "line 4: this is not a step"),
    ],
)
def test_names_what_it_does_not_understand(steps, message):
    pixels = draw()
    transform_ops(*steps)
    assert f"inference.yml: {message}" in run("x=a.png", status=1)
    assert_array_equal(pixels_for("x=a.png", *RAW), pixels)


def test_arrays_need_neither_the_configuration_nor_the_codecs():
    draw()
    np.save("x.npy", np.ones((1, 3, 1, 1), "f4"))
    Path("inference.yml").write_text("a: [")
    assert "inference.yml: line 1: this is not YAML" in run("x=a.png", status=1)
    environment = {**os.environ, "LD_DEBUG": "files"}
    loaded = subprocess.run([PROGRAM, "run", "model.pir", "x=x.npy"], capture_output=True, env=environment, check=True)
    assert b"libpirogue.so" in loaded.stderr
    assert not any(name in loaded.stderr for name in (b"libpng", b"libjpeg", b"libsndfile", b"libyaml"))


# Labels


def test_shows_the_best_labels():
    Image.new("RGB", (1, 1), (10, 30, 20)).save("a.png")
    transform_ops("ToCHWImage: null", rest="PostProcess: {Topk: {topk: 2, label_list: [red, 'no', 007]}}")
    assert run("x=a.png").split("\n")[1:] == ["    30.0000     1  no", "    20.0000     2  007", ""]
    Path("labels.txt").write_bytes("\ufeffrot\r\ngrün\r\nblau\r\n\r\n".encode())
    assert [line.split()[-1] for line in run("x=a.png", "--labels", "labels.txt").splitlines()[1:]] == [
        "grün",
        "blau",
        "rot",
    ]
    Path("labels.txt").write_text("a\nb\n")
    assert "labels.txt has 2 labels, and no output" in run("x=a.png", "--labels", "labels.txt", status=1)
    Path("labels.txt").write_text("a\nb\nc\n", "utf-16")
    assert "save it as UTF-8" in run("x=a.png", "--labels", "labels.txt", status=1)


def test_shows_the_best_indices_where_there_are_no_labels():
    pixels = draw(4, 1)
    Path("model.pir").write_text(
        """pir 1 program(%x: f32[1, 3, 1, 4]) -> ("y") {
          %shape = tensor.constant {value = dense<i64[2], [1, 12]>}
          %y = tensor.reshape %x, %shape
          cf.return %y
        }"""
    )
    best = [int(line.split()[1]) for line in run("x=a.png", *RAW).splitlines()[1:]]
    assert best == np.argsort(-pixels.transpose(2, 0, 1).ravel().astype(int), kind="stable")[:5].tolist()


# PNG outputs and folders


def png_for(array, *flags):
    dtype = {"float32": "f32", "int64": "i64", "uint8": "u8", "bool": "bool"}[array.dtype.name]
    echo(x=f"{dtype}{list(array.shape)}")
    np.save("x.npy", array)
    run("x=x.npy", "-o", "out.png", *flags)
    return Image.open("out.png")


def test_a_picture_comes_back_as_it_went_in():
    pixels = draw()
    run("x=a.png", "--resize", "none", "--channels", "bgr", "--scale", "1/255", "-o", "out.png")
    assert_array_equal(Image.open("out.png"), pixels)
    run("x=a.png", *RAW[:4], "--mean", "0.5", "--std", "0.5", "-o", "out.png", "--range=-1,1")
    assert_array_equal(Image.open("out.png"), pixels)
    assert_array_equal(png_for(pixels[None]), pixels)


def test_saves_maps_and_masks():
    assert_array_equal(png_for(np.array([[[[0, 0.2], [1, 1.01]]]], "f4")), [[0, 51], [255, 255]])
    assert_array_equal(png_for(np.eye(2, dtype=bool)), [[255, 0], [0, 255]])
    classes = np.arange(256).reshape(1, 16, 16)
    mask = png_for(classes)
    assert_array_equal(mask, classes[0])
    assert len(mask.convert("RGB").getcolors()) == 256
    scores = np.random.default_rng(0).normal(size=(1, 5, 4, 6)).astype("f4")
    assert_array_equal(png_for(scores), scores[0].argmax(0))


def test_refuses_a_png_that_would_mislead():
    draw()
    assert "--range 0,255" in run("x=a.png", *RAW, "-o", "out.png", status=1)
    assert "write over the input" in run("x=a.png", *RAW, "-o", "./a.png", status=2)
    echo(x="i64[2, 2]")
    assert "it holds 256" in run("x=[[0,1],[2,256]]", "-o", "out.png", status=1)
    echo(x="f32[1, 3]")
    assert 'no output is one picture or mask; they are "x": f32[1, 3]' in run("x=1,2,3", "-o", "out.png", status=1)
    echo(x="f32[2, 2]", y="f32[2, 2]")
    assert "--fetch" in run("x=[[0,1],[1,0]]", "y=[[0,1],[1,0]]", "-o", "out.png", status=1)
    assert not Path("out.png").exists()


def test_a_folder_names_its_outputs_after_its_pictures():
    Path("in").mkdir()
    pictures = {name: draw(width, 5, f"in/{name}") for width, name in enumerate(["b.png", "页 1.v2.PNG"], 5)}
    for other in ("._b.png", "notes.txt"):
        Path("in", other).write_text("no picture")
    assert [line for line in run("x=in", *RAW).splitlines() if not line.startswith("x:")] == [
        f"in/{n}" for n in pictures
    ]
    run("x=in/", *RAW, "-o", "out/", "--png", "--range", "0,255")
    assert sorted(path.name for path in Path("out").iterdir()) == ["b.png", "页 1.v2.png"]
    assert_array_equal(Image.open("out/页 1.v2.png"), pictures["页 1.v2.PNG"])
    assert "write over the input" in run("x=in/", *RAW, "-o", "in/", "--png", status=2)
    draw(path="in/b.jpg")
    run("x=in/", *RAW, "-o", "arrays/")
    assert sorted(path.name for path in Path("arrays").iterdir()) == ["b.jpg.npz", "b.png.npz", "页 1.v2.PNG.npz"]
    assert "holds no picture" in run("x=arrays/", *RAW, status=1)


def test_a_terminal_gets_a_bar():
    Path("in").mkdir()
    for name in "abc":
        draw(path=f"in/{name}.png")
    screen, terminal = pty.openpty()
    command = [PROGRAM, "run", "model.pir", "x=in", *RAW, "-o", "out/"]
    subprocess.run(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}, check=True)
    os.close(terminal)
    with os.fdopen(screen, "rb") as shown:
        lines = shown.readline().decode().split("\r\x1b[K")
    assert lines[1].startswith("[########                ] call 1 of 3")
    assert lines[-1].startswith("[########################] call 3 of 3")


# Sound and literals


def record(samples, rate=16000):
    with wave.open("a.wav", "wb") as file:
        file.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())


def test_reads_sound():
    samples = np.random.default_rng(0).integers(-32768, 32768, (9000, 2))
    record(samples)
    for declared, expected in [
        ("f32[N, T]", samples.mean(1)[None] / 32768),
        ("f32[T]", samples.mean(1) / 32768),
        ("f32[N, 2, T]", samples.T[None] / 32768),
        ("i16[2, T]", samples.T),
    ]:
        echo(x=declared)
        assert_array_equal(inputs_for("x=a.wav")["x"], expected)
    echo(x="i64[T]")
    assert "a sound needs an axis of floats or i16" in run("x=a.wav", status=1)


def test_a_sound_gives_its_rate():
    echo(x="f32[N, T]", sr="i64[]")
    record(np.zeros((4, 1)), 8000)
    assert_array_equal(inputs_for("x=a.wav")["sr"], np.int64(8000), strict=True)
    run("x=a.wav", "sr=8000")
    assert "a.wav is sampled at 8000 Hz, but sr is 16000" in run("x=a.wav", "sr=16000", status=1)
    record(np.zeros((0, 1)))
    assert "a.wav: the sound has no samples" in run("x=a.wav", status=1)
    Path("a.wav").write_text("not a sound at all")
    assert "a.wav: the sound cannot be read" in run("x=a.wav", status=1)


@pytest.mark.parametrize(
    ("declared", "text", "expected"),
    [
        ("i64[]", "16000", np.int64(16000)),
        ("i64[1]", "-9223372036854775807", np.array([-(2**63) + 1])),
        ("u64[]", "18446744073709551615", np.uint64(2**64 - 1)),
        ("f32[]", "1e-3", np.float32(1e-3)),
        ("f16[N]", "1,-2.5", np.array([1, -2.5], "f2")),
        ("i32[N, T]", "[1, 2, 3]", np.array([[1, 2, 3]], "i4")),
        ("i32[N, T]", "[[1],[2]]", np.array([[1], [2]], "i4")),
        ("bool[N]", "true,0", np.array([True, False])),
        ("f32[N]", "[]", np.zeros(0, "f4")),
    ],
)
def test_literals_take_the_dtype_and_rank_of_the_input(declared, text, expected):
    echo(x=declared)
    assert_array_equal(inputs_for(f"x={text}")["x"], expected, strict=True)


@pytest.mark.parametrize(
    ("declared", "argument", "message"),
    [
        ("i64[]", "x=1.5", "x=1.5: the input is i64, which cannot hold 1.5"),
        ("i64[]", "x=9223372036854775808", "cannot hold"),
        ("u8[]", "x=256", "cannot hold 256"),
        ("u64[]", "x=-1", "cannot hold -1"),
        ("bool[]", "x=2", "cannot hold 2"),
        ("f16[]", "x=1e9", "cannot hold"),
        ("f32[N, T]", "x=[[1,2],[3]]", "not all of one length"),
        ("f32[N]", "x=[1 2]", "not a list of numbers"),
        ("f32[]", "x=1,2", "must have rank 0"),
        ("f32[]", "x=.5", "a number is written as in 0.5"),
        ("f32[]", "y=1", 'there is no input "y"; the model takes "x"'),
    ],
)
def test_refuses_a_literal_that_does_not_fit(declared, argument, message):
    echo(x=declared)
    assert message in run(argument, status=1)
