"""The examples in the manual run, and commands print what their `console` block shows.

A block may leave out lines, and `...` stands for any part of one. A command must succeed, unless
`echo $?` follows it.
"""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from prefect_kscout.flows.cli.commands import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def first_unmatched(shown, printed):
    """The first line of `shown` that `printed` does not have, in the same order."""
    lines = (" ".join(line.split()) for line in printed.splitlines())
    for wanted in filter(str.strip, shown.splitlines()):
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in wanted.split("..."))
        if not any(re.fullmatch(pattern, line) for line in lines):
            return wanted
    return None


def check_session(text, capsys):
    code = 0
    for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
        program, *arguments = shlex.split(command.removeprefix("uv run ").replace("\\\n", ""))
        capsys.readouterr()
        if command == "echo $?":
            printed, code = str(code), 0
        elif program == "head":
            lines = Path(arguments[1]).read_text("utf-8-sig").splitlines()
            printed = "\n".join(lines[: -int(arguments[0])])
        else:
            assert (program, code) == ("kscout", 0), command
            code = main(arguments)
            printed = "".join(capsys.readouterr())
            assert printed.strip(), command
        assert first_unmatched(shown, printed) is None, f"{command}\n{printed}"
    assert code == 0, printed


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name_of)
def test_examples_run(page, tmp_path, monkeypatch, server, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, text in examples(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        else:
            check_session(text, capsys)


@pytest.mark.parametrize(
    ("shown", "unmatched"),
    [("4  clusters ...\n\nb", None), ("5 clusters ...", "5 clusters ..."), ("b\n4 ...", "4 ...")],
)
def test_a_wrong_or_misplaced_line_is_noticed(shown, unmatched):
    assert first_unmatched(shown, "4 clusters in x.csv\na\nb") == unmatched


@pytest.mark.parametrize("table", ["customers", "tickets"])
def test_an_example_table_is_what_its_script_writes(table, tmp_path):
    runpy.run_path(shutil.copy(ROOT / "examples" / f"make_{table}.py", tmp_path))
    name = f"{table}.csv"
    assert (tmp_path / name).read_text() == (ROOT / "examples" / name).read_text()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
