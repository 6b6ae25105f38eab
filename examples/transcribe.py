"""Transcribes a sound file with whisper-tiny. The encoder, the decoder and the greedy search are one program."""

import argparse
import json
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from exported import exported
from numpy.typing import NDArray
from tokenizers import Tokenizer
from transformers import WhisperFeatureExtractor

import pirogue


def token_biases(rules: Mapping[str, Any], languages: list[int], vocabulary: int) -> NDArray[np.float32]:
    """Row i is added to the logits of step i, and the last row to all later ones. It is -inf for what may not come."""
    biases = np.zeros((5, vocabulary), np.float32)
    for step, allowed in enumerate([languages, rules["task_to_id"]["transcribe"], rules["no_timestamps_token_id"]]):
        biases[step] = -np.inf
        biases[step, allowed] = 0
    biases[3, rules["begin_suppress_tokens"]] = -np.inf
    biases[3:, rules["suppress_tokens"]] = -np.inf
    return biases


def transcriber(folder: Path, language: str | None, threads: int | None) -> pirogue.Model:
    """A model from the log-mel features of 30 seconds to their tokens."""
    rules, config = (json.loads((folder / f"{name}.json").read_bytes()) for name in ("generation_config", "config"))
    languages = [token for name, token in rules["lang_to_id"].items() if language in (None, name.strip("<|>"))]
    if not languages:
        sys.exit(
            f"there is no language {language}; there are {' '.join(name.strip('<|>') for name in rules['lang_to_id'])}"
        )
    encoder, decoder = (pirogue.load(folder / f"{name}.onnx") for name in ("encoder_model", "decoder_model_merged"))
    pasts = [port.name for port in decoder.inputs if port.name.startswith("past_key_values.")]
    presents = [port.name.replace("present.", "past_key_values.") for port in decoder.outputs[1:]]
    growing = [name for name in pasts if ".decoder." in name]

    graph = pirogue.Graph(threads=threads)
    features = graph.input("features", "float32", [1, config["num_mel_bins"], 2 * config["max_source_positions"]])
    (encoded,) = graph.call(encoder, {"input_features": features})
    biases = graph.constant(token_biases(rules, languages, config["vocab_size"]))

    def step(
        tokens: pirogue.Term, cache: Mapping[str, object], *, has_cache: bool
    ) -> tuple[pirogue.Term, dict[str, pirogue.Term]]:
        inputs = {"input_ids": tokens[:, -1:], "encoder_hidden_states": encoded, "use_cache_branch": [has_cache]}
        logits, *after = graph.call(decoder, {**inputs, **cache})
        bias = biases[graph.op("tensor.min", tokens.size(1), biases.size(0)) - 1]
        token = (logits[:, -1] + bias).argmax(1)
        return graph.op("tensor.concat", tokens, token, axis=1), dict(zip(presents, after, strict=True))

    # The first step also makes the cross-attention's keys and values, which the loop only reads.
    heads = config["decoder_attention_heads"]
    empty = dict.fromkeys(pasts, np.zeros((1, heads, 0, config["d_model"] // heads), np.float32))
    tokens, first = step(graph.constant([[rules["decoder_start_token_id"]]]), empty, has_cache=False)

    def goes_on(tokens: pirogue.Term, *_: pirogue.Term) -> pirogue.Term:
        return (tokens[0, -1] != int(rules["eos_token_id"])) & (tokens.size(1) < int(rules["max_length"]))

    def trip(tokens: pirogue.Term, *caches: pirogue.Term) -> tuple[pirogue.Term, ...]:
        tokens, after = step(tokens, first | dict(zip(growing, caches, strict=True)), has_cache=True)
        return tokens, *(after[name] for name in growing)

    tokens, *_ = graph.while_loop(goes_on, trip, (tokens, *(first[name] for name in growing)))
    return graph.compile({"tokens": tokens})


def read_sound(path: Path, rate: int) -> NDArray[np.float32]:
    """One channel, at that sample rate."""
    try:
        channels, own_rate = soundfile.read(path, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        sys.exit(f"cannot read {path}: {error.error_string if path.exists() else 'there is no such file'}")
    return np.asarray(soxr.resample(channels.mean(axis=1), own_rate, rate))


def windows(samples: NDArray[np.float32], extractor: WhisperFeatureExtractor) -> Iterator[NDArray[np.float32]]:
    """The features of each 30 seconds. A word that spans two windows may be lost."""
    for start in range(0, len(samples), extractor.n_samples):
        window = samples[start : start + extractor.n_samples]
        yield extractor(window, sampling_rate=extractor.sampling_rate, return_tensors="np").input_features


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sound", type=Path, help="WAV, FLAC, Ogg or MP3, at any sample rate")
    parser.add_argument("--language", help="as in en; by default, it is detected")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--ids", action="store_true", help="print the tokens' numbers in place of their text")
    parser.add_argument(
        "--save", type=Path, metavar="FILE", help="write the program too: .onnx, .pdmodel, .json or .pir"
    )
    options = parser.parse_args()

    folder = exported("openai/whisper-tiny", "automatic-speech-recognition-with-past")
    extractor = WhisperFeatureExtractor.from_pretrained(folder)
    samples = read_sound(options.sound, extractor.sampling_rate)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    model = transcriber(folder, options.language, options.threads)
    if options.save:
        model.save(options.save)

    start = time.perf_counter()
    for features in windows(samples, extractor):
        tokens = model.run({"features": features})[0][0].tolist()
        print(" ".join(map(str, tokens)) if options.ids else tokenizer.decode(tokens).strip(), flush=True)
    print(
        f"{time.perf_counter() - start:.2f} s for {len(samples) / extractor.sampling_rate:.1f} s of sound",
        file=sys.stderr,
    )


if __name__ == "__main__":
    main()
