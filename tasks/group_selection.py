"""The work of one task of a run with `--by`: a whole selection for each of a few groups."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from prefect_kscout.tasks.inline import inline_graphs
from prefect_kscout.tasks.past import Past
from prefect_kscout.tasks.reading.loading import view_rows
from prefect_kscout.tasks.reading.options import TableOptions
from prefect_kscout.validity import selection
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.core.packing import pack, unpack
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.output.runs import Run, build_run
from prefect_kscout.validity.output.runs.groups import Outcome, Skipped
from prefect_kscout.validity.output.storing.model_file import dump_model, parse_run
from prefect_kscout.validity.scaling import fit_preprocessing


class GroupedRows(NamedTuple):
    """Rows of several groups, in the table's order."""

    originals: Array
    groups: Array  # each row's position in the table's list of groups
    weights: Array | None


class GroupRequest(NamedTuple):
    """What is asked of every group."""

    plain: Preprocessing  # the columns, with no scaling
    options: TableOptions
    settings: Settings


def select_each(
    request: GroupRequest, pasts: Mapping[int, Past], *pieces: GroupedRows
) -> dict[int, Outcome]:
    """Return the outcome of each group in `pasts`, by its number. `pieces` hold all their rows."""
    outcomes: dict[int, Outcome] = {}
    table = _joined(pieces)
    with inline_graphs():
        for group, past in pasts.items():
            X, weights = _rows_of(group, table)
            try:
                outcomes[group] = _select(request, past, X, weights)
            except InputError as error:
                outcomes[group] = Skipped(len(X), str(error))
    return outcomes


def _joined(pieces: Sequence[GroupedRows]) -> GroupedRows:
    weights = [each.weights for each in pieces if each.weights is not None]
    return GroupedRows(
        np.concatenate([each.originals for each in pieces]),
        np.concatenate([each.groups for each in pieces]),
        np.concatenate(weights) if weights else None,
    )


def _rows_of(group: int, table: GroupedRows) -> tuple[Array, Array | None]:
    own = table.groups == group
    return table.originals[own], None if table.weights is None else table.weights[own]


def _view(request: GroupRequest, past: Past, X: Array, weights: Array | None) -> Preprocessing:
    options = request.options
    rows = view_rows(request.plain.inputs, options, len(X))
    return fit_preprocessing(
        request.plain,
        X[rows],
        None if weights is None else weights[rows],
        scale=options.scale,
        pca=options.pca,
        metric=options.metric,
        seed=options.seed,
        previous=past.view,
    )


def _select(request: GroupRequest, past: Past, X: Array, weights: Array | None) -> Run:
    """The steps of a run without `--by`, on one group's originals."""
    settings = request.settings
    selection.check_request(len(X), request.options.pca or X.shape[1], settings)
    view = _view(request, past, X, weights)
    data = as_dataset(view.transform(X), weights, settings.metric)
    chosen = selection.score(data, selection.fit(data, settings, past.model_for(view)), settings)
    run = build_run(
        chosen,
        X,
        weights=weights,
        preprocessing=view,
        previous=past.single,
        next_id=past.next_id,
        pictured=False,
    )
    del run.result["timeline"]
    return run


def to_bytes(outcomes: Mapping[int, Outcome]) -> bytes:
    """Return the outcomes as an entry for the resume store, with no pickle in it."""
    runs = [
        [group, each.result, np.frombuffer(dump_model(each), np.uint8)]
        for group, each in outcomes.items()
        if isinstance(each, Run)
    ]
    skipped = [[group, *each] for group, each in outcomes.items() if isinstance(each, Skipped)]
    return pack({"runs": runs, "skipped": skipped})


def from_bytes(content: bytes) -> dict[int, Outcome]:
    """Return the outcomes that `to_bytes` was given."""
    saved = unpack(content)
    outcomes: dict[int, Outcome] = {group: Skipped(*why) for group, *why in saved["skipped"]}
    for group, result, model in saved["runs"]:
        run = parse_run(result, model.tobytes(), "A kept stage")
        assert isinstance(run, Run)
        outcomes[group] = run
    return outcomes
