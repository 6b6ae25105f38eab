"""Where the checks run: the bundle, a scratch folder, the device, and the environment of Pirogue's processes."""

import os
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .corpus import Corpus, find
from .processes import Command

BUNDLE = Path(__file__).resolve().parent.parent
TOOLKIT = Path("/usr/local/cuda")


def library_path() -> str:
    """PyTorch's copies of NVIDIA's libraries come before the toolkit's, so that both sides race with the same."""
    of_pytorch = [folder for packages in sys.path for folder in sorted(Path(packages).glob("nvidia/*/lib"))]
    folders = [BUNDLE / "lib", os.environ.get("LD_LIBRARY_PATH"), *of_pytorch, TOOLKIT / "lib64"]
    return os.pathsep.join(str(folder) for folder in folders if folder)


@dataclass
class Testbed:
    device: str
    scratch: Path

    @cached_property
    def environment(self) -> dict[str, str]:
        """Only Pirogue's processes get this, since the bundle's libraries would displace the peers' own."""
        return {
            "LD_LIBRARY_PATH": library_path(),
            "PIROGUE_CACHE_DIR": str(self.scratch / "cache"),
        }

    @cached_property
    def corpus(self) -> Corpus | None:
        return find(BUNDLE / "corpus")

    def pirogue(self, *arguments: str | Path) -> Command:
        return Command([BUNDLE / "bin/pirogue", *arguments, "--device", self.device], self.environment)

    def vulkan_tests(self, *flags: str, **variables: str) -> Command:
        """The tests of the command line are left out: they need the build's own folders."""
        program = BUNDLE / "bin/pirogue_vulkan_tests"
        return Command([program, "--gtest_filter=-VulkanCli.*", *flags], self.environment | variables)

    def gpu_tests(self, *flags: str, **variables: str) -> Command:
        return Command([BUNDLE / "bin/pirogue_gpu_tests", *flags], self.environment | variables)
