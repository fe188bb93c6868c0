import pytest

import lucid
from lucid._core.base.streams import streams
from tests.support import metal_rules
from tests.support.processes import run_python

on_metal = pytest.mark.parametrize("device", ["metal"], indirect=True)


def test_names():
    assert lucid.device("mps") is lucid.device("metal:0") is lucid.device("auto")
    assert (str(lucid.device("mps")), lucid.device("cpu").type) == ("metal", "cpu")
    assert streams["metal"] != streams["cpu"]
    for wrong in ("cuda", "metal:1", 0):
        with pytest.raises(ValueError, match="'cpu'"):
            lucid.device(wrong)


def test_defaults_nest():
    lucid.set_default_device("metal")
    try:
        with lucid.device("cpu"):
            assert lucid.ones(1).device == "cpu"
        assert lucid.ones(1).device == lucid.tensor(1).device == lucid.rand(1).device == "metal"
    finally:
        lucid.set_default_device(None)
    assert lucid.get_default_device() == "cpu"


def test_the_environment_sets_the_default():
    assert run_python("print(lucid.ones(1).device)", LUCID_DEVICE="mps") == "metal"


@pytest.mark.skipif(metal_rules.HAS_GPU, reason="needs a machine without Metal")
def test_metal_is_never_emulated_by_itself():
    program = """
        print(lucid.ones(1, device="auto").device)
        for ask in (lambda: lucid.ones(1, device="metal"), lambda: lucid.ones(1).to("mps")):
            try:
                ask()
            except lucid.DeviceUnavailable as error:
                print(error.op, "'auto'" in str(error))
    """
    assert run_python(program, LUCID_EMULATE_METAL="") == "cpu\nones True\nto True"


@on_metal
@pytest.mark.parametrize(
    "mix",
    [
        lambda cpu, metal: cpu + metal,
        lambda cpu, metal: lucid.cat([metal, cpu]),
        lambda cpu, metal: cpu * metal[0],
        lambda cpu, metal: cpu[metal],
        lambda cpu, metal: cpu[metal > 0],
        lambda cpu, metal: lucid.gather(cpu, 0, metal),
        lambda cpu, metal: metal.add_(cpu),
        lambda cpu, metal: cpu[0].add_(metal[0]),
        lambda cpu, metal: metal.__setitem__(..., cpu),
    ],
)
def test_mixing_devices_raises(device, mix):
    with pytest.raises(ValueError, match=r"one device.*\.to\(device\)"):
        mix(lucid.tensor([0, 1], device="cpu"), lucid.tensor([0, 1]))


@on_metal
def test_cpu_indices_and_numbers_mix_with_metal(device):
    scale = lucid.tensor(2.0, dtype=lucid.float64, device="cpu", requires_grad=True)
    result = lucid.arange(3.0)[lucid.tensor([2, 1], device="cpu")] * scale
    result.sum().backward()
    assert (result.device, result.tolist()) == ("metal", [4, 2])
    assert (scale.grad.device, scale.grad.dtype, scale.grad.item()) == ("cpu", lucid.float64, 3)


@on_metal
@pytest.mark.parametrize(
    "make",
    [
        lambda: lucid.zeros(1, dtype=lucid.float64),
        lambda: lucid.tensor([1], dtype=lucid.float64),
        lambda: lucid.arange(2, dtype=lucid.float64),
        lambda: lucid.ones(1).double(),
        lambda: lucid.ones(1, dtype=lucid.float64, device="cpu").to("metal"),
    ],
)
def test_float64_on_metal_raises_and_names_the_fix(device, make):
    with pytest.raises(TypeError, match=r"no float64.*lucid\.float32"):
        make()


@on_metal
def test_float64_crosses_to_metal_and_back_with_a_cast(device):
    x = lucid.ones(2, dtype=lucid.float64, device="cpu", requires_grad=True)
    (x.to("metal", lucid.float32) * 3).to("cpu", lucid.float64).sum().backward()
    assert (x.grad.tolist(), x.grad.dtype) == ([3, 3], lucid.float64)


def test_pytorchs_way_to_choose_a_device():
    assert (lucid.cuda.is_available(), lucid.backends.mps.is_available()) == (False, True)


def test_pytorchs_seeding_lines_leave_the_draws_alone(monkeypatch):
    state = lucid.get_rng_state()
    lucid.cuda.manual_seed(1)
    lucid.cuda.manual_seed_all(1)
    monkeypatch.setattr(lucid.backends.cudnn, "deterministic", True)
    monkeypatch.setattr(lucid.backends.cudnn, "benchmark", True)
    assert lucid.get_rng_state().equal(state)
