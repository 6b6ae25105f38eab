"""A model's metadata is read as ONNX Runtime reads it, and is kept by every format that can hold it."""

import dataclasses
import json
import pickle
import subprocess
from pathlib import Path

import onnx
import onnxruntime
import pytest
from test_onnx_reading import parsed

import pirogue

PROPERTIES = {"character": "字\n" * 1000, 'a "key"\n': "{0} %s \\x41 // \x1b[2J\r\n\0", "version": "", "": "1"}
EXPECTED = pirogue.Metadata("maker", "1.2", "Reads\ntext.", "org.example", "net", "One op.", -7, PROPERTIES)


def save_model(path, op="Relu"):
    model = parsed(f"net (float[N] x) => (float[N] y) {{ y = {op}(x) }}")
    model.producer_name, model.producer_version, model.doc_string = "maker", "1.2", "Reads\ntext."
    model.domain, model.graph.doc_string, model.model_version = "org.example", "One op.", -7
    onnx.helper.set_model_props(model, PROPERTIES)
    onnx.save(model, path)
    return path


@pytest.fixture
def source(tmp_path):
    return save_model(tmp_path / "source.onnx")


def command(*arguments):
    return subprocess.run(
        [Path(pirogue.__file__).parents[2] / "bin/pirogue", *arguments], capture_output=True, check=False
    )


def test_it_is_read_and_pickled(source):
    model = pirogue.load(source)
    assert model.metadata == EXPECTED
    assert pickle.loads(pickle.dumps(model)).metadata == EXPECTED


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("suffix", ["onnx", "pir"])
def test_it_is_translated_and_saved(source, tmp_path, suffix, precision):
    pirogue.translate(source, tmp_path / f"translated.{suffix}", precision=precision)
    pirogue.load(source, precision=precision).save(tmp_path / f"saved.{suffix}")
    for name in ("translated", "saved"):
        assert pirogue.load(tmp_path / f"{name}.{suffix}").metadata == EXPECTED


def test_onnx_runtime_finds_it_after_a_round_trip(source, tmp_path):
    pirogue.translate(source, tmp_path / "m.pir")
    pirogue.translate(tmp_path / "m.pir", tmp_path / "m.onnx")
    before, after = (onnxruntime.InferenceSession(path).get_modelmeta() for path in (source, tmp_path / "m.onnx"))
    for name in ("producer_name", "description", "domain", "graph_name", "graph_description", "version"):
        assert getattr(after, name) == getattr(before, name)
    assert after.custom_metadata_map == PROPERTIES


@pytest.mark.parametrize("suffix", ["json", "pdmodel"])
def test_paddle_has_none_and_translate_says_so(source, tmp_path, suffix):
    assert (
        b'pirogue: dropped the metadata "character"\n'
        in command("translate", source, "-o", tmp_path / f"m.{suffix}").stderr
    )
    assert pirogue.load(tmp_path / f"m.{suffix}").metadata == pirogue.Metadata("", "", "", "", "", "", None, {})
    pirogue.translate(tmp_path / f"m.{suffix}", tmp_path / "m.onnx")
    assert pirogue.load(tmp_path / "m.onnx").metadata.producer == "Pirogue"


@pytest.mark.parametrize("op", ["Relu", "local.Unknown"])
def test_inspect_shows_it_abridged_or_whole(tmp_path, op):
    source = save_model(tmp_path / "source.onnx", op)
    shown = command("inspect", source).stdout.decode()
    assert 'metadata: "character": "' + r"字\x0a" * 15 + '"... (4000 bytes)\n' in shown
    assert 'description: "Reads\\x0atext."\n' in shown
    assert "\x1b" not in shown
    assert json.loads(command("inspect", source, "--json").stdout)["metadata"] == dataclasses.asdict(EXPECTED)
    for key, value in PROPERTIES.items():
        if key:
            assert command("inspect", source, "--metadata", key).stdout == value.encode()
    missing = command("inspect", source, "--metadata", "letters")
    assert missing.returncode == 1
    assert b'source.onnx: the metadata has no key "letters"; it has "", ' in missing.stderr


def test_bytes_that_are_not_utf8_are_kept(tmp_path):
    text = rb'pir 1 metadata "k" "a\xffb" program(%x: f32[]) -> ("y") { cf.return %x }'
    model = pirogue.load_bytes(text)
    assert model.metadata.properties == {"k": "a\ufffdb"}
    model.save(tmp_path / "m.onnx")
    assert command("inspect", tmp_path / "m.onnx", "--metadata", "k").stdout == b"a\xffb"
    assert json.loads(command("inspect", tmp_path / "m.onnx", "--json").stdout)["metadata"]["properties"] == {
        "k": "a\ufffdb"
    }


def test_an_unknown_field_is_refused():
    with pytest.raises(pirogue.Error, match="a field of the metadata"):
        pirogue.load_bytes(b'pir 1 metadata author "me" program(%x: f32[]) -> ("y") { cf.return %x }')
