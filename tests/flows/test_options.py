"""Each option has one declaration. Whatever repeats it must agree."""

import dataclasses
import json
import re
from inspect import Parameter, signature

import numpy as np
import pytest
from support.platform import ROOT

from prefect_kscout import flows
from prefect_kscout.flows.cli.parser import FLOWS, build_parser, with_defaults
from prefect_kscout.flows.options import ARGUMENTS, OPTIONS
from prefect_kscout.tasks import select_table
from prefect_kscout.tasks.job import build_job
from prefect_kscout.tasks.reading.options import TableOptions
from prefect_kscout.validity import ClusterCountSearch, InputError, select
from prefect_kscout.validity.core.settings import Settings


def defaults(function):
    parameters = signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not Parameter.empty}


def test_select_the_estimator_and_the_flow_take_every_setting_with_its_default():
    settings = {field.name: field.default for field in dataclasses.fields(Settings)}
    assert defaults(select) == settings | {"sample_weight": None}
    assert ClusterCountSearch().get_params() == settings
    assert defaults(FLOWS["run"]).items() >= settings.items()


@pytest.mark.parametrize("command", FLOWS)
def test_a_flows_defaults_are_those_of_a_job(command):
    usual = {name: value or None for name, value in defaults(TableOptions).items()}
    usual |= defaults(Settings) | defaults(build_job)
    differing = {k: v for k, v in defaults(FLOWS[command]).items() if v != usual[k]}
    assert differing == ({"scale": "none"} if command == "score" else {})


def test_every_parameter_is_described_in_the_schemas():
    taken = set()
    for declared in FLOWS.values():
        schema = getattr(flows, declared.__name__).parameters.properties
        assert list(schema) == list(signature(declared).parameters)
        assert all(schema[name]["description"] == OPTIONS[name].meaning for name in schema)
        taken |= schema.keys()
    assert taken == OPTIONS.keys()


@pytest.mark.parametrize(
    "wrong",
    [
        {"exact": "no"},
        {"pca": "few"},
        {"pca": 2.5},
        {"columns": 5},
        {"out": 5},
        {"out": ""},
        {"encoding": None},
        {"scheduler": ""},
        {"deployment": "a"},
    ],
    ids=str,
)
def test_a_call_with_no_flow_names_its_wrong_argument(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        select_table("a.csv", **wrong)


def test_numpy_scalars_become_values_that_can_be_saved():
    job = build_job("a.csv", pca=np.int64(2), exact=np.True_, min_share=np.float32(0.25))
    assert json.dumps([job.table.pca, job.settings.exact, job.settings.min_share]) == (
        "[2, true, 0.25]"
    )


def test_options_are_read_as_their_parameters_types():
    line = "run a.csv --seed 3 --min-share .1 --clusters 4 --id a --id b,c --no-resume --exact"
    given = vars(build_parser().parse_args(line.split()))
    assert with_defaults(given.pop("command"), given) == defaults(FLOWS["run"]) | {
        "source": "a.csv",
        "random_state": 3,
        "min_share": 0.1,
        "clusters": "4",
        "id": ["a", "b", "c"],
        "resume": False,
        "exact": True,
    }


def test_the_reference_table_has_every_option_with_its_default():
    listed = {}
    for line in (ROOT / "docs" / "cli.md").read_text().splitlines():
        if line.startswith("| `--"):
            flags, default = line.split("|")[1:3]
            listed |= dict.fromkeys(re.findall(r"`(--[\w-]+)`", flags), default)
    commands = build_parser()._subparsers._group_actions[0].choices
    actions = [action for command in commands.values() for action in command._actions]
    assert {flag for each in actions for flag in each.option_strings} == {*listed, "-h", "--help"}
    for name, default in defaults(FLOWS["run"]).items():
        if OPTIONS[name].section != ARGUMENTS and not isinstance(default, bool | None):
            flag = next(each.option_strings[0] for each in actions if each.dest == name)
            shown = listed[flag].partition(";")[0].strip(" `").lower()
            assert type(default)(shown) == default
