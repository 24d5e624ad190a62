"""Peak memory of loading 500,000 × 784 binary rows from each format, and of training on them.

Each case runs in a fresh process. Its figure is the peak resident memory, less the peak after the
same call on 1,000 rows, which has paid for the imports and the compiled kernels. Needs Linux.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

import logz

WIDTH, BLOCK, FEW = 784, 10_000, 1000


def write_csv(path, rows):
    with open(path, "wb") as file:
        file.write(",".join(f"p{n}" for n in range(WIDTH)).encode() + b"\n")
        for start in range(0, len(rows), BLOCK):
            block = rows[start : start + BLOCK]
            text = np.full((len(block), 2 * WIDTH), ord(","), np.uint8)
            text[:, ::2], text[:, -1] = block + ord("0"), ord("\n")
            file.write(text.tobytes())


def write_libsvm(path, rows):
    pairs = np.array([f" {n + 1}:1" for n in range(WIDTH)], object)
    with open(path, "w") as file:
        file.writelines(f"0{''.join(pairs[row.view(bool)])}\n" for row in rows)


def write_hdf5(path, rows):
    with h5py.File(path, "w") as file:
        file["train"] = rows


WRITERS = {
    "npy": np.save,
    "npz": lambda path, rows: np.savez_compressed(path, train=rows),
    "h5": write_hdf5,
    "nc": lambda path, rows: xr.Dataset({"train": (("example", "unit"), rows)}).to_netcdf(path),
    "csv": write_csv,
    "libsvm": write_libsvm,
}


def peak():
    # getrusage would start from the parent's peak.
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(task, small, large):
    def run(path):
        rows = logz.load_data(path, width=WIDTH, index_base=1)
        if task == "train":
            logz.train(rows, n_hidden=16, updates=500, threads=1)
        return rows

    run(small)
    before, start = peak(), time.perf_counter()
    rows = run(large)
    print(peak() - before, time.perf_counter() - start, rows.sum(dtype=np.int64))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        return measure(*args.measure)
    # An eighth of the values are 1, as in MNIST.
    rows = (np.random.default_rng(0).integers(0, 8, (args.rows, WIDTH), np.uint8) == 0).view("u1")
    print(f"{args.rows:,} × {WIDTH} rows, {rows.nbytes / 1e9:.2f} GB\n")
    print("| task | file, GB | memory, GB | seconds |\n|---|--:|--:|--:|")
    for suffix in args.formats:
        with tempfile.TemporaryDirectory() as folder:
            small, large = (Path(folder, f"{name}.{suffix}") for name in ("small", "large"))
            WRITERS[suffix](small, rows[:FEW])
            WRITERS[suffix](large, rows)
            for task in ["load"] + ["train"] * (suffix == "npz"):
                words = [sys.executable, __file__, "--measure", task, small, large]
                memory, seconds, ones = map(float, subprocess.check_output(words).split())
                assert ones == rows.sum(dtype=np.int64)
                figures = f"{large.stat().st_size / 1e9:.2f} | {memory / 1e9:.2f} | {seconds:.0f}"
                print(f"| {task} {suffix} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
