"""usage: python -m pirogue (SCRIPT | -m MODULE | -c CODE) [ARGUMENT...]

Runs a Python program with Pirogue in place of `onnxruntime` and `paddle.inference`, in its worker processes too.
Pirogue's own commands are those of the program `pirogue`."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def interpreter_flags() -> list[str]:
    """Those in front of `-m pirogue`, which may be spelt `-mpirogue`, or `-um pirogue` with another flag."""
    flags = sys.orig_argv[1 : 1 - len(sys.argv)]
    if flags[-1] == "pirogue":
        flags.pop()
    others = flags.pop().removesuffix("pirogue").removesuffix("m")
    return flags if others == "-" else [*flags, others]


def main() -> NoReturn:
    first = sys.argv[1] if len(sys.argv) > 1 else ""
    if first in ("-h", "--help"):
        print(__doc__)
        sys.exit(0)
    if not first or (first.startswith("-") and not first.startswith(("-m", "-c"))):
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    if sys.flags.ignore_environment or sys.flags.no_site:
        sys.exit("python -m pirogue works through PYTHONPATH and `site`, which -E, -I and -S turn off")

    # Every Python process imports `sitecustomize` as it starts, and children inherit the path to it.
    package = Path(__file__).absolute().parent
    paths = [str(package / "_startup"), *filter(None, [os.environ.get("PYTHONPATH")])]
    if package.parent == Path.cwd():
        paths.append(str(package.parent))
    command = [sys.executable, *interpreter_flags(), *sys.argv[1:]]
    os.execve(sys.executable, command, os.environ | {"PYTHONPATH": os.pathsep.join(paths)})


main()
