"""Under PyTorch's name, training code does what it does on PyTorch, or raises."""

import json

import pytest

from tests.support.peers import peer
from tests.support.processes import run

peer("torch")

from tests.torch.programs import training  # noqa: E402


@pytest.fixture(scope="module")
def on_lucid():
    return json.loads(run("-m", "lucid", "run", training.__file__))


@pytest.mark.parametrize("name", training.CASES)
@pytest.mark.filterwarnings("ignore")  # PyTorch's, about old names and the number of cores
def test_the_result_is_pytorchs(on_lucid, name):
    assert on_lucid[name] == json.loads(json.dumps(training.CASES[name]()))


def test_clipping_refuses_a_repeated_parameter(on_lucid):
    assert "listed twice" in on_lucid["clipping twice"]
