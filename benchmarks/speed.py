"""The speed of logz beside scikit-learn, rbms and the bare matrix products, as Markdown tables.

python benchmarks/speed.py                  # all but long-filter
python benchmarks/speed.py sweep pcd
python benchmarks/speed.py long-filter      # about 20 minutes, and 4 GB of temporary files

It needs the `peers` extra, Linux, and LOGZ_DATA set to the folder of real data sets. The tables
are in docs/speed.md.
"""

import argparse
import os
import platform
import sys
import time
from importlib.metadata import version
from pathlib import Path

import speed_overheads
import speed_peers
import speed_tools

from logz.kernels.vectors import WIDE
from logz.numerics.threads import limit

SECTIONS = {
    "sweep": speed_peers.sweep,
    "pcd": speed_peers.pcd,
    "fit": speed_peers.fit,
    "potts": speed_peers.potts,
    "ais": speed_peers.ais,
    "exact": speed_peers.exact,
    "rmse": speed_peers.rmse,
    "tracking": speed_overheads.tracking,
    "threads": speed_overheads.threads,
    "start": speed_overheads.start,
    "filter": lambda: speed_overheads.filtering(1_000, 10_000),
    "long-filter": lambda: speed_overheads.filtering(30_000, 300_000),
}


def hardware():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    packages = "numpy", "numba", "scikit-learn", "rbms", "torch"
    return (
        f"{names[0] if names else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{'with' if WIDE else 'without'} AVX-512; Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in packages)
        + "."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument(
        "--cpu-time",
        action="store_true",
        help="time one-thread runs by CPU time, which is steadier on a busy machine",
    )
    args = parser.parse_args()
    if unknown := set(args.sections) - SECTIONS.keys():
        parser.error(f"no section named {unknown.pop()}")
    if not os.environ.get("LOGZ_DATA"):
        parser.error("set LOGZ_DATA to the folder of real data sets")
    if args.cpu_time:
        speed_tools.clock = time.process_time

    print(hardware())
    for name in args.sections or list(SECTIONS)[:-1]:
        start = time.perf_counter()
        with limit(1):  # this holds BLAS to one thread too, for the peers and the bare products
            SECTIONS[name]()
        print(f"({name} took {time.perf_counter() - start:.0f} s)", file=sys.stderr)


if __name__ == "__main__":
    main()
