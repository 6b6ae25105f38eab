"""The two decoders in examples/ give the tokens of Transformers' greedy search. They need the models, and espeak-ng."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile
import soxr
import transformers

import pirogue

EXAMPLES = Path(__file__).parents[2] / "examples"
SMOLLM, WHISPER, RATE = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny", 16_000
ENGLISH = "The small boat went down the river, and the people on the bridge watched it until the sun went down."
FRENCH = "Bonjour, je voudrais une table pour deux personnes ce soir."


def run(example, *arguments):
    return subprocess.run([sys.executable, EXAMPLES / example, *arguments], capture_output=True, encoding="utf-8")


def output_of(example, *arguments):
    finished = run(example, *arguments)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def ids_of(example, *arguments):
    return [list(map(int, line.split())) for line in output_of(example, "--ids", *arguments).splitlines()]


@pytest.fixture(scope="module")
def answer():
    tokenizer, model = (
        kind.from_pretrained(SMOLLM) for kind in (transformers.AutoTokenizer, transformers.AutoModelForCausalLM)
    )

    def answer(question, count):
        chat = [{"role": "user", "content": question}]
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True, return_tensors="pt")
        tokens = model.float().generate(**inputs, do_sample=False, max_new_tokens=count)[
            0, inputs["input_ids"].shape[1] :
        ]
        return tokens.tolist(), tokenizer.decode(tokens, skip_special_tokens=True)

    return answer


def test_smollm_gives_the_same_tokens(answer):
    question = "Explain how a river shapes its valley."
    assert ids_of("generate_text.py", question, "--max-tokens=64") == [answer(question, 64)[0]]


def test_smollm_streams_the_same_text_and_stops_at_its_end(answer):
    question = 'Reply with only this: "Ça va, 你好 🙂"'
    tokens, text = answer(question, 100)
    assert len(tokens) < 100
    assert output_of("generate_text.py", question, "--max-tokens=100") == text + "\n"


@pytest.fixture(scope="module")
def whisper():
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(WHISPER)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)

    def transcribe(samples, **options):
        """The features, and all the tokens, with the forced ones and the end."""
        features = extractor(samples, sampling_rate=RATE, return_tensors="pt").input_features
        found = model.generate(features, do_sample=False, num_beams=1, return_dict_in_generate=True, **options)
        return features.numpy(), found.sequences[0].tolist()

    return transcribe


def speak(text, voice, path):
    subprocess.run(["espeak-ng", "-v", voice, "-s", "140", "-w", path, text], check=True)
    return soundfile.read(path, dtype="float32")


def test_whisper_gives_the_same_tokens_and_so_does_its_saved_program(whisper, tmp_path):
    samples, rate = speak(ENGLISH, "en-us", tmp_path / "speech.wav")
    features, tokens = whisper(soxr.resample(samples, rate, RATE))
    assert len(tokens) > 20
    assert ids_of("transcribe.py", tmp_path / "speech.wav", "--save", tmp_path / "whisper.onnx") == [tokens]
    peer = onnxruntime.InferenceSession(tmp_path / "whisper.onnx")
    assert peer.run(None, {"features": features})[0].tolist() == [tokens]

    text = output_of("transcribe.py", tmp_path / "speech.wav", "--save", tmp_path / "whisper.pdmodel")
    assert "the river" in text
    assert "<|" not in text
    assert pirogue.load(tmp_path / "whisper.pdmodel").run({"features": features})[0].tolist() == [tokens]


@pytest.mark.parametrize("language", [None, "fr"])
def test_whisper_reads_a_long_stereo_file_at_another_rate(whisper, tmp_path, language):
    """French on the left in the first 30 seconds, and then English on the right."""
    rate = 44_100
    channels = np.zeros((45 * rate, 2), np.float32)
    for channel, (text, voice) in enumerate([(FRENCH, "fr"), (ENGLISH, "en-us")]):
        speech = soxr.resample(*speak(text, voice, tmp_path / "speech.wav"), rate)
        channels[30 * rate * channel :][: len(speech), channel] = speech
    soundfile.write(tmp_path / "stereo.wav", channels, rate, "FLOAT")
    samples, options = soxr.resample(channels.mean(1), rate, RATE), {"language": language} if language else {}
    expected = [whisper(window, **options)[1] for window in np.split(samples, [30 * RATE])]
    assert ids_of("transcribe.py", tmp_path / "stereo.wav", *(["--language", language] if language else [])) == expected


def test_a_file_that_is_no_sound_is_named(tmp_path):
    (tmp_path / "text.wav").write_text("no sound")
    finished = run("transcribe.py", tmp_path / "text.wav")
    assert finished.returncode == 1
    assert f"cannot read {tmp_path / 'text.wav'}" in finished.stderr
