"""Test likelihood on the standard binary data sets, beside the published figures.

python benchmarks/likelihood.py small [SET ...]     table 3.1 of Desjardins's thesis proposal
python benchmarks/likelihood.py large [SET ...]     MNIST and Caltech Silhouettes, 500 hidden units
python benchmarks/likelihood.py tracking            the MNIST run's tracked log Z, beside long AIS

Finished runs are skipped and unfinished ones resumed. The figures are in docs/training.md.
"""

import argparse
import json

from likelihood_runs import Run, codes, header, line, shown

LEAN = {"chain_log": False, "keep_models": False, "checkpoint_every": 5000}
PCD = LEAN | {"sampler": "pcd", "optimizer": "momentum", "batch_size": 128, "n_hidden": 500}
ADAM = LEAN | {"optimizer": "adam", "averaging": 1000, "eval_every": 1000}

# All were chosen on the validation rows.
SETTINGS = {
    "adult": ADAM | {"reference": "uniform", "rungs": 15, "chains": 20, "weight_decay": 1e-4},
    "connect4": ADAM | {"n_hidden": 100, "learning_rate": 0.012, "decay_after": 4000},
    "dna": PCD
    | {"updates": 8000, "learning_rate": 0.08, "weight_decay": 0.002, "sweeps": 2}
    | {"averaging": 1000, "eval_every": 1000},
    "mushrooms": ADAM
    | {"n_hidden": 100, "reference": "uniform", "rungs": 15, "weight_decay": 3e-4},
    "nips": PCD | {"updates": 2500, "learning_rate": 0.03, "weight_decay": 0.07, "sweeps": 2},
    "ocr_letters": LEAN
    | {"updates": 14_000, "n_hidden": 400, "learning_rate": 0.15, "decay_after": 6000}
    | {"weight_decay": 2e-4, "averaging": 1500, "eval_every": 2000},
    "web": ADAM | {"reference": "uniform", "rungs": 20, "chains": 16, "weight_decay": 1e-4},
    "mnist": PCD
    | {"updates": 40_000, "learning_rate": 0.05, "weight_decay": 2e-4, "sweeps": 3}
    | {"batch_size": 64, "decay_after": 10_000, "averaging": 4000, "eval_every": 4000},
    "caltech101_silhouettes": PCD
    | {"updates": 10_000, "learning_rate": 0.05, "weight_decay": 0.003, "sweeps": 3}
    | {"batch_size": 100, "decay_after": 3000, "averaging": 2000, "eval_every": 2000},
}

# From Desjardins's thesis proposal: its RBM by AIS (± 3 sd) and as tracked, and another's model.
SMALL = {
    "adult": ("-15.70 ± 0.50", "-15.24", "-13.19"),
    "connect4": ("-16.84", "-15.77", "-11.99"),
    "dna": ("-88.51 ± 0.97", "-87.97", "-84.81"),
    "mushrooms": ("-14.68 ± 30.75", "-10.49", "-9.81"),
    "nips": ("-271.23 ± 0.58", "-270.10", "-273.08"),
    "ocr_letters": ("-31.45 ± 2.70", "-33.87", "-27.22"),
    "web": ("-29.91 ± 0.74", "-28.95", "-28.39"),
}
LARGE = {
    "mnist": ("-94.34 ± 3.08", "-89.96", "-86.34"),
    "caltech101_silhouettes": ("-134.23 ± 21.14", "-114.31", "about −120"),
}

BUDGET = 500_000  # Gibbs sweeps of each check
LONG_BUDGET = 1_000_000


def table(sets, names, other):
    titles = "validation", "test", "log Z sd", "sample sd", "test by reverse AIS"
    header("data", *titles, "proposal, AIS", "proposal, tracked", other, "CPU s")
    runs = [Run(name, SETTINGS[name]) for name in names]
    for run in runs:
        row(run, sets[run.name])
    print()
    for run in runs:
        print(
            f"- {run.name}: the {run.dataset.attrs['best_model']} model of update "
            f"{run.best('step'):,.0f} in {run.folder}; {json.dumps(run.settings)}"
        )
        for warning in run.warnings:
            print(f"  - {warning}")


def row(run, published):
    test = run.best("test_likelihood")
    reverse_log_z, *doubts = run.estimate("model.nc", "reverse-ais", BUDGET)
    figures = "valid_likelihood", "test_likelihood", "log_z_sd", "test_sample_sd"
    line(
        run.name + (f" ({codes(run.warnings)})" if run.warnings else ""),
        *(f"{run.best(figure):.2f}" for figure in figures),
        shown(test + run.best("log_z") - reverse_log_z, *doubts),
        *published,
        f"{run.notes['cpu']:.0f}",
    )


def tracking():
    run = Run("mnist", SETTINGS["mnist"])
    last = run.dataset.isel(step=-1)
    header("model", "tracked", "AIS", "reverse AIS")
    for model, file, suffix in ("live", "final.nc", ""), ("averaged", "averaged.nc", "_averaged"):
        flags = last[f"warning{suffix}"]
        meanings = zip(flags.flag_meanings.split(), flags.flag_masks, strict=True)
        warnings = [code for code, mask in meanings if int(flags) & mask]
        line(
            f"last {model}",
            shown(float(last[f"log_z{suffix}"]), float(last[f"log_z{suffix}_sd"]), warnings),
            *(shown(*run.estimate(file, method, LONG_BUDGET)) for method in ("ais", "reverse-ais")),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=["small", "large", "tracking"])
    parser.add_argument("sets", nargs="*", help="by default, all those of the part")
    options = parser.parse_args()
    sets = SMALL if options.part == "small" else LARGE
    if unknown := set(options.sets) - sets.keys():
        parser.error(f"{unknown.pop()} is not one of {', '.join(sets)}")
    if options.part == "tracking":
        tracking()
    else:
        table(sets, options.sets or sets, "NADE" if options.part == "small" else "other RBM")


if __name__ == "__main__":
    main()
