"""Records: what the samplers report at one step, and all that the observers may read."""

from collections.abc import Mapping
from typing import Any

# For each field of a kind of record: its dimensions after the step, and its long name.
Fields = Mapping[str, tuple[str, str]]

# What the names of a record's fields end in, for each of the two models.
SUFFIXES = {"live": "", "averaged": "_averaged"}


class Record(dict[str, dict[str, Any]]):
    """What was sampled at one step: ``record[kind][field]`` is a number or an array.

    A kind is present only at the steps at which its sampler ran. In a stored run the same values
    are the variable ``<kind>_<field>``, along ``<kind>_step``.

    Attributes
    ----------
    step : int
        The number of updates that the model has had.
    refined : bool
        Whether this step is a refinement, at which the samplers did their costly work too.
    like : Model or None
        A model of the class and shape that was tracked, if its code is at hand. Its `Model.rebuild`
        turns the parameters in a ``"model"`` record into a model.
    """

    __slots__ = ("like", "refined", "step")

    def __init__(self, step: int, **kinds: dict[str, Any]) -> None:
        super().__init__(kinds)
        self.step, self.refined = step, False
        self.like: Any = None


def of_both(name: str, dims: str, meaning: str) -> dict[str, tuple[str, str]]:
    """Describe a field of both models; ``{}`` in its meaning stands for the model."""
    return {name + suffix: (dims, meaning.format(model)) for model, suffix in SUFFIXES.items()}
