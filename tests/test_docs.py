import ast
import doctest
import functools
import inspect
import re
import runpy

import pytest

import lucid
from tests.support.peers import peer
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PEERS = "einops|matplotlib|metatensor|pandas|safetensors|scipy|sklearn|torch"


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", list(filter(examples_in, PAGES)), ids=lambda page: page.name)
def test_every_example_runs(page, tmp_path, monkeypatch, unfused):
    monkeypatch.chdir(tmp_path)
    names, report = {"__name__": "__main__"}, []
    for name in re.findall(rf"^(?:>>> )?(?:import|from) ({PEERS})", page.read_text(), re.M):
        peer(name)
    for example in examples_in(page):
        if ">>> " not in example:
            exec(compile(example, page.name, "exec"), names)
            continue
        test = doctest.DocTestParser().get_doctest(example, names, page.name, page.name, 0)
        runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
        runner.run(test, out=report.append, clear_globs=False)
        names = test.globs
    assert not report, "".join(report)


def docstring_examples():
    """Yield the examples of every docstring in the source, whatever name it is public under."""
    for path in sorted((ROOT / "lucid").rglob("*.py")):
        for node in ast.walk(ast.parse(source)) if ">>> " in (source := path.read_text()) else ():
            is_documented = isinstance(node, ast.ClassDef | ast.FunctionDef)
            if is_documented and ">>> " in (text := ast.get_docstring(node) or ""):
                yield pytest.param(text, id=f"{path.stem}.{node.name}")


@pytest.mark.parametrize("text", list(docstring_examples()))
def test_every_docstring_example_runs(text, tmp_path, monkeypatch, unfused):
    monkeypatch.chdir(tmp_path)
    names, report = {"__name__": "__main__", "lucid": lucid}, []
    test = doctest.DocTestParser().get_doctest(text, names, "docstring", None, 0)
    doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, out=report.append)
    assert not report, "".join(report)


def test_the_reference_is_current():
    for name, text in runpy.run_path(ROOT / "docs" / "make_reference.py")["pages"]().items():
        assert (ROOT / "docs" / "reference" / name).read_text() == text, "run `make reference`"


def test_the_reference_has_every_top_level_name():
    named = set(re.findall(r"`(\w+)[`(]", (ROOT / "docs" / "reference" / "lucid.md").read_text()))
    public = {name for name, member in vars(lucid).items() if not inspect.ismodule(member)}
    assert {name for name in public - named if not name.startswith("_")} == set()


def test_what_is_called_missing_is_missing():
    table = (ROOT / "docs" / "differences.md").read_text().split("## What is missing")[1]
    names = re.findall(r"`([\w.]+)`", "".join(re.findall(r"^\| (.*?) \|", table, re.M)))
    assert names
    for name in names:
        *path, last = name.split(".")
        assert not hasattr(functools.reduce(getattr, path, lucid), last), name


def test_the_readme_links_lead_somewhere():
    targets = re.findall(r"\]\((?!http)([^)#]+)", (ROOT / "README.md").read_text())
    assert [target for target in targets if not (ROOT / target).exists()] == []
