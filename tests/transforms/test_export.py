import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lucid
from tests.support.processes import run_python


@pytest.fixture
def exported(device, tmp_path):
    table = lucid.tensor([1.0, 2.0]).expand(3, 2).T * 1
    shared = lucid.tensor([[10.0], [20.0]]).expand(2, 3).clone().eval()

    def pick(batch, scale):
        columns = (table + shared + lucid.arange(3))[:, batch["index"]]
        return {"picked": columns * scale, "rest": (6 // batch["divisor"], None)}

    path = tmp_path / "function"
    lucid.export(pick, (batch([0, 1]), 2), path)
    return path


def batch(index, divisor=2):
    return {"divisor": lucid.tensor(divisor), "index": lucid.tensor(index)}


def test_it_runs_in_a_process_without_the_source(exported, device):
    program = f"""
        f = lucid.load_exported({str(exported)!r})
        result = f({{"index": lucid.tensor([2, 0]), "divisor": lucid.tensor(3)}}, 2)
        print(result["picked"].tolist(), result["picked"].device, result["rest"][0].item())
    """
    assert (
        run_python(program, LUCID_DEVICE=str(device)) == f"[[26.0, 22.0], [48.0, 44.0]] {device} 2"
    )


def test_it_runs_in_any_thread(exported):
    function, arguments = lucid.load_exported(exported), batch([2, 0])
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(function, arguments, 2).result()
    assert (result["picked"] + 1).tolist() == [[27, 23], [49, 45]]


def test_checks_survive(exported):
    function = lucid.load_exported(exported)
    with pytest.raises(IndexError, match=r"indexing: index 1000000000 .* dimension 1 of size 3"):
        function(batch([0, 10**9]), 2)
    with pytest.raises(ZeroDivisionError):
        function(batch([0, 1], 0), 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: (batch([0]), 2), r"arguments\[0\]\['index'\] as .*shape \(2,\).* got .*\(1,\)"),
        (lambda: (batch([0.0, 1.0]), 2), "int64.* got .*float32"),
        (lambda: (batch([0, 1]), 3), "as 2, got 3"),
        (lambda: (batch([0, 1]),), "sequence of 2, got a sequence of 1"),
        (lambda: ({}, 2), "dict of"),
    ],
)
def test_other_arguments_raise(exported, arguments, message):
    with pytest.raises(ValueError, match=message):
        lucid.load_exported(exported)(*arguments())


def test_a_damaged_file_raises_or_is_unharmed(exported):
    whole, expected = exported.read_bytes(), [[26, 22], [48, 44]]
    for position in range(0, len(whole), 37):
        exported.write_bytes(whole[:position])
        with pytest.raises(ValueError, match="damaged"):
            lucid.load_exported(exported)
        exported.write_bytes(
            whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :]
        )
        try:
            function = lucid.load_exported(exported)
        except lucid.InvalidArgument:
            continue
        assert function(batch([2, 0]), 2)["picked"].tolist() == expected  # a date, say


def test_a_newer_version_says_so(tmp_path):
    with zipfile.ZipFile(tmp_path / "new", "w") as archive:
        archive.writestr("function.json", json.dumps({"format": "lucid.export", "version": 2}))
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        lucid.load_exported(tmp_path / "new")


def test_random_draws_are_fresh_and_follow_the_seed(device, tmp_path):
    def noise():
        return lucid.randn(3)

    lucid.export(noise, (), tmp_path / "noise")
    results = []
    for function in (noise, lucid.load_exported(tmp_path / "noise")):
        lucid.manual_seed(5)
        results.append([function().numpy() for _ in range(2)])
    np.testing.assert_array_equal(*results)


def test_what_cannot_be_exported_raises_and_writes_nothing(device, tmp_path):
    for function in (lambda x: x.add_(1), lambda x: x.item(), lambda x: lucid.manual_seed(1) and x):
        with pytest.raises(lucid.TraceError):
            lucid.export(function, lucid.ones(1), tmp_path / "function")
    assert not list(tmp_path.iterdir())


def test_it_refuses_to_drop_a_gradient(device, tmp_path):
    lucid.export(lucid.sin, lucid.ones(1), tmp_path / "sine")
    with pytest.raises(lucid.AutogradError, match="detach"):
        lucid.load_exported(tmp_path / "sine")(lucid.ones(1, requires_grad=True))


def test_a_forked_child_gets_an_error_and_not_a_hang(tmp_path):
    program = f"""
        import os
        lucid.export(lucid.sin, lucid.ones(1), {str(tmp_path / "sine")!r})
        if os.fork() == 0:
            try:
                lucid.load_exported({str(tmp_path / "sine")!r})(lucid.ones(1))
            except lucid.LucidError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "spawn" in run_python(program)


def test_a_lookup_by_the_identity_of_an_example_is_refused(tmp_path):
    x = lucid.ones(1)
    rates = {x: 5}
    with pytest.raises(lucid.TraceError, match="a key of `rates`"):
        lucid.export(lambda given: given * rates.get(given, 1), x, tmp_path / "function")
