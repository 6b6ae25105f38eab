"""Runs clang-tidy on each source file that a build compiles, unless it has passed before with the same inputs.

The inputs are clang-tidy and its settings, the command, and every file that the preprocessor reads.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# clang finds deprecated calls in GCC's library.
TIDY = ["clang-tidy-22", "--quiet", "--extra-arg=-Wno-deprecated-declarations"]
# clang cannot read GCC's precompiled headers or its private warning flags.
GCC_ONLY = re.compile(r" -Wno-restrict| -Winvalid-pch -include \S+")
# An empty file for each key. Like ccache's entries, they outlive a build folder.
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pirogue-tidy")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def tracked(*patterns: str) -> list[str]:
    return output_of("git", "ls-files", "-z", *patterns).split("\0")[:-1]


@functools.cache
def digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def keys_of(database: Path) -> dict[str, str]:
    """For each source file. A key does not depend on where the checkout lies."""
    common = [*TIDY, output_of(TIDY[0], "--version").splitlines()[0], *map(digest, tracked("*.clang-tidy"))]
    inputs: dict[str, set[str]] = {}
    for entry in json.loads(database.read_text()):
        inputs.setdefault(entry["file"], set()).add(entry["command"])
    scan = output_of("clang-scan-deps-22", "--format=experimental-full", "--compilation-database", database)
    for unit in json.loads(scan)["translation-units"]:
        for command in unit["commands"]:
            inputs[command["input-file"]].update(f"{path} {digest(path)}" for path in command["file-deps"])

    def key(lines: set[str]) -> str:
        own = sorted(line.replace(str(Path.cwd()), "") for line in lines)
        return hashlib.sha256("\n".join(common + own).encode()).hexdigest()

    return {source: key(lines) for source, lines in inputs.items()}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.tidy", description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build folder")
    parser.add_argument("sources", nargs="*", default=["*.cc"], help="by default, all")
    options = parser.parse_args()

    sources = {str(Path.cwd() / name) for name in tracked(*options.sources)}
    entries = json.loads(GCC_ONLY.sub("", (options.build / "compile_commands.json").read_text()))
    entries = [entry for entry in entries if entry["file"] in sources]
    if not entries:
        parser.error(f"{options.build} compiles none of those files")
    database = options.build / "lint/compile_commands.json"
    database.parent.mkdir(exist_ok=True)
    database.write_text(json.dumps(entries))
    keys = keys_of(database)
    changed = [source for source, key in keys.items() if not (PASSED / key).exists()]
    print(f"clang-tidy: {len(changed)} of {len(keys)} files have new inputs", flush=True)
    PASSED.mkdir(parents=True, exist_ok=True)

    def passes(source: str) -> bool:
        done = subprocess.run([*TIDY, "-p", str(database.parent), source], capture_output=True, text=True, check=False)
        if done.returncode:
            print(done.stdout + done.stderr, flush=True)
        else:
            (PASSED / keys[source]).touch()
        return done.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return int(not all(list(pool.map(passes, changed))))


if __name__ == "__main__":
    sys.exit(main())
