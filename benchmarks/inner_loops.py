"""Estimates with llvm-mca the busiest inner loop of each function in what `pirogue opt --emit asm` prints for AArch64.

It reads the assembly from its standard input.
"""

import re
import subprocess
import sys

CORES = ("neoverse-n1", "cortex-a76")
TRIPS = 1000
# The multiply-adds of each instruction.
PRODUCTS = {"fmla": 4, "sdot": 16, "smull": 8, "smull2": 8, "smlal": 8, "smlal2": 8}
FUNCTION = re.compile(r"^(\w[\w.]*):\n(.*?)^\.Lfunc_end", re.MULTILINE | re.DOTALL)
# One basic block that branches to itself.
LOOP = re.compile(r"^(\.LBB\w+):\n((?:\t.*\n)*?\t(?:b\.\w+|cbn?z)\t.*\1\n)", re.MULTILINE)


def products(loop: str) -> int:
    return sum(PRODUCTS.get(line.split()[0], 0) for line in loop.splitlines())


def cycles(loop: str, core: str) -> float:
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={TRIPS}"]
    report = subprocess.run(command, input=loop, capture_output=True, text=True, check=True).stdout
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / TRIPS


def main() -> None:
    print("function", "instructions", "stack accesses", "multiply-adds", *(f"a cycle on {c}" for c in CORES), sep="\t")
    for name, body in FUNCTION.findall(sys.stdin.read()):
        loop = max((text for _, text in LOOP.findall(body)), key=products, default="")
        if products(loop):
            rates = (f"{products(loop) / cycles(loop, core):.1f}" for core in CORES)
            print(name, loop.count("\n"), loop.count("[sp"), products(loop), *rates, sep="\t")


if __name__ == "__main__":
    main()
