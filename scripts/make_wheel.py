"""Builds the wheel, and puts into it the libraries that it needs, with their licences. Run it from the checkout."""

import argparse
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# The Debian packages whose code is compiled in. The build installs the licences of oneDNN and nanobind.
COMPILED_IN = ["libcli11-dev", "libxxhash-dev", "llvm-19-dev", "nlohmann-json3-dev"]
# A GPU's libraries come with its driver or from NVIDIA's own packages.
LEFT_OUT = ["libcu*", "libnv*"]


def run_module(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True)


def only(folder: Path, pattern: str) -> Path:
    (path,) = folder.glob(pattern)
    return path


def package_of(library: Path) -> str:
    name = re.sub(r"-[0-9a-f]{8}\.so", ".so", library.name)  # Without the hash that auditwheel adds.
    return subprocess.check_output(["dpkg-query", "--search", f"*/{name}"], text=True).partition(":")[0]


def add_licences(root: Path) -> None:
    info = only(root, "*.dist-info")
    for package in {*COMPILED_IN, *map(package_of, root.glob("*.libs/*"))}:
        notice = Path("/usr/share/doc", package, "copyright")
        folder = info / "licenses" / package
        folder.mkdir()
        shutil.copy(notice, folder)
        for text in set(re.findall(r"/usr/share/common-licenses/[\w.-]*\w", notice.read_text())):
            shutil.copy(text, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder for the objects, which the next wheel uses again")
    parser.add_argument("dist", type=Path, help="where the wheel goes, in place of any earlier one")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        plain, whole, unpacked, packed = (Path(temporary, step) for step in ("plain", "whole", "unpacked", "packed"))
        run_module(
            "pip", "wheel", ".", "--no-deps", "--no-build-isolation", f"-Cbuild-dir={options.build}", "-w", plain
        )
        excluded = [f"--exclude={pattern}" for pattern in LEFT_OUT]
        run_module("auditwheel", "repair", only(plain, "*.whl"), *excluded, "--wheel-dir", whole)
        run_module("wheel", "unpack", only(whole, "*.whl"), "--dest", unpacked)
        add_licences(only(unpacked, "*"))
        packed.mkdir()
        run_module("wheel", "pack", only(unpacked, "*"), "--dest-dir", packed)
        # auditwheel would ask the system for the newer C++ library that oneDNN needs, though the wheel holds it.
        tag = f"manylinux_{platform.libc_ver()[1].replace('.', '_')}_{platform.machine()}"
        run_module("wheel", "tags", "--remove", f"--platform-tag={tag}", only(packed, "*.whl"))

        options.dist.mkdir(exist_ok=True)
        for earlier in options.dist.glob("pirogue_ir-*.whl"):
            earlier.unlink()
        print(shutil.move(only(packed, "*.whl"), options.dist))


if __name__ == "__main__":
    main()
