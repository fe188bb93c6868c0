import builtins
import functools
import inspect

import pytest

import lucid
from tests.support.table import Fails, every_case

# Ops that PyTorch lacks or that give no tensor to compare. Each has tests of its own.
NOT_IN_THE_TABLE = """
    async_eval eval explain export load_exported get_active_memory get_peak_memory
    reset_peak_memory synchronize save load from_mlx to_mlx iota numpy set_printoptions
    manual_seed seed initial_seed get_rng_state set_rng_state slice slice_block
    quantize open defer get_bytes_read set_progress_enabled
"""


def ops_of(owner):
    members = {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}
    return {
        name: each
        for name, each in members.items()
        if inspect.isfunction(each) and hasattr(each, "__wrapped__")
    }


def test_every_public_op_is_in_the_table():
    names = {"index_put_"}  # the in-place form of every case of `index_put`
    names |= {case.op for case in every_case() if not isinstance(case, Fails)}
    covered = set()
    for name in names | set(NOT_IN_THE_TABLE.split()):
        for owner in (lucid, lucid.Tensor):
            member = functools.reduce(
                lambda x, part: getattr(x, part, None), name.split("."), owner
            )
            covered.add(inspect.unwrap(member))  # which covers its aliases and in-place form too
    missing = [
        f"{owner.__name__}.{name}"
        for owner in (lucid, lucid.Tensor, lucid.linalg, lucid.fft, lucid.nn.functional)
        for name, member in ops_of(owner).items()
        if inspect.unwrap(member) not in covered
    ]
    assert not missing, " ".join(missing)


def test_a_star_import_leaves_the_builtins_alone():
    names = {}
    exec("from lucid import *", names)
    assert {"gather", "Tensor", "nn"} <= names.keys()
    assert not names.keys() & {name for name in dir(builtins) if not name.startswith("_")}
    assert all(map(callable, (lucid.slice, lucid.eval, lucid.compile, lucid.sum)))


def test_out_and_numpy_keywords(device):
    x, out = lucid.ones(2, 3), lucid.empty(0)
    assert lucid.sum(x, axis=1, keepdims=True, out=out) is out
    assert out.tolist() == [[3], [3]]
    with pytest.raises(ValueError, match=r"^add: a result of shape \(2, 3\)"):
        lucid.add(x, x, out=out)


def test_an_argument_that_is_not_a_tensor_is_named():
    with pytest.raises(TypeError, match=r"^bincount: weights must be a Tensor, got list"):
        lucid.bincount(lucid.tensor([1]), [1.0])
