import json
import os
import subprocess
import sys

import pytest

from tests.support.peers import peer
from tests.support.processes import child_environment, run, run_python


def command(*arguments, cwd=None):
    words = [sys.executable, "-m", "lucid", *map(str, arguments)]
    return subprocess.run(words, env=child_environment(), cwd=cwd, capture_output=True, text=True)


def test_a_script_gets_its_arguments_its_folder_and_its_exit_status(tmp_path):
    (tmp_path / "neighbour.py").write_text("import torch\nNAME = torch.__name__")
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, neighbour\nprint(neighbour.NAME, __name__, *sys.argv[1:])\nexit(3)"
    )
    finished = command("run", script, "--help", "-m", "a b")
    assert (finished.returncode, finished.stdout) == (3, "lucid.torch __main__ --help -m a b\n")


def test_a_module_runs(tmp_path):
    (tmp_path / "tool.py").write_text("import sys, torch\nprint(torch.__name__, sys.argv[1:])")
    assert run("-m", "lucid", "run", "-m", "tool", "-h", cwd=tmp_path) == "lucid.torch ['-h']"


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (["--help"], 0, "run a PyTorch program"),
        (["run", "--help"], 0, "-m module"),
        (["walk"], 2, "invalid choice: 'walk'"),
        (["run"], 2, "required: program"),
        (["run", "absent.py"], 2, "no file 'absent.py'"),
        (["run", "-m", "absent"], 2, "no module 'absent'"),
    ],
)
def test_the_command_line_explains_itself(arguments, status, text):
    finished = command(*arguments)
    assert finished.returncode == status
    assert text in finished.stdout + finished.stderr


def test_children_get_lucid_and_keep_their_own_sitecustomize(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("import sys\nsys.was_customised = True")
    script = tmp_path / "parent.py"
    script.write_text("""
import subprocess, sys, torch, torch.multiprocessing as mp

def child(rank, queue):
    queue.put((torch.__name__, torch.arange(2).gather(0, torch.tensor([1])), sys.was_customised))
    assert rank == 0

if __name__ == "__main__":
    queue = mp.get_context("spawn").SimpleQueue()
    mp.spawn(child, (queue,))
    print(*queue.get(), flush=True)
    subprocess.run([sys.executable, "-c", "import torch; print(torch.__name__)"])
    try:
        mp.spawn(child, (queue,), nprocs=2)
    except RuntimeError as error:
        print(error)
""")
    path = os.pathsep.join([str(tmp_path / "site"), child_environment()["PYTHONPATH"]])
    assert run("-m", "lucid", "run", script, PYTHONPATH=path, LUCID_DEVICE="cpu").splitlines() == [
        "lucid.torch tensor([1]) True",
        "lucid.torch",
        "spawn: process 1 ended with exit code 1",
    ]


def test_it_is_too_late_once_another_torch_is_imported():
    assert "imported already" in run_python("""
        import sys, types
        sys.modules["torch"] = types.ModuleType("torch")
        try:
            lucid.torch.install()
        except lucid.LucidError as error:
            print(error)
        assert not hasattr(lucid.ones(1), "gather")
    """)


def test_nothing_changes_before_install_and_libraries_find_torch_after_it():
    assert (
        run_python("""
        import importlib.metadata, importlib.util, sys
        assert "torch" in dir(lucid) and "lucid.torch" not in sys.modules
        import lucid.torch
        assert "torch" not in sys.modules and type(lucid.ones(2).split(1)) is list
        lucid.torch.install()
        lucid.torch.install()
        import torch
        assert torch is lucid.torch and torch.Tensor is lucid.Tensor
        assert importlib.util.find_spec("torch") and not importlib.util.find_spec("torch.absent")
        print(importlib.metadata.version("torch"))
    """)
        == "2.13.0"
    )


def test_each_name_is_pytorchs_and_in_one_table_and_the_refused_raise():
    names = json.loads(
        run_python("""
        import json
        lucid.torch.install()
        import torch
        from lucid.torch import _inert, _real, _refused, _refusing
        tables = [each.NAMES for each in (_real, _inert, _refused)]
        for members in _refused.NAMES.values():
            for member in filter(lambda it: type(it) is _refusing.Refused, members.values()):
                try:
                    type("Subclass", (member,), {})()
                except lucid.Unsupported as error:
                    assert member.__name__ in str(error) and not isinstance(torch.ones(1), member)
                else:
                    raise AssertionError(member)
        assert not hasattr(torch, "absent") and not hasattr(torch.nn.functional, "grouped_mm")
        print(json.dumps([[path, name] for each in tables for path in each for name in each[path]]))
    """)
    )
    assert [each for each in names if names.count(each) > 1] == []
    assert [(path, name) for path, name in names if not hasattr(_torchs(path), name)] == []


def _torchs(path):
    peer("torch")
    if path == "torch.utils.tensorboard":
        peer("tensorboard")
    return peer(path)
