import ast
import doctest
import functools
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import lucid
from tests.support.peers import peer
from tests.support.processes import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PEERS = "einops|matplotlib|metatensor|pandas|safetensors|scipy|sklearn|torch"


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)


def installs_torch(page):
    """Installing cannot be undone, so such a page needs a process of its own."""
    return "lucid.torch.install()" in "".join(examples_in(page))


@pytest.mark.parametrize("page", list(filter(installs_torch, PAGES)), ids=lambda page: page.name)
def test_every_example_of_a_pytorch_program_runs(page):
    peer("transformers")
    assert run_python("\n".join([*examples_in(page), "print(torch.__name__)"])) == "lucid.torch"


def test_the_example_of_install_runs():
    (example,) = re.findall(r"```python\n(.*?)```", lucid.torch.install.__doc__, re.S)
    assert run_python(f"{example}print(torch.__name__)") == "lucid.torch"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples_in(page) and not installs_torch(page)],
    ids=lambda page: page.name,
)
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


@pytest.fixture(scope="module")
def reference():
    """Return what the reference's pages ask mkdocstrings to describe, by its public path."""
    peer("mkdocstrings")
    griffe = peer("griffe")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "docs" / "hooks")
        pages, tree = map(importlib.import_module, ("reference_pages", "public_tree"))
    package = griffe.Module("lucid", filepath=Path(lucid.__file__))
    tree.PublicTree().on_package(pkg=package)
    paths = [path for part in pages.contents() for page in part.values() for path in page]
    return {path: package[path.removeprefix("lucid.")] for path in paths}


def public_paths(module):
    for name in dir(module) if module is lucid else getattr(module, "__all__", ()):
        if not name.startswith("_") and not inspect.ismodule(getattr(module, name)):
            yield f"{module.__name__}.{name}"
    for child in pkgutil.iter_modules(getattr(module, "__path__", ())):
        if not child.name.startswith("_") and child.name != "torch":
            yield from public_paths(importlib.import_module(f"{module.__name__}.{child.name}"))


def test_the_reference_has_every_public_name(reference):
    paths = set(public_paths(lucid))
    assert {"lucid.sum", "lucid.array_api.fft.rfft"} <= paths
    for path in paths - reference.keys():  # it may be described with its package instead
        package, _, name = path.rsplit(".", 2)
        assert f"{package}.{name}" in reference, path
        assert pkgutil.resolve_name(f"{package}.{name}") is pkgutil.resolve_name(path), path
    assert "lucid.torch.install" in reference
    methods = {name for name in dir(lucid.Tensor) if not name.startswith("_")}
    assert methods - reference["lucid.Tensor"].members.keys() == {"gather"}


def test_the_reference_shows_no_private_path(reference):
    entries = [each for entry in reference.values() for each in (entry, *entry.members.values())]
    for entry in entries:
        parts = [getattr(entry, name, None) for name in ("annotation", "value", "bases")]
        if entry.is_function:
            parts += [part for each in entry.parameters for part in (each.annotation, each.default)]
        shown = f"{[*map(str, parts)]} {entry.docstring and entry.docstring.value}"
        assert not re.search(r"lucid[\w.]*\._[a-z]", shown), entry.path


def test_the_reference_spells_out_private_aliases_and_links_public_types(reference):
    annotation = reference["lucid.zeros"].parameters["device"].annotation
    assert str(annotation) == "device | str | None"
    links = [each.canonical_path for each in annotation if not isinstance(each, str)]
    assert links == ["lucid.device"]


def test_what_is_called_missing_is_missing():
    table = (ROOT / "docs" / "differences.md").read_text().split("## What is missing")[1]
    names = re.findall(r"`([\w.]+)`", "".join(re.findall(r"^\| (.*?) \|", table, re.M)))
    assert names
    for name in names:
        *path, last = name.split(".")
        assert not hasattr(functools.reduce(getattr, path, lucid), last), name


@pytest.mark.parametrize("name", ["README.md", "CONTRIBUTING.md"])
def test_links_outside_the_site_lead_somewhere(name):
    targets = re.findall(r"\]\((?!http)([^)#]+)", (ROOT / name).read_text())
    assert [target for target in targets if not (ROOT / target).exists()] == []


@pytest.mark.parametrize("listing", ["README.md", "docs/index.md"])
def test_every_page_is_listed(listing):
    linked = set(re.findall(r"([\w-]+\.md)\)", (ROOT / listing).read_text()))
    assert {page.name for page in PAGES} - linked <= {"README.md", "index.md"}
