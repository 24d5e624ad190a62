"""The family of deep belief nets. Their partition function is that of the top RBM."""

from typing import Any, NoReturn

import numpy as np

from logz.checks import DRAWS
from logz.diagnostics import Doubt, InputError, option
from logz.models.dbn.model import BLOCK, DBN, Directed
from logz.models.family import Family, Filters, Known
from logz.models.rbm.family import RBMFamily
from logz.models.rbm.model import RBM
from logz.models.visible import Visible
from logz.rows.columns import Alphabet, Names

_LAYER = RBMFamily()


class DBNFamily(Family[DBN]):
    """The bottom RBM sees the rows, the top one is sampled, and the likelihood is a bound."""

    name = "dbn"
    model_class = DBN
    bounded = True

    def frozen(self, model: DBN) -> DBN:
        return model

    def visible(self, model: DBN) -> Visible:
        return _LAYER.visible(model.layers[0])

    def named(self, model: DBN, columns: Names | None, alphabet: Alphabet | None = None) -> DBN:
        layers = [_LAYER.named(model.layers[0], columns, alphabet), *model.layers[1:]]
        return self.knowing(DBN(layers, history=model.history), self.known(model))

    def divergence(self, model: DBN) -> Doubt | None:
        return next(filter(None, map(_LAYER.divergence, model.layers)), None)

    def same(self, one: DBN, other: DBN) -> bool:
        equal = map(_LAYER.same, one.layers, other.layers)
        return len(one.layers) == len(other.layers) and all(equal)

    def log_q(self, model: DBN, rows: np.ndarray, draws: int = DRAWS, seed: int = 0) -> np.ndarray:
        return model.log_q(rows, draws, seed)

    def conditionals(self, model: DBN) -> NoReturn:
        raise InputError(f"{option('given')} cannot be used with a deep belief net.")

    def undirected(self, model: DBN) -> RBM:
        return model.layers[-1]

    def lift(self, model: DBN, rows: Any, rng: np.random.Generator) -> np.ndarray | None:
        if rows is None:
            return None
        lower = Directed(model.layers[:-1], rows := self.visible(model).rows(rows, "rows"))
        blocks = np.array_split(rows, -(-len(rows) // BLOCK))
        return np.concatenate([lower.up(block, rng, weigh=False)[0] for block in blocks])

    def lower(self, model: DBN, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return Directed(model.layers[:-1]).down(rows, rng)

    def known(self, model: DBN) -> Known | None:
        if model.log_z is None or model.log_z_sd is None:
            return None
        return Known(model.log_z, model.log_z_sd, [*model.warnings])

    def knowing(self, model: DBN, known: Known | None) -> DBN:
        if known is None:
            return model
        log_z, sd, warnings = known
        return DBN(model.layers, log_z=log_z, log_z_sd=sd, warnings=warnings, history=model.history)

    def checksum(self, model: DBN) -> str:
        return _LAYER.checksum(model.layers[-1])

    def filters(self, model: DBN) -> Filters:
        return _LAYER.filters(model.layers[0])

    def _untrainable(self) -> InputError:
        return InputError("A deep belief net is trained a layer at a time, by stack.")
