"""A pairwise model's couplings, a site at a time."""

from collections.abc import Iterator

import numpy as np

from logz.models.pairwise.tables import Tables


def couplings_by_site(tables: Tables) -> Iterator[np.ndarray]:
    """Yield each site's blocks with all later sites. Those of a state that it lacks are NaN."""
    (pairs, blocks, fields), (sites, states) = tables, tables.fields.shape
    bounds, lacking = pairs[:, 0].searchsorted(np.arange(sites)), np.isinf(fields)
    for site in range(sites - 1):
        found, own = np.zeros((sites - site - 1, states, states)), slice(*bounds[site : site + 2])
        found[pairs[own, 1] - site - 1] = blocks[own]
        yield np.where(lacking[site, :, None] | lacking[site + 1 :, None], np.nan, found)
