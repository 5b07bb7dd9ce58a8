"""One pass that gathers the rows around a place where two clusters are seen to meet.

Planes say little about a curved border. There, the rows of one small ball, at the data's full
density, hold a far closer pair than as many rows of a uniform sample.
"""

from functools import partial

import numpy as np

from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.dataset import Block, Pass
from prefect_kscout.validity.search.neighbors import knn
from prefect_kscout.validity.search.pairs.sieve import Shortlist, merge_lists
from prefect_kscout.validity.search.pairs.tiles import Columns

_NEIGHBORS = 4


def meeting_places(sample: Block, candidates: list[int]) -> dict[int, Floats]:
    """For each of these candidates, the middle of its shortest edge between foreign neighbours."""
    assert sample.labels is not None
    if not candidates:
        return {}
    lengths, ends = knn(sample.X, min(_NEIGHBORS, len(sample.X) - 1))
    places = {}
    for j in candidates:
        rows, ranks = np.nonzero(sample.labels[j][ends] != sample.labels[j][:, None])
        if len(rows):
            edge = lengths[rows, ranks].argmin()
            places[j] = (sample.X[rows[edge]] + sample.X[ends[rows[edge], ranks[edge]]]) / 2
    return places


def zooming(places: dict[int, Floats], length: int) -> Pass:
    """The pass whose total is a Shortlist of the rows nearest to each place."""
    return Pass(_around, partial(merge_lists, length=length), (places, length))


def _around(block: Block, places: dict[int, Floats], length: int) -> list[Shortlist]:
    assert block.labels is not None
    if not places:
        return []
    columns = Columns(block.X)
    return [
        Shortlist(columns.squares(place[None])[0], block.X, block.labels[j], np.inf).cut(length)
        for j, place in places.items()
    ]
