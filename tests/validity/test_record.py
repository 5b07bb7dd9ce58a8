"""The declared keys and types of the records are those of real results."""

import json
from collections.abc import Mapping
from types import UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import numpy as np
import pytest
from support.clusters import blob_table

from prefect_kscout.tasks import select_table
from prefect_kscout.tasks.results import Choice, Prediction, Scores
from prefect_kscout.validity import load_run, record


def fits(value, kind):
    origin, args = get_origin(kind), get_args(kind)
    if is_typeddict(kind):
        hints = get_type_hints(kind)
        has_keys = isinstance(value, dict) and kind.__required_keys__ <= {*value} <= {*hints}
        return has_keys and all(fits(item, hints[key]) for key, item in value.items())
    if origin in (Union, UnionType):
        return any(fits(value, each) for each in args)
    if origin in (list, dict, Mapping):
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, origin) and all(fits(item, args[-1]) for item in items)
    if origin is tuple:
        return all(map(fits, value, args))
    if origin is Literal:
        return value in args
    return isinstance(value, int | float if kind is float else kind)


@pytest.mark.parametrize("by", [None, "half"])
def test_a_second_run_has_the_declared_types_before_and_after_saving(by, tmp_path):
    frame = blob_table().assign(size=np.arange(180.0), kind=["p", "q", "r"] * 60)
    frame["half"] = ["lone", *["x", "y"] * 89, "x"]
    frame["text"] = [f"word{i // 60} and a few more {i}" for i in range(180)]
    options = {"columns": "a,b,c", "describe": "size,kind,text", "clusters": "2:4", "indices": []}
    for _ in range(2):
        result = select_table(frame, by=by, out=tmp_path, **options).result
    assert result["comparison"]
    kind = record.GroupedRecord if by else record.RunRecord
    assert fits(result, kind)
    assert not fits({**result, "n_rows": "180"}, kind)
    assert fits(load_run(tmp_path).result, kind)


@pytest.mark.parametrize(
    ("model", "kinds"),
    [
        (Choice, [record.RunRecord, record.GroupedRecord]),
        (Scores, [record.ScoresRecord]),
        (Prediction, [record.PredictionRecord]),
    ],
)
def test_a_flow_returns_keys_of_the_record(model, kinds):
    keys = {key for kind in kinds for key in kind.__annotations__}
    assert model.model_fields.keys() - keys <= {"details", "previous_n_clusters"}


def test_the_text_is_json_with_a_line_for_each_innermost_list():
    value = {'a"\n': [[1.5, None], [], {}], "b": {"é": "x"}, "c": 1}
    assert json.loads(text := record.json_text(value)) == value
    assert "\n    [1.5, null],\n" in text
    with pytest.raises(ValueError, match="JSON"):
        record.json_text([np.nan])
