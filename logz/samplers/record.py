"""Records: what the samplers report at one step, and all that the observers may read."""

from typing import Any

LIVE, AVERAGED = "log_z", "log_z_averaged"  # the state entries of the two models


class Record(dict[str, dict[str, Any]]):
    """What was sampled at one step: ``record[kind][field]`` is a number or an array.

    A kind is present only at the steps at which its sampler ran. In a stored run the same values
    are the variable ``<kind>_<field>``, along ``<kind>_step``.

    Attributes
    ----------
    step : int
        The number of updates that the model has had.
    """

    __slots__ = ("step",)

    def __init__(self, step: int, **kinds: dict[str, Any]) -> None:
        super().__init__(kinds)
        self.step = step


def _of_both(name: str, dims: str, meaning: str) -> dict[str, tuple[str, str]]:
    return {
        name: (dims, meaning.format("live")),
        f"{name}_averaged": (dims, meaning.format("averaged")),
    }


_REFERENCE = {"reference_log_z": ("", "exact log Z of the reference")}

# For each kind and field: its dimensions after the step, and its long name.
FIELDS: dict[str, dict[str, tuple[str, str]]] = {
    "ladder": {
        "beta": ("rung", "inverse temperature"),
        "id": ("rung", "number that a rung keeps when others are added"),
        "to_colder": ("rung chain", "log q of a sample at the next colder rung, less at its own"),
        "to_hotter": ("rung chain", "log q of a sample at the next hotter rung, less at its own"),
        "from_previous": ("rung chain", "change in log q of the previous step's sample"),
        **_REFERENCE,
    },
    "population": {
        "log_ratio": ("island", "change in the averaged model's log Z since the last move"),
        "spread": ("", "sd of the log weights, had the move been made in one step"),
        "steps": ("", "annealing steps of the move"),
        **_REFERENCE,
    },
    "probe": {
        "log_ratio": ("", "log Z of the live model less the averaged, by one reweighting"),
        "spread": ("", "sd of the log weights"),
        "particles": ("", "particles reweighted"),
        "floor": ("", "lower bound on the live model's log Z, from the scout's best states"),
        "peak_spread": ("", "sd of the change in log q of those states"),
    },
    "link": {
        "log_ratio": ("island", "log Z of the live model less the averaged, by annealing"),
        "variance": ("", "variance of log_ratio's mean, were the particles independent"),
        "steps": ("", "annealing steps"),
    },
    "scout": {
        **_of_both("log_z", "", "the scout's log Z of the {} model"),
        **_of_both("variance", "", "variance of the scout's log Z of the {} model"),
        **_of_both("floor", "", "sure lower bound on the log Z of the {} model"),
    },
    "data": {
        **_of_both("train", "", "mean log q of the training rows under the {} model"),
        **_of_both("valid", "", "mean log q of the validation rows under the {} model"),
        **_of_both("bound", "", "log of the total q of distinct rows under the {} model"),
        "n_visible": ("", "visible units"),
    },
    "model": {
        **_of_both("weights", "visible hidden", "weights of the {} model"),
        **_of_both("visible_bias", "visible", "visible bias of the {} model"),
        **_of_both("hidden_bias", "hidden", "hidden bias of the {} model"),
    },
}
