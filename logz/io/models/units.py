"""What a model's file says of its units, and the offsets that some files fold into them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from logz.checks import HIDDEN, VISIBLE
from logz.diagnostics import InputError

_SYNONYMS = {"bernoulli": "binary", "sigmoid": "binary", "logistic": "binary", "ising": "spin"}


def stated_kinds(words: Mapping[str, Any], visible: str = "binary") -> tuple[str, str]:
    """Return the kinds that ``visible_type`` and ``hidden_type`` name."""
    kinds = {"visible_type": visible, "hidden_type": "binary"}
    for (key, default), known in zip(kinds.items(), (VISIBLE, HIDDEN), strict=True):
        word = words.get(key, default)
        word = word.decode(errors="replace") if isinstance(word, bytes) else str(word)
        kinds[key] = _SYNONYMS.get(plain := word.strip().lower(), plain)
        if kinds[key] not in known:
            raise InputError(f"its {key} is {word}, but logz has {', '.join(known)} units there.")
    return kinds["visible_type"], kinds["hidden_type"]


def alphabet_from(labels: np.ndarray) -> Any:
    """Return the alphabet in an array of labels, whose rows may be padded with empty ones."""
    listed = labels.astype(str).tolist()
    if labels.ndim > 1:
        return [[label for label in site if label] for site in listed]
    return "".join(listed) if labels.ndim and max(map(len, listed)) == 1 else listed


def uncentred(
    weights: np.ndarray, visible_bias: np.ndarray, hidden_bias: np.ndarray, *offsets: np.ndarray
) -> dict[str, Any]:
    """Fold ``(v − offset_v) W (h − offset_h)`` into plain parameters, and a constant."""
    weights, of_visible, of_hidden = (each.astype(np.float64) for each in (weights, *offsets))
    fields = np.tensordot(of_visible, weights, of_visible.ndim)
    return {
        "weights": weights,
        "visible_bias": visible_bias - weights @ of_hidden,
        "hidden_bias": hidden_bias - fields,
        "constant": fields @ of_hidden,
    }
