"""`estimate_log_z` on other people's models, without enumerating, beside the known answers.

python benchmarks/published_models.py

It takes about 4 CPU-minutes. The figures are in docs/accuracy.md.
"""

import math
import os
import time
from pathlib import Path

import pandas as pd
from accuracy import show
from accuracy_cases import load

import logz

MODELS = Path(os.environ["LOGZ_DATA"]) / "models"
PUBLISHED = {"mnistvh_CD25.mat": 451.28}  # by AIS (Salakhutdinov and Murray 2008)
FILES = {
    "mnistvh_CD25.mat": "mnist",
    "mnistvh.mat": "mnist",
    "sklearn_mushrooms_epoch200.npz": "mushrooms",
}


def main():
    lines = []
    for name, data in FILES.items():
        rbm, rows = logz.load_model(MODELS / name), load(data)
        known = PUBLISHED.get(name) or rbm.exact_log_z()
        for method in ("combined", "ais", "reverse-ais"):
            start = time.process_time()
            found = logz.estimate_log_z(rbm, rows, method, threads=1)
            seconds = time.process_time() - start
            codes = ", ".join(text.partition(":")[0] for text in found.warnings) or "none"
            test = found.likelihood(load(data, "test")).mean
            figure = f"{found.log_z:.3f} ± {found.sd:.2g}"
            figure = figure if found.sd < math.inf else f"≥ {found.log_z:.3f}"
            cells = [f"`{name}`", f"{known:.3f}", method, figure]
            lines.append([*cells, f"{test:.2f}", codes, f"{seconds:.0f}"])
    show(["model", "known", "method", "log Z", "test likelihood", "warnings", "CPU s"], lines)

    errors, rows = [], load("mushrooms")
    for each in pd.read_csv(MODELS / "rbms_mushrooms_exact.csv").itertuples():
        rbm = logz.load_model(MODELS / "rbms_mushrooms.h5", step=int(each.update))
        errors.append(abs(logz.estimate_log_z(rbm, rows, "combined").log_z - each.log_z))
    print(f"rbms archive, {len(errors)} checkpoints: largest error {max(errors):.2g} nat")


if __name__ == "__main__":
    main()
