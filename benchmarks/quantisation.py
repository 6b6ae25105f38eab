"""Takes the figures of docs/quantisation.md: what quantising costs a text reader, an embedder and a language model."""

import argparse
import itertools
import json
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from tokenizers import Tokenizer

import pirogue
from benchmarks import decoders

Options = dict[str, Any]
Floats = NDArray[np.float32]

TEXT = (Path(__file__).parents[1] / "LICENSE").read_text()
INT8: Options = {"precision": "int8"}
SETTINGS: dict[str, Options] = {
    "f32": {},
    "--precision int8": INT8,
    "--weights int8": {"weight_bits": 8},
    "--weights int4": {"weight_bits": 4},
    "--weights int4 --precision int8": {"weight_bits": 4, **INT8},
}
FONT_SIZES, LINES_PER_PAGE, LINE_HEIGHT = (24, 16, 12, 10), 20, 48
WINDOW = 512


def draw_page(lines: Sequence[str], size: int) -> Image.Image:
    """A little blurred and noisy, as a scan is. The detector takes sizes that are multiples of 32."""
    page = Image.new("L", (size * 32 + 64, (size * 2 * len(lines) + 95) // 32 * 32), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(page).text((32, 32 + size * 2 * row), line, "black", ImageFont.load_default(size=size))
    pixels = np.asarray(page.filter(ImageFilter.GaussianBlur(0.7)), np.float32)
    noise = np.random.default_rng(size).normal(0, 12, pixels.shape)
    return Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))


def image_input(picture: Image.Image) -> decoders.Arrays:
    return {"x": np.tile(np.asarray(picture, np.float32) / 127.5 - 1, (1, 3, 1, 1))}


def detect_lines(detector: pirogue.Model, page: Image.Image) -> Iterator[Image.Image]:
    """The lines are level, so each is a run of rows with text. The detector marks only its core."""
    is_text = detector.run(image_input(page))[0][0, 0] > 0.3
    edges = np.flatnonzero(np.diff(is_text.any(axis=1), prepend=False, append=False))
    for top, bottom in edges.reshape(-1, 2).tolist():
        columns, margin = np.flatnonzero(is_text[top:bottom].any(axis=0)).tolist(), (bottom - top) * 3 // 4
        line = page.crop(
            (max(columns[0] - margin, 0), top - margin, min(columns[-1] + margin, page.width), bottom + margin)
        )
        yield line.resize((line.width * LINE_HEIGHT // line.height, LINE_HEIGHT), Image.Resampling.BILINEAR)


def edit_distance(found: str, expected: str) -> int:
    row = list(range(len(expected) + 1))
    for letter in found:
        above, row = row, [row[0] + 1]
        for i, wanted in enumerate(expected):
            row.append(min(row[i] + 1, above[i + 1] + 1, above[i] + (letter != wanted)))
    return row[-1]


def ocr(packages: Path, settings: dict[str, Options]) -> None:
    paths = [packages / f"rapidocr/models/PP-OCRv6_{stage}_small.onnx" for stage in ("det", "rec")]
    metadata = {entry.key: entry.value for entry in onnx.load(paths[1]).metadata_props}
    letters = ["", *metadata["character"].splitlines(), " "]
    lines = iter(textwrap.wrap(" ".join(TEXT.split()), 56))
    pages = {size: list(itertools.islice(lines, LINES_PER_PAGE)) for size in FONT_SIZES}
    for name, options in settings.items():
        detector, recogniser = (pirogue.load(path, **options) for path in paths)
        cells = []
        for size, page in pages.items():
            crops = detect_lines(detector, draw_page(page, size))
            classes = (recogniser.run(image_input(crop))[0][0].argmax(axis=-1) for crop in crops)
            read = ("".join(letters[index] for index, _ in itertools.groupby(line)).strip() for line in classes)
            expected = "\n".join(page)
            wrong = edit_distance("\n".join(read), expected)
            cells.append(f"{wrong} of {len(expected)} at {size} px")
        print(f"PP-OCRv6, {name}: wrong characters {', '.join(cells)}", flush=True)


def minilm(packages: Path, settings: dict[str, Options]) -> None:
    tokenizer = Tokenizer.from_pretrained("Xenova/all-MiniLM-L6-v2")
    tokenizer.no_padding()
    paragraphs = [np.array([tokenizer.encode(text).ids]) for text in TEXT.split("\n\n")]

    def embeddings(options: Options) -> Floats:
        model = pirogue.load(packages / "minilm/onnx/model.onnx", **options)
        calls = [{"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0} for ids in paragraphs]
        means = np.stack([model.run(call)[0][0].mean(axis=0) for call in calls])
        return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True), np.float32)

    exact = embeddings({})
    for name, options in settings.items():
        cosines = (embeddings(options) * exact).sum(axis=1)
        figures = f"mean {cosines.mean():.5f}, least {cosines.min():.5f} of {len(cosines)}"
        print(f"MiniLM, {name}: cosine to f32 {figures}", flush=True)


def smollm(packages: Path, settings: dict[str, Options]) -> None:
    folder = decoders.link_export(decoders.SMOLLM, packages / "smollm")
    tokens = np.array(Tokenizer.from_file(str(folder / "tokenizer.json")).encode(" ".join(TEXT.split())).ids)
    for name, options in settings.items():
        model, losses = pirogue.load(folder / "model.onnx", **options), []
        for start in range(0, len(tokens) - 1, WINDOW):
            window = tokens[start : start + WINDOW + 1]
            inputs = decoders.text_inputs(0, len(window) - 1) | decoders.text_cache(folder / "model.onnx", 0)
            logits = model.run(inputs | {"input_ids": window[None, :-1]})[0][0]
            logits -= logits.max(axis=1, keepdims=True)
            losses.extend(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(logits)), window[1:]])
        print(f"SmolLM2, {name}: perplexity {np.exp(np.mean(losses)):.3f} on {len(losses)} tokens", flush=True)


MEASURES: dict[str, Callable[[Path, dict[str, Options]], None]] = {"ocr": ocr, "minilm": minilm, "smollm": smollm}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--packages", type=Path, default="build/deps", help="holds the models")
    parser.add_argument("--only", choices=MEASURES, action="append", help="by default, all")
    parser.add_argument("--options", type=json.loads, help='one setting to measure, as in {"weight_bits": 4}')
    arguments = parser.parse_args()
    settings = SETTINGS if arguments.options is None else {json.dumps(arguments.options): arguments.options}
    for name in arguments.only or MEASURES:
        MEASURES[name](arguments.packages, settings)


if __name__ == "__main__":
    main()
