"""Tunes the PP-OCRv6 recogniser on codes in a style that it misreads, and reads with the model that it saves."""

import argparse
import itertools
import string
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps
from tqdm import trange

import pirogue
from pirogue import training

HEIGHT, WIDTH, LENGTH, BATCH, HELD_OUT = 48, 160, 6, 8, 200
LETTERS = list(string.digits + "ACEFHKMNPRTUXY")
Pictures = NDArray[np.float32]


def draw(code: str, noise: np.random.Generator) -> Image.Image:
    """As a worn stamp prints it: each character mirrored, and a scratch across them all."""
    picture = Image.new("L", (WIDTH, HEIGHT), 255)
    font = ImageFont.load_default(size=noise.uniform(27, 33))
    for index, letter in enumerate(code):
        cell = Image.new("L", (24, HEIGHT), 255)
        ImageDraw.Draw(cell).text((12, HEIGHT / 2 + noise.uniform(-3, 3)), letter, 0, font, "mm")
        picture.paste(ImageOps.mirror(cell), (8 + 24 * index, 0))
    ImageDraw.Draw(picture).line([(0, noise.uniform(10, 38)), (WIDTH, noise.uniform(10, 38))], 96, 1)
    return picture


def samples(count: int, noise: np.random.Generator) -> tuple[list[str], Pictures]:
    codes = ["".join(noise.choice(LETTERS, LENGTH)) for _ in range(count)]
    grey = np.array([np.asarray(draw(code, noise)) for code in codes], np.float32)
    return codes, np.repeat(grey[:, np.newaxis] / np.float32(127.5) - 1, 3, axis=1)


def classes_of(model: pirogue.Model) -> list[str]:
    """Class 0 is CTC's blank, and the last class is the space."""
    return ["", *model.metadata.properties["character"].splitlines(), " "]


def read(model: pirogue.Model, pictures: Pictures) -> list[str]:
    classes = classes_of(model)
    best = (model.run({"x": picture[np.newaxis]})[0][0].argmax(axis=-1) for picture in pictures)
    return ["".join(classes[index] for index, _ in itertools.groupby(line)).replace(" ", "") for line in best]


def compile_step(model: pirogue.Model, steps: int) -> pirogue.Model:
    graph = pirogue.Graph()
    weights = graph.tune(model)
    (chances,) = graph.call(model, {"x": graph.input("x", "float32", [BATCH, 3, HEIGHT, WIDTH])})
    labels = graph.input("labels", "int64", [BATCH, LENGTH])
    loss = training.ctc_loss(training.logits_of(chances), labels, [LENGTH] * BATCH)
    rate = 1e-4 * training.warmup(graph.steps(), 10) * training.cosine_decay(graph.steps(), steps)
    training.adamw(loss, weights, rate, clip_norm=5)
    return graph.compile({"loss": loss})


def plot(losses: Sequence[float], pictures: Pictures, readings: Sequence[str], path: Path) -> None:
    figure = Figure(layout="constrained")
    grid = figure.add_gridspec(2, len(pictures), height_ratios=[4, 1])
    curve = figure.add_subplot(grid[0, :])
    curve.semilogy(range(1, len(losses) + 1), losses)
    curve.set(xlabel="step", ylabel="CTC loss", title="Tuning PP-OCRv6")
    for column, (picture, reading) in enumerate(zip(pictures, readings, strict=True)):
        axes = figure.add_subplot(grid[1, column])
        axes.imshow(picture[0], cmap="gray")
        axes.set_title(reading, fontsize="small", parse_math=False)
        axes.axis("off")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default="build/deps/rapidocr/models/PP-OCRv6_rec_small.onnx")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--save", type=Path, default="tuned.onnx", help="where the tuned model goes")
    parser.add_argument("--plot", type=Path, default="tuning.png", help="where the picture goes")
    options = parser.parse_args()

    model, noise = pirogue.load(options.model), np.random.default_rng(0)
    held_out, pictures = samples(HELD_OUT, np.random.default_rng(1))
    before = read(model, pictures)

    step, losses = compile_step(model, options.steps), []
    index_of = {letter: index for index, letter in enumerate(classes_of(model))}
    for _ in (progress := trange(options.steps, unit="step")):
        codes, x = samples(BATCH, noise)
        (loss,) = step.run({"x": x, "labels": [[index_of[letter] for letter in code] for code in codes]})
        losses.append(float(loss))
        progress.set_postfix(loss=losses[-1])
    model.frozen(step.state()).save(options.save)

    after = read(pirogue.load(options.save), pictures)
    titles = [f"{old!a} → {new!a}" for old, new in zip(before[:3], after, strict=False)]
    plot(losses, pictures[:3], titles, options.plot)
    print(f"The tuned model is {options.save}, and the loss is plotted in {options.plot}")
    for name, readings in {"Before": before, "After": after}.items():
        print(f"{name}: {np.mean(np.array(readings) == held_out):.1%} of {HELD_OUT} held-out lines are read right")


if __name__ == "__main__":
    main()
