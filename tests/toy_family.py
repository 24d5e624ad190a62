"""A whole family in a few lines: Boltzmann machines of 0/1 units with no hidden layer."""

import numpy as np
from scipy.special import expit, logit

import logz
from logz.models.family import Family, Filters


class Toy(logz.Model):
    levels = 2

    def __init__(self, couplings, fields):
        self.couplings, self.fields = couplings, fields

    def parameters(self):
        return {"couplings": self.couplings, "fields": self.fields}

    def log_q(self, states):
        return states @ self.fields + 0.5 * ((states @ self.couplings) * states).sum(axis=1)

    def move(self, states, rng):
        for i, uniform in enumerate(rng.random(states.T.shape)):
            states[:, i] = uniform < expit(states @ self.couplings[i] + self.fields[i])
        return states

    def reference(self, rows):
        n = len(self.fields)
        on = np.full(n, 0.5) if rows is None else (rows.sum(axis=0) + 1) / (len(rows) + 2)
        independent, log_z = Toy(np.zeros((n, n)), logit(on)), -np.log1p(-on).sum()
        return logz.Reference(independent, log_z, lambda k, rng: (rng.random((k, n)) < on) * 1.0)


class ToyFamily(Family):
    name = "toy"
    model_class = Toy
    arrays = {"couplings": "visible other", "fields": "visible"}

    def first_model(self, visible, rows, rng):
        return Toy(None, np.zeros(visible.width)).reference(rows).model

    def gradient(self, model, states, weights):
        pairs = (states.T * weights) @ states
        return {"couplings": pairs - np.diag(pairs.diagonal()), "fields": weights @ states}

    def filters(self, model):
        return Filters(model.couplings, "unit")
