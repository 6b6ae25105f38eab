"""Gathers the programs, their libraries, the corpus and the checks into BUILD/gpu-bundle, as two archives."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from . import corpus

HERE = Path(__file__).resolve().parent
MIB = 2**20
# For each part, so that both fit where 64 MiB may be copied.
LIMIT = 30 * MIB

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


def as_ordinary_file(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """A read-only corpus must not unpack into folders that cannot be filled or removed."""
    member.mode = 0o755
    return member


def pack(part: Path, members: dict[str, Path]) -> None:
    with tarfile.open(part, "w:gz", compresslevel=6, dereference=True) as archive:
        for name, source in members.items():
            archive.add(source, name, filter=as_ordinary_file)
    if (size := part.stat().st_size) >= LIMIT:
        sys.exit(f"{part.name} would take {size / MIB:.1f} MiB, and must stay under {LIMIT // MIB}.")
    print(f"{part.name} takes {size / MIB:.1f} MiB.")


def fill(bundle: Path, build: Path, corpus_folder: Path) -> None:
    bundle.mkdir()
    shutil.copy(HERE / "check", bundle)
    with tempfile.TemporaryDirectory() as temporary:
        programs = Path(temporary)
        add_binaries(build, programs)
        add_checks(programs)
        members = {path.name: path for path in programs.iterdir()}
        if corpus_folder.is_dir():
            cases = corpus.cases_in(corpus_folder)
            (programs / corpus.ALL_CASES).write_text(json.dumps(cases))
            members[f"corpus/{corpus.ALL_CASES}"] = programs / corpus.ALL_CASES
            members |= {f"corpus/{name}": corpus_folder / name for name in ("check", *corpus.OCR_MODELS)}
            others = {f"corpus/{case}": corpus_folder / case for case in cases if case not in corpus.OCR_MODELS}
            pack(bundle / "cases.tar.gz", others)
        else:
            print(f"There is no corpus at {corpus_folder}, so the bundle has no cases.", file=sys.stderr)
        pack(bundle / "programs.tar.gz", members)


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
    print(f"Copy {bundle} to a GPU machine, with or without cases.tar.gz, and run its `check --quick`.")


if __name__ == "__main__":
    main()
