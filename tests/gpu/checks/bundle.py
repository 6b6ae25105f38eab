"""Gathers the programs, their libraries, the corpus and the checks into BUILD/gpu-bundle."""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path

from . import corpus

HERE = Path(__file__).resolve().parent
MIB = 2**20
# The limit is the bundle's; cases stop short of it, to leave room for the sources that travel beside the bundle.
LIMIT, AIM = 60 * MIB, 56 * MIB

BINARIES = (
    "bin/pirogue",
    "bin/pirogue_gpu_tests",
    "lib/libpirogue.so.0",
    "lib/pirogue/devices/cuda.so",
)
# Those of a build with the Vulkan back end.
OF_VULKAN = ("bin/pirogue_vulkan_tests", "lib/pirogue/devices/vulkan.so")
# Left to the GPU machine: glibc, NVIDIA's libraries, and the C++ runtime, which NVIDIA's need in a version of their
# own choosing.
OF_THE_MACHINE = re.compile(r"lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|cuda|cudart|cublas\w*|cudnn\w*|nv[\w-]+)\.so")


def needed_libraries(binaries: list[Path]) -> dict[str, Path]:
    listing = subprocess.run(["ldd", *binaries], stdout=subprocess.PIPE, text=True, check=True).stdout
    needed = dict(re.findall(r"(\S+) => (/.*(?= \()|not found)", listing))
    ours = {name: place for name, place in needed.items() if not OF_THE_MACHINE.match(name)}
    if missing := [name for name, place in ours.items() if place == "not found"]:
        sys.exit(f"The build needs {', '.join(missing)}, which the loader does not find.")
    return {f"lib/{name}": Path(place) for name, place in ours.items()}


def add_binaries(build: Path, bundle: Path) -> None:
    has_vulkan = (build / OF_VULKAN[-1]).exists()
    built = {name: build / name for name in BINARIES + (OF_VULKAN if has_vulkan else ())}
    if missing := [str(path) for path in built.values() if not path.exists()]:
        sys.exit(f"The bundle needs {', '.join(missing)}. The CUDA back end is built only where its toolkit is.")
    for name, source in (needed_libraries(list(built.values())) | built).items():
        (bundle / name).parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["strip", "--strip-unneeded", "-o", bundle / name, source], check=True)


def add_checks(bundle: Path) -> None:
    for package in (HERE, HERE.parents[2] / "benchmarks"):
        shutil.copytree(package, bundle / package.name, ignore=shutil.ignore_patterns("__pycache__", "check"))
    shutil.copy(HERE / "check", bundle)


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*"))


def fill(bundle: Path, build: Path, corpus_folder: Path) -> None:
    add_binaries(build, bundle)
    add_checks(bundle)
    if not corpus_folder.is_dir():
        print(f"There is no corpus at {corpus_folder}, so the bundle has no cases.", file=sys.stderr)
    elif left_out := corpus.pack(corpus_folder, bundle, room=AIM - size_of(bundle)):
        print(f"There is no room for {', '.join(left_out)}.", file=sys.stderr)
    if size_of(bundle) >= LIMIT:
        sys.exit(f"The bundle would take {size_of(bundle) / MIB:.1f} MiB, and must stay under {LIMIT // MIB}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, metavar="BUILD")
    parser.add_argument("--corpus", type=Path, required=True)
    options = parser.parse_args()

    bundle, draft, old = (options.build / f"gpu-bundle{suffix}" for suffix in ("", ".part", ".old"))
    for leftover in (draft, old):
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        fill(draft, options.build, options.corpus)
        if bundle.exists():
            bundle.rename(old)
        draft.rename(bundle)
    finally:
        for leftover in (draft, old):
            shutil.rmtree(leftover, ignore_errors=True)
    print(f"{bundle} takes {size_of(bundle) / MIB:.1f} MiB. Copy it to a GPU machine, and run its `check`.")


if __name__ == "__main__":
    main()
