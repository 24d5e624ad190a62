"""The sections of speed.py that set logz beside scikit-learn, rbms and the bare products."""

import itertools
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from paper_common import alignment
from rbms.bernoulli_bernoulli.classes import BBRBM
from rbms.partition_function.ais import compute_partition_function_ais
from rbms.partition_function.exact import compute_partition_function_rbm
from rbms.potts_bernoulli.classes import PBRBM
from rbms.training.pcd import fit_batch_pcd
from sklearn.neural_network import BernoulliRBM
from speed_tools import (
    APT,
    CHAINS,
    PCD,
    SIZES,
    UNTRACKED,
    alone,
    interleaved,
    load,
    marginal,
    micro,
    ratio,
    repeated,
    table,
    timed,
    trained,
    training,
)

import logz
from logz.kernels import Machine

torch.set_num_threads(1)
torch.set_grad_enabled(False)


def float32(rbm):
    parameters = rbm.weights, rbm.visible_bias, rbm.hidden_bias
    return [np.array(each, np.float32, order="C") for each in parameters]


def in_rbms(rbm, device="cpu"):
    return BBRBM(*(torch.from_numpy(each).to(device) for each in float32(rbm)))


def in_sklearn(rbm, rows):
    peer = BernoulliRBM(rbm.n_hidden, learning_rate=0.01, batch_size=CHAINS, random_state=0)
    peer.partial_fit(rows[:CHAINS].astype(np.float32))
    peer.components_.T[:], peer.intercept_visible_[:], peer.intercept_hidden_[:] = float32(rbm)
    return peer


def sweep():
    table("Gibbs sweep", {name: _sweep(*trained(*SIZES[name])) for name in SIZES})


def _sweep(rows, rbm):
    rng, machine = np.random.default_rng(0), Machine(*float32(rbm))
    sklearn, rbms = in_sklearn(rbm, rows), in_rbms(rbm)
    ours = machine.gibbs(rows[:CHAINS], rng, 20)
    visible, ones = ours.astype(np.float32), ours.mean()
    theirs, chains = visible, {"visible": torch.tensor(visible)}
    weights, transposed = machine.weights.copy(), machine.weights.T.copy()
    up, down = visible @ weights, visible.copy()
    hidden = (up + machine.hidden_bias > 0).astype(np.float32)

    def products(downward):
        np.matmul(visible, weights, out=up)
        np.matmul(hidden, downward, out=down)

    def with_logz():
        nonlocal ours
        ours = machine.gibbs(ours, rng)

    def with_sklearn():  # `gibbs` without its checks, and kept in float32
        nonlocal theirs
        states = sklearn._sample_hiddens(theirs, sklearn.random_state_).astype(np.float32)
        theirs = sklearn._sample_visibles(states, sklearn.random_state_).astype(np.float32)

    def with_rbms():
        rbms.sample_visibles(rbms.sample_hiddens(chains))

    steps = {
        "logz": with_logz,
        "view": lambda: products(weights.T),
        "copy": lambda: products(transposed),
        "scikit-learn": with_sklearn,
        "rbms": with_rbms,
    }
    count = 5 if rbm.n_hidden > 100 else 30
    times = interleaved({name: repeated(step, count) for name, step in steps.items()}, 15)
    bare = min(times.pop("view"), times.pop("copy"), key=np.median)
    return {
        "visible units that are 1": f"{ones:.0%}",
        **{f"{name}, µs": micro(values) for name, values in times.items()},
        "two bare products, µs": micro(bare),
        "logz's time over the products'": ratio(times["logz"] / bare),
    }


def pcd():
    table("PCD-1 update", {name: _pcd(SIZES[name]) for name in SIZES})


