"""Contacts: the pairs of sites that a model couples most strongly."""

from typing import Any

import numpy as np
import pandas as pd

from logz.analysis.typical import GAP, discrete_model, typical_rows
from logz.checks import fits, whole
from logz.diagnostics import InputError
from logz.models.families import family_of

APART = 5  # sites; nearer ones touch anyway, so the field leaves them out of its rankings
_UNSEEN = 0.002  # added to each frequency


def contacts(model: Any, *, apart: int = 1) -> pd.DataFrame:
    """Score each pair of sites by the strength of its coupling, as direct coupling analysis does.

    Each block ``J_ij`` is put in the zero-sum gauge, and ``F_ij`` is its Frobenius norm without the
    gap state. The score has the average product correction, ``F_ij − F_i· F_·j / F_··``, where a
    dot is a mean over the other sites. If the model has the `frequencies` f of its training rows,
    the gauge and the norm weigh each state by ``√f``, since a rare state's couplings are mostly
    noise. On a complete graph, a dot is then a median, which a site's own contacts do not raise.
    An RBM has the effective couplings
    ``J_ij(a, b) = Σ_μ w_iμ(a) w_jμ(b) E[var(h_μ | v)]``, with the mean over its own samples.

    Parameters
    ----------
    model : Pairwise, RBM, Model, run or path
        Its units must be discrete.
    apart : int
        Keep only the pairs with ``j − i`` at least this. Contacts are usually judged at 5.

    Returns
    -------
    pandas.DataFrame
        ``i``, ``j`` and ``score``, highest first, with ``i < j`` and sites counted from 1. A model
        that knows its residues' numbers adds them as ``residue_i`` and ``residue_j``.
    """
    model, apart = discrete_model(model, "Contacts"), whole(apart, "apart")
    family = family_of(model)
    visible = family.visible(model)
    if (sites := visible.width) < 2:
        raise InputError("Contacts need at least two sites.")
    fits(50 * sites**2, f"The scores of all pairs of {sites:,} sites")
    alphabet, norms = visible.units.alphabet, np.zeros((sites, sites))
    gap = alphabet.find(GAP) if isinstance(alphabet, str) and len(alphabet) > 2 else -1
    weights = np.ones((sites, model.levels))
    if (frequencies := family.fixed_arrays(model).get("frequencies")) is not None:
        weights = np.sqrt(frequencies + _UNSEEN)
        weights /= weights.mean(axis=1, keepdims=True)
    for site, blocks in enumerate(family.couplings(model, lambda: typical_rows(model))):
        if np.isinf(blocks).any():
            raise InputError("The model forbids some states, so their coupling has no strength.")
        own, later = weights[site, :, None], weights[site + 1 :, None, :]
        known, blocks = np.isfinite(blocks), np.nan_to_num(blocks)
        for axis, shares in (1, own * known), (2, later * known):
            total = np.maximum(shares.sum(axis, keepdims=True), 1e-30)
            blocks = blocks - (shares * blocks).sum(axis, keepdims=True) / total
        if gap >= 0:
            blocks[:, gap] = blocks[:, :, gap] = 0
        norms[site, site + 1 :] = np.sqrt((own * later * known * blocks**2).sum(axis=(1, 2)))
    around = (norms + norms.T)[~np.eye(sites, dtype=bool)].reshape(sites, -1)
    usual = np.median if frequencies is not None and around.all() else np.mean
    means, (first, second) = usual(around, axis=1), np.triu_indices(sites, apart)
    scores = norms[first, second] - means[first] * means[second] / (usual(means) or 1)
    table = pd.DataFrame({"i": first + 1, "j": second + 1, "score": scores})
    if positions := family.residues(model)[0]:
        table["residue_i"], table["residue_j"] = np.take(positions, [first, second])
    return table.sort_values("score", ascending=False, kind="stable", ignore_index=True)
