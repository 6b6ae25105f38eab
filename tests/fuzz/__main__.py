"""Runs libFuzzer on the readers. What it learns and finds stays in the build folder, for the next run."""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# For each target that reads programs, their suffix.
SUFFIXES = {"legacy": ".pdmodel", "json": ".json", "onnx": ".onnx", "pir": ".pir"}
TARGETS = [*SUFFIXES, "weights", "pirx", "pickle", "npy"]
WEIGHTS_MARK = b"<weights>"
LONGEST_INPUT = 30_000


def seed_from(model: Path, suffix: str, pirogue: Path) -> bytes:
    """The model in that format, with its weights. Nothing if it cannot be written so."""
    with tempfile.TemporaryDirectory() as folder:
        if model.suffix != suffix:
            source, model = model, Path(folder, "model" + suffix)
            if subprocess.run([pirogue, "translate", source, "-o", model], capture_output=True).returncode != 0:
                return b""
        beside = (model.with_suffix(each) for each in (".pdiparams", ".pdparams", ".safetensors"))
        weights = next((path.read_bytes() for path in beside if path.exists()), b"")
        return model.read_bytes() + WEIGHTS_MARK + weights


def add_seeds(target: str, models: Path, pirogue: Path, inputs: Path) -> None:
    for index, model in enumerate(sorted(models.rglob("model.*"))):
        seed = b""
        if target in SUFFIXES and model.suffix in SUFFIXES.values():
            seed = seed_from(model, SUFFIXES[target], pirogue)
        elif (target, model.suffix) == ("pickle", ".pdparams"):
            seed = model.read_bytes()
        if 0 < len(seed) <= LONGEST_INPUT:
            (inputs / f"model-{index}").write_bytes(seed)


def fuzz(target: str, options: argparse.Namespace) -> bool:
    folder = options.build / "fuzz" / target
    inputs, log = folder / "inputs", folder / "log"
    if not inputs.exists():
        inputs.mkdir(parents=True)
        add_seeds(target, options.models, options.build / "bin/pirogue", inputs)
    command = [options.build / "address/bin/pirogue_fuzzer", inputs, f"-artifact_prefix={folder}/"]
    command += [f"-max_total_time={options.seconds}", f"-max_len={LONGEST_INPUT}", "-timeout=30", "-rss_limit_mb=4096"]
    variables = {"PIROGUE_FUZZ": target, "PIROGUE_FUZZ_SEEDS": str(inputs), "UBSAN_OPTIONS": "print_stacktrace=1"}
    with log.open("w") as file:
        is_clean = subprocess.run(command, env=os.environ | variables, stdout=file, stderr=file).returncode == 0
    last_line = log.read_text(errors="replace").splitlines()[-1]
    print(f"{target}: {last_line if is_clean else f'found a fault; see {log}'}", flush=True)
    return is_clean


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"by default, all of {', '.join(TARGETS)}")
    parser.add_argument("--build", type=Path, default="build")
    parser.add_argument("--models", type=Path, required=True, help="each model.* under this folder is a seed too")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {', '.join(sorted(unknown))}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sys.exit(not all(list(pool.map(lambda target: fuzz(target, options), options.targets or TARGETS))))


if __name__ == "__main__":
    main()
