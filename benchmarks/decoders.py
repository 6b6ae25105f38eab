"""SmolLM2 and whisper-tiny: their files, which the examples export, their inputs, and the peers' greedy searches."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Model = Callable[[Arrays], Iterable[Any]]

EXAMPLES = Path(__file__).parents[1] / "examples"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past"
WHISPER = "openai/whisper-tiny", "automatic-speech-recognition-with-past"
SPEECH = (
    "The small boat went down the river, and the people on the bridge watched it until the sun went down. "
    "In the morning they came back with food and water, but the boat was gone, and nobody knew where it was."
)


def link_export(model: tuple[str, str], link: Path) -> Path:
    folder = subprocess.check_output([sys.executable, EXAMPLES / "exported.py", *model], text=True).rstrip("\n")
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(folder)
    return link


def write_smollm(model: Path) -> None:
    link_export(SMOLLM, model.parent)


def text_inputs(past: int, new: int) -> Arrays:
    """Those of SmolLM2 beside its cache."""
    return {
        "input_ids": np.random.default_rng(past).integers(100, 40_000, (1, new)),
        "attention_mask": np.ones((1, past + new), np.int64),
        "position_ids": np.arange(past, past + new)[None],
    }


def text_cache(model: Path, past: int) -> Arrays:
    config, noise = json.loads(model.with_name("config.json").read_bytes()), np.random.default_rng(0)
    shape = 1, config["num_key_value_heads"], past, config["hidden_size"] // config["num_attention_heads"]
    layers = range(config["num_hidden_layers"])
    return {
        f"past_key_values.{i}.{kind}": noise.standard_normal(shape, np.float32)
        for i in layers
        for kind in ("key", "value")
    }


def write_whisper(loop: Path) -> None:
    """The example's program, and beside it the speech, optimum's export, and CTranslate2's."""
    from ctranslate2.converters import TransformersConverter

    folder, speech = loop.parent, loop.with_name("speech.wav")
    link_export(WHISPER, folder / "onnx")
    if not (folder / "ctranslate2").exists():
        Path(TransformersConverter(WHISPER[0]).convert(str(folder / "part"), force=True)).rename(folder / "ctranslate2")
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", speech, SPEECH], check=True)
    example = [sys.executable, str(EXAMPLES / "transcribe.py"), str(speech), "--language=en", f"--save={loop}"]
    subprocess.run(example, stdout=subprocess.DEVNULL, check=True)


def speech_features(folder: Path) -> list[Arrays]:
    import soundfile
    import soxr
    from transformers import WhisperFeatureExtractor

    extractor = WhisperFeatureExtractor.from_pretrained(folder / "onnx")
    samples = soxr.resample(*soundfile.read(folder / "speech.wav", dtype="float32"), extractor.sampling_rate)
    return [{"features": extractor(samples, sampling_rate=extractor.sampling_rate, return_tensors="np").input_features}]


def whisper_rules(folder: Path) -> tuple[dict[str, Any], list[int]]:
    """The generation config, and the tokens that ask for a transcription of English."""
    rules = json.loads((folder / "onnx/generation_config.json").read_bytes())
    task = rules["lang_to_id"]["<|en|>"], rules["task_to_id"]["transcribe"], rules["no_timestamps_token_id"]
    return rules, [rules["decoder_start_token_id"], *task]


def greedy_whisper(folder: Path, load: Callable[[str], Model]) -> Model:
    """A search in Python over optimum's three models, as is usual with a runtime for ONNX."""
    encoder, first, later = (
        load(f"{folder}/onnx/{name}_model.onnx") for name in ("encoder", "decoder", "decoder_with_past")
    )
    rules, prompt = whisper_rules(folder)
    layers = range(json.loads((folder / "onnx/config.json").read_bytes())["decoder_layers"])
    names = [
        f"past_key_values.{i}.{of}.{kind}" for i in layers for of in ("decoder", "encoder") for kind in ("key", "value")
    ]
    growing, suppressed = [name for name in names if ".decoder." in name], np.array(rules["suppress_tokens"])

    def transcribe(inputs: Arrays) -> list[NDArray[np.int64]]:
        (encoded,) = encoder({"input_features": inputs["features"]})
        logits, *present = first({"input_ids": np.array([prompt]), "encoder_hidden_states": encoded})
        logits[0, -1, rules["begin_suppress_tokens"]] = -np.inf
        tokens, cache = list(prompt), dict(zip(names, present, strict=True))
        while True:
            logits[0, -1, suppressed] = -np.inf
            tokens.append(logits[0, -1].argmax())
            if tokens[-1] == rules["eos_token_id"] or len(tokens) == rules["max_length"]:
                return [np.array([tokens])]
            logits, *present = later({"input_ids": np.array([tokens[-1:]]), **cache})
            cache.update(zip(growing, present, strict=True))

    return transcribe


def ctranslate2_whisper(folder: Path, threads: int) -> Model:
    import ctranslate2

    model = ctranslate2.models.Whisper(str(folder / "ctranslate2"), compute_type="float32", intra_threads=threads)
    rules, prompt = whisper_rules(folder)

    def transcribe(inputs: Arrays) -> list[NDArray[np.int64]]:
        features = ctranslate2.StorageView.from_array(np.ascontiguousarray(inputs["features"]))
        (result,) = model.generate(features, [prompt], beam_size=1)
        return [np.array([[*prompt, *result.sequences_ids[0], rules["eos_token_id"]]])]

    return transcribe
