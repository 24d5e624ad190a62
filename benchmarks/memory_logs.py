"""The memory that a long CSV log takes to filter.

python benchmarks/memory_logs.py [--rows 10000000]

Each log is filtered in a process of its own. Memory is that process's peak resident size, less its
resident size after the imports. It needs Linux. The figures are in docs/chain-logs.md.
"""

import argparse
import multiprocessing
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from logz.tracking.offline import filter_log

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import tempering_logs as logs

BETAS = np.linspace(1, 0, 10)


def resident(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def measure(path):
    imports, start = resident("VmRSS"), time.process_time()
    log_z, sd = logs.answer(filter_log(path))
    seconds, peak = time.process_time() - start, resident("VmHWM") - imports
    return f"{log_z:.3f} ± {sd:.3f} | {seconds:.0f} | {peak / 1e6:,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=10**7)
    rng, steps = np.random.default_rng(0), parser.parse_args().rows // len(BETAS)
    table = logs.long_table(logs.gaussian_energies(rng, BETAS, steps, 0.95), BETAS)
    orders = {"step by step": table, "in random order": table.sample(frac=1, random_state=rng)}
    print(
        "| rows | file, MB | log Z | CPU seconds | MB beyond the imports |\n|---|--:|--:|--:|--:|"
    )
    for name, rows in orders.items():
        with (
            tempfile.TemporaryDirectory() as folder,
            multiprocessing.get_context("spawn").Pool(1) as pool,
        ):
            rows.to_csv(path := Path(folder, "log.csv"), index=False)
            size, figures = path.stat().st_size / 1e6, pool.apply(measure, [path])
            print(f"| {len(rows):,}, {name} | {size:,.0f} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
