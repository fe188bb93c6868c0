"""The examples that no other test runs."""

import re

import pytest

from tests.support.processes import ROOT, run


def output(name, *arguments, **environment):
    return run(ROOT / "examples" / f"{name}.py", *arguments, **environment)


@pytest.mark.parametrize(("option", "chosen"), [("cpu", "cpu"), ("auto", "metal")])
def test_quickstart(option, chosen):
    text = output("quickstart", "--device", option)
    assert f"5 folds on {chosen}" in text
    assert float(text.split()[-1]) > 0.9


def test_contrastive_sampling_learns_the_embedding():
    before, after = map(float, re.findall(r"accuracy \w+ (.*)", output("contrastive_sampling")))
    assert before < 0.3 and after > 0.9


def test_lazy_pipeline(tmp_path):
    text = output("lazy_pipeline", "--dot", tmp_path / "graph.dot")
    assert "ArgSort" in text and text.endswith("same result: True")
    assert (tmp_path / "graph.dot").read_text().startswith("digraph")
