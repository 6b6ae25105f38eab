"""Reads one line of text from a picture, with the PP-OCRv6 recogniser running on Pirogue."""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps

HEIGHT = 48
LEAST_WIDTH = 16


def draw(text: str) -> Image.Image:
    font = ImageFont.load_default(size=32)
    picture = Image.new("RGB", (round(font.getlength(text)) + 24, HEIGHT), "white")
    ImageDraw.Draw(picture).text((12, HEIGHT / 2), text, fill="black", font=font, anchor="lm")
    return picture


def open_picture(path: Path) -> Image.Image:
    """Upright, and on white where it is transparent."""
    stored = Image.open(path)
    ImageOps.exif_transpose(stored, in_place=True)
    return Image.alpha_composite(Image.new("RGBA", stored.size, "white"), stored.convert("RGBA")).convert("RGB")


def to_input(picture: Image.Image) -> NDArray[np.float32]:
    """As the model was trained: 48 pixels high, blue first, from -1 to 1."""
    width = max(round(picture.width * HEIGHT / picture.height), LEAST_WIDTH)
    pixels = np.asarray(picture.resize((width, HEIGHT), Image.Resampling.BILINEAR), dtype=np.float32)
    return np.ascontiguousarray(pixels[:, :, ::-1].transpose(2, 0, 1)[np.newaxis] / 127.5 - 1, dtype=np.float32)


def decode(scores: NDArray[np.float32], dictionary: str) -> str:
    """Greedy CTC decoding. Class 0 is the blank, and the last class is the space."""
    letters = ["", *dictionary.splitlines(), " "]
    return "".join(letters[index] for index, _ in itertools.groupby(scores.argmax(axis=-1))).strip()


def call(*command: str | Path) -> str:
    finished = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=False)
    if finished.returncode != 0:
        sys.exit(finished.returncode)
    return finished.stdout


def print_figures(bench_json: str) -> None:
    figures = json.loads(bench_json)
    print(f"Time:    {figures['call_ms']:.1f} ms a call, after {figures['load_ms']:.0f} ms to load")
    print(f"\n{'count':>5} {'ms':>7}  kernel")
    rows = figures["profile"]
    times: dict[str, float] = defaultdict(float)
    for row in rows:
        times[row["kernel"]] += row["ms"]
    counts = Counter(row["kernel"] for row in rows)
    for kernel in sorted(times, key=times.__getitem__, reverse=True):
        print(f"{counts[kernel]:5} {times[kernel]:7.3f}  {kernel}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, help="one line of text; by default, --text is drawn")
    parser.add_argument("--text", default="Pirogue reads 2048 words")
    parser.add_argument("--pirogue", type=Path, default="build/bin/pirogue")
    parser.add_argument(
        "--package", type=Path, default="build/deps/rapidocr", help="rapidocr 3.10, which holds the model"
    )
    options = parser.parse_args()

    try:
        picture = open_picture(options.picture) if options.picture else draw(options.text)
    except OSError as error:
        sys.exit(f"cannot read {options.picture}: {error}")
    model = options.package / "models/PP-OCRv6_rec_small.onnx"
    dictionary = call(options.pirogue, "inspect", model, "--metadata", "character")
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "picture.npz"), Path(folder, "scores.npz")
        np.savez(inputs, x=to_input(picture))
        call(options.pirogue, "run", model, inputs, "-o", outputs)
        (scores,) = np.load(outputs).values()
        print(f"Picture: {options.picture or options.text} ({picture.width}x{picture.height})")
        print(f"Read:    {decode(scores[0], dictionary)}")
        print_figures(call(options.pirogue, "bench", model, inputs, "--seconds", "1", "--profile", "--json"))


if __name__ == "__main__":
    main()
