"""A short program for each client, as its users write one. None of them knows of Pirogue.

`python -m tests.clients.programs NAME FOLDER SECONDS` prints its answer and its times as JSON.
"""

import json
import runpy
import statistics
import sys
import time
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Call = Callable[[], object]
ROOT = Path(__file__).parents[2]
EXAMPLE = runpy.run_path(str(ROOT / "examples/read_page.py"))
PAGE, draw_page = EXAMPLE["PAGE"], EXAMPLE["draw_page"]


def rapidocr(folder: Path) -> Call:
    from rapidocr import RapidOCR

    # rapidocr_ng would download each file that is not named.
    files = {f"{stage}.model_path": f"{stage}.onnx" for stage in ("Det", "Cls", "Rec")} | {"Rec.rec_keys_path": "keys"}
    reader, page = RapidOCR(params={key: str(folder / name) for key, name in files.items()}), draw_page()

    def read() -> object:
        result = reader(page)
        return {"text": result.txts, "scores": result.scores, "boxes": result.boxes}

    return read


def paddleocr(folder: Path, **settings: object) -> Call:
    from paddleocr import PaddleOCR

    for stage, kind in {"detection": "det", "recognition": "rec"}.items():
        name = json.loads((folder / kind / "inference.yml").read_text())["Global"]["model_name"]
        settings |= {f"text_{stage}_model_name": name, f"text_{stage}_model_dir": str(folder / kind)}
    steps = "use_doc_orientation_classify", "use_doc_unwarping", "use_textline_orientation"
    reader, page = PaddleOCR(**dict.fromkeys(steps, False), **settings), np.array(draw_page())

    def read() -> object:
        (result,) = reader.predict(page)
        return {"text": result["rec_texts"], "scores": result["rec_scores"], "boxes": result["rec_boxes"]}

    return read


def rapid_layout(_: Path) -> Call:
    from rapid_layout import RapidLayout

    finder, page = RapidLayout(), np.array(draw_page())

    def find() -> object:
        result = finder(page)
        return {"kinds": result.class_names, "scores": result.scores, "boxes": result.boxes}

    return find


def magika(_: Path) -> Call:
    from magika import Magika

    judge = Magika()
    files = [(ROOT / name).read_bytes() for name in ("Makefile", "README.md", "CMakeLists.txt", "tools/engine.cc")]
    return lambda: [(str(result.dl.label), result.score) for result in map(judge.identify_bytes, files)]


def silero_vad(folder: Path) -> Call:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    with wave.open(str(folder / "speech.wav")) as file:
        samples, rate = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768, file.getframerate()
    sound = np.interp(np.arange(0, len(samples), rate / 16000), np.arange(len(samples)), samples)
    model, speech = load_silero_vad(onnx=True), torch.from_numpy(sound).float()
    return lambda: get_speech_timestamps(speech, model)


def piper(folder: Path) -> Call:
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(folder / "voice.onnx")
    # Two engines draw different noise.
    settings, text = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0), " ".join(PAGE.splitlines()[7:10])
    return lambda: [chunk.audio_float_array[::16] for chunk in voice.synthesize(text, settings)]


def fastembed(folder: Path) -> Call:
    from fastembed import TextEmbedding

    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=str(folder))
    return lambda: list(model.embed(PAGE.splitlines()))


def optimum(folder: Path, **settings: object) -> Call:
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    model = ORTModelForCausalLM.from_pretrained(folder / "export", **settings)
    prompt = AutoTokenizer.from_pretrained(folder / "export")("A pirogue is a small boat that", return_tensors="pt")
    return lambda: model.generate(**prompt, max_new_tokens=16, do_sample=False)


PROGRAMS: dict[str, Callable[[Path], Call]] = {
    "rapidocr": rapidocr,
    "rapid-layout": rapid_layout,
    "magika": magika,
    "silero-vad": silero_vad,
    "piper": piper,
    "fastembed": fastembed,
    "optimum": optimum,
    "optimum-io-binding": lambda folder: optimum(folder, use_io_binding=True),
    "paddleocr": lambda folder: paddleocr(folder, engine="onnxruntime"),
    "paddleocr-paddle": paddleocr,
    "paddleocr-tensorrt": lambda folder: paddleocr(folder, device="gpu", use_tensorrt=True),
}


def timed(call: Call) -> float:
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)


def as_list(array: Any) -> object:  # noqa: ANN401
    return array.tolist()


def main(name: str, folder: str, seconds: str) -> None:
    call = PROGRAMS[name](Path(folder))
    answer = call()
    times: list[float] = []
    while sum(times) < 1000 * float(seconds) or 0 < len(times) < 3:
        times.append(timed(call))
    engines = [each for each in ("pirogue._core", "onnxruntime.capi.onnxruntime_validation") if each in sys.modules]
    result = {"answer": answer, "engines": engines, "ms": statistics.median(times or [0])}
    print(json.dumps(result, default=as_list))


if __name__ == "__main__":
    main(*sys.argv[1:])
