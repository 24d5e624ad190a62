"""adabmDCA's training on one thread, with its model kept at each of a series of CPU times.

Its defaults of 10,000 chains, 10 sweeps and a rate of 0.01 are meant for a GPU, and would make only
a few updates in a CPU-minute. So it gets fewer chains and a higher rate.
"""

import math
import pickle
import time
from pathlib import Path

import numpy as np

import logz

RESULTS = Path(__file__).parent / "results" / "dca"
CHAINS, SWEEPS, RATE, UPDATES = 500, 5, 0.05, 10
GROWTH = 2**0.25  # from one kept model to the next


def model_after(name, rows, weights, seconds):
    """Return its first kept model after so many CPU seconds. It trains on from where it was."""
    number = math.ceil(math.log(seconds, GROWTH))
    if not (path := RESULTS / f"adabmDCA {name} {number}.nc").exists():
        _train(name, rows, weights, number)
    return logz.load_model(path)


def _train(name, rows, weights, last):
    import torch
    from adabmDCA.sampling import get_sampler, sampling_profile
    from adabmDCA.stats import get_freq_single_point, get_freq_two_points
    from adabmDCA.training import train_graph
    from adabmDCA.utils import init_parameters

    torch.set_num_threads(1)
    torch.manual_seed(0)
    sites, states = rows.shape[1], len(rows.alphabet)
    data, shares = torch.eye(states)[np.asarray(rows, int)], torch.tensor(weights).float()
    singles, pairs = (
        each(data, shares, 1 / weights.sum())
        for each in (get_freq_single_point, get_freq_two_points)
    )
    mask = (1 - torch.eye(sites))[:, None, :, None].expand(sites, states, sites, states).bool()
    sampler, saved = torch.jit.script(get_sampler("metropolis")), RESULTS / f"adabmDCA {name}"
    parameters = init_parameters(singles)
    chains, spent, number = sampling_profile(parameters, CHAINS, 1.0), 0.0, 0
    if saved.exists():
        parameters, chains, spent, number = pickle.loads(saved.read_bytes())
    RESULTS.mkdir(parents=True, exist_ok=True)
    while number <= last:
        start, targets = time.process_time(), (mask, singles, pairs)
        chains, parameters, *_ = train_graph(
            sampler, chains, *targets, parameters, SWEEPS, RATE, UPDATES, target_pearson=1.0
        )
        spent += time.process_time() - start
        while spent >= GROWTH**number:
            arrays = parameters["coupling_matrix"], parameters["bias"]
            model = logz.Pairwise(*arrays, alphabet=rows.alphabet)
            logz.save_model(model, RESULTS / f"adabmDCA {name} {number}.nc", overwrite=True)
            saved.write_bytes(pickle.dumps((parameters, chains, spent, number := number + 1)))