def fit():
    rows, epochs = load("mushrooms"), 100
    peer = BernoulliRBM(20, batch_size=CHAINS, n_iter=epochs, random_state=0)
    options = UNTRACKED | PCD | {"optimizer": "momentum", "updates": epochs * len(rows) // CHAINS}
    calls = {
        "logz": partial(logz.train, rows, n_hidden=20, **options),
        "scikit-learn": partial(peer.fit, rows.astype(np.float32)),
    }
    times = interleaved({name: partial(timed, call) for name, call in calls.items()}, 7)
    cells = {f"{name}, ms": micro(values / 1000) for name, values in times.items()}
    cells["speed over scikit-learn"] = ratio(times["scikit-learn"] / times["logz"])
    table("A whole fit", {"112 × 20": cells})


def potts():
    table("Potts PCD-1 update", {name: _potts(alignment(name)) for name in ("kunitz", "rf00379")})


def _potts(rows):
    options = PCD | UNTRACKED | {"learning_rate": 0.01}
    rbm = logz.load_model(logz.train(rows, n_hidden=100, updates=2000, **options))
    peer, rng = PBRBM(*map(torch.from_numpy, float32(rbm))), np.random.default_rng(0)
    batches = itertools.cycle(
        torch.tensor(rows[rng.integers(len(rows), size=(20, CHAINS))]).float()
    )

    def ours(updates):
        logz.train(rows, init=rbm, updates=updates, **options)

    measurements = {"logz": marginal(ours, 50, 450), "rbms": repeated(_update(peer, batches), 20)}
    times = interleaved(measurements, 7)
    return {
        "sites × states × hidden units": " × ".join(map(str, rbm.weights.shape)),
        **{f"{name}, µs": micro(values) for name, values in times.items()},
        "speed over rbms": ratio(times["rbms"] / times["logz"]),
    }


def _update(peer, batches):
    """Return one step of rbms's training loop."""
    chains, weights = peer.init_chains(CHAINS), torch.ones(CHAINS)
    peer.init_grad()
    optimizer = torch.optim.SGD(peer.parameters(), lr=0.01, maximize=True)

    def step():
        nonlocal chains
        batch = torch.as_tensor(next(batches)), weights
        chains, _ = fit_batch_pcd(batch, chains, peer, gibbs_steps=1, beta=1.0, centered=False)
        optimizer.step()

    return step


def _pcd(size):
    rows, rbm = trained(*size)
    sklearn, rbms = in_sklearn(rbm, rows), in_rbms(rbm)
    batches = itertools.cycle(rows.astype(np.float32).reshape(-1, CHAINS, rbm.n_visible))

    def with_sklearn():  # the body of the loop in `fit`
        sklearn._fit(next(batches), sklearn.random_state_)

    count = 15 if rbm.n_hidden > 100 else 100
    measurements = {
        "logz": marginal(training(size, **PCD), 2 * count, 12 * count),
        "scikit-learn": repeated(with_sklearn, count),
        "rbms": repeated(_update(rbms, batches), count),
    }
    times = interleaved(measurements, 7)
    peer = min(times["scikit-learn"], times["rbms"], key=np.median)
    return {
        **{f"{name}, µs": micro(values) for name, values in times.items()},
        "speed over the faster peer": ratio(peer / times["logz"]),
    }


def ais():
    table("AIS step", {name: _ais(*trained(*SIZES[name])) for name in SIZES})


def _ais(rows, rbm):
    def with_logz(steps):  # this schedule has 100 chains
        logz.estimate_log_z(rbm, rows, "ais", budget=CHAINS * steps, schedule="thesis")

    rbms, steps = in_rbms(rbm), 15 if rbm.n_hidden > 100 else 100
    measurements = {
        "logz": marginal(with_logz, 3 * steps, 23 * steps),
        "rbms": lambda: timed(compute_partition_function_ais, CHAINS, steps + 1, rbms) / steps,
    }
    times = interleaved(measurements, 7)
    return {
        **{f"{name}, µs": micro(values) for name, values in times.items()},
        "speed over rbms": ratio(times["rbms"] / times["logz"]),
    }


def exact():
    rbm = trained("mnist", 18)[1]
    rbms, states = in_rbms(rbm), (torch.arange(2**18)[:, None] >> torch.arange(18) & 1).float()
    answers = []
    measurements = {
        "logz": repeated(rbm.exact_log_z, 10),
        "rbms": repeated(lambda: answers.append(compute_partition_function_rbm(rbms, states)), 1),
    }
    times = interleaved(measurements, 3, warm=2)  # TorchScript optimises after its first calls
    assert abs(answers[0] - rbm.exact_log_z()) < 0.01
    with tempfile.TemporaryDirectory() as folder:
        logz.save_model(trained("mnist", 25)[1], path := Path(folder, "model.nc"))
        prepare = "import logz.kernels; rbm = logz.load_model(sys.argv[1])"
        seconds, megabytes, _ = alone(prepare, "rbm.exact_log_z()", path)
    small = {f"{name}, s": f"{np.median(values):.3f}" for name, values in times.items()}
    small["speed over rbms"] = ratio(times["rbms"] / times["logz"])
    large = {
        "logz, s": f"{seconds:.1f}",
        "MB beyond the imports": f"{megabytes:.0f}",
    }
    table("Exact log Z", {"784 × 18": small, "784 × 25": large})


def rmse(goal=0.1, seeds=12, patience=20):
    """Raise each method's budget until it meets the goal, or would take too long to try."""
    rows = load("mnist")
    run = logz.train(rows, n_hidden=20, updates=20_000, learning_rate=0.01, **APT, **UNTRACKED)
    rbm = logz.load_model(run)
    truth, rbms = rbm.exact_log_z(), in_rbms(rbm)

    def with_logz(method, budget, seed):
        return logz.estimate_log_z(rbm, rows, method, seed, budget=budget).log_z

    def with_rbms(budget, seed):
        torch.manual_seed(seed)
        return compute_partition_function_ais(CHAINS, budget // CHAINS + 1, rbms)

    methods = {
        "logz, combined": partial(with_logz, "combined"),
        "logz, AIS": partial(with_logz, "ais"),
        "rbms, AIS": with_rbms,
    }
    columns, costs = {}, {}
    for name, method in methods.items():
        budget, error, seconds = 250, np.inf, 0.0
        method(1000, 0)
        while error > goal and 4 * seconds < patience:
            budget, start = 4 * budget, time.process_time()
            errors = [method(budget, seed) - truth for seed in range(seeds)]
            error, seconds = np.sqrt(np.mean(np.square(errors))), time.process_time() - start
        costs[name] = seconds / seeds if error <= goal or method is with_rbms else np.inf
        columns[name] = {
            "sweeps": f"{budget:,}",
            "CPU seconds": f"{seconds / seeds:.3f}",
            f"RMSE over {seeds} seeds, nats": f"{error:.3f}",
            "reached": "yes" if error <= goal else "no",
        }
    # If rbms stopped short of the goal, it needs longer still, and the true ratio is lower.
    share = f"{costs['logz, combined'] / costs['rbms, AIS']:.3f}"
    columns["logz, combined"]["time over rbms's" + ", at most" * bool(error > goal)] = share
    table(f"To {goal} nat at 784 × 20", columns)
