"""Pickles that are disallowed, hostile or damaged."""

import argparse
import io
import os
import pickle
import pickletools
import random
import re
from collections import OrderedDict

import numpy as np
import pytest

import lucid
from tests.files.samples import loaded
from tests.files.torch_samples import (
    archived,
    described,
    entries_of,
    something_of_everything,
    torch,
    torch_saved,
)

MUTATIONS = 12 * int(os.environ.get("LUCID_TEST_EXAMPLES", "25"))


def unpickled(data):
    return loaded(archived({"data.pkl": data}))


@pytest.mark.parametrize("protocol", [2, 4])
def test_no_code_runs(tmp_path, protocol):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(lucid.InvalidType, match=r"holds 'posix\.mkdir'"):
        loaded(torch_saved([MakesAFolder()], pickle_protocol=protocol), weights_only=False)
    assert not os.listdir(tmp_path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "name", "advice", "follow"),
    [
        (lambda: torch.nn.Linear(1, 1), "Linear", "its state_dict()", lambda x: x.state_dict()),
        (lambda: argparse.Namespace(a=1), "argparse.Namespace", "plain values", vars),
        (lambda: torch.eye(2).to_sparse(), "sparse", "to_dense()", lambda x: x.to_dense()),
        (lambda: torch.ones(1).cdouble(), "ComplexDouble", "to complex64", lambda x: x.cfloat()),
        (lambda: torch.ones(1).chalf(), "complex32", "to complex64", lambda x: x.cfloat()),
        (lambda: np.array(["a"]), "U1", "tolist()", lambda x: x.tolist()),
        (lambda: np.array([{}]), "O8", "tolist()", lambda x: x.tolist()),
        (
            lambda: torch.quantize_per_tensor(torch.ones(2), 0.5, 0, torch.qint8),
            "qtensor",
            "dequantize()",
            lambda x: x.dequantize(),
        ),
        (
            lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]),
            "nested",
            "unbind()",
            lambda x: x.unbind(),
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_refusal_has_the_name_and_advice_that_works(make, name, advice, follow):
    data = torch_saved(make())
    with pytest.raises(lucid.InvalidType, match=f"{name}.*{re.escape(advice)}"):
        loaded(data)
    fixed = follow(torch.load(io.BytesIO(data), "cpu", weights_only=False))
    assert described(loaded(torch_saved(fixed))) == described(fixed)


@pytest.mark.parametrize(
    ("obj", "name"),
    [
        (torch.ones(1, device="meta"), "meta_tensor"),
        (torch.ones(1).untyped_storage(), "torch.Storage"),
        ([OrderedDict], "collections.OrderedDict"),
        ({torch.float8_e5m2: 1}, "float8_e5m2"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_has_no_values_is_refused_by_name(obj, name):
    with pytest.raises(lucid.InvalidType, match=name):
        loaded(torch_saved(obj))


ORDERED = b"ccollections\nOrderedDict\n"
DOUBLING = b"K\0" + b"q\0h\0\x86" * 60  # a tuple that holds the last one twice
ATTRIBUTE = b"}\x8c\x05itemsK\1s"
LONG_TEXT = b"X" + (2**16).to_bytes(4, "little") + b"a" * 2**16
HOSTILE = {
    "state for a class": (ORDERED + ATTRIBUTE + b"b.", "sets the attributes"),
    "state for a list": (b"]" + ATTRIBUTE + b"b.", "sets the attributes"),
    "state that hides a method": (ORDERED + b")R" + ATTRIBUTE + b"b.", "or attributes"),
    "state for a set": (b"cbuiltins\nset\n]\x85R" + ATTRIBUTE + b"b.", "or attributes"),
    "items for a set": (b"cbuiltins\nset\n]\x85RK\1K\1s.", "or attributes"),
    "an attribute of a name": (b"\x8c\x05torch\x8c\x0dSize.__base__\x93.", "Size.__base__"),
    "a name that is a number": (b"K\1K\1\x93.", "not a string"),
    "an instance": (b"(ios\ngetcwd\n.", "instruction INST"),
    "an extension": (b"\x82\x01.", "instruction EXT1"),
    "a call of a class": (b"ctorch\nTensor\nJ\xff\xff\xff\x7f\x85R.", "not a constructor"),
    "a call of a list": (b"])R.", "not a constructor"),
    "a huge bytearray": (b"cbuiltins\nbytearray\n\x8a\x06\0\0\0\0\0\1\x85R.", "wrong arguments"),
    "another codec": (b"c_codecs\nencode\n\x8c\1a\x8c\4idna\x86R.", "wrong arguments"),
    "huge bytes": (b"\x8e" + (2**60).to_bytes(8, "little") + b".", "truncated"),
    "a huge bytearray literal": (b"\x96" + (2**60).to_bytes(8, "little") + b".", "truncated"),
    "a huge int": (b"\x8b\xff\xff\xff\x7f.", "truncated"),
    "an unknown memo": (b"j\xff\xff\xff\x7f.", "never made"),
    "deep lists": (b"]" * 20_000 + b"a" * 19_999 + b".", "nested over 100"),
    "a deep key": (b"})" + b"\x85" * 20_000 + b"Ns.", "nested over 100"),
    "depth through the memo": (b"()q\0" + b"h\0\x85q\0" * 200 + b"t.", "nested over 100"),
    "doubling": (DOUBLING + b".", "repeats its parts"),
    "a doubling key": (b"}" + DOUBLING + b"Ns.", "repeats its parts"),
    "a repeated string": (b"(" + LONG_TEXT + b"q\0" + b"h\0" * 5000 + b"t.", "repeats its parts"),
    "a list in itself": (b"]q\0h\0a.", "list in the pickle contains itself"),
    "a dict in itself": (ORDERED + b")Rq\0K\1h\0s.", "contains itself"),
    "colliding keys": (pickle.dumps({n * (2**61 - 1) for n in range(99)}), "same hash"),
    "a key twice": (b"}(K\1NK\1Nu.", "a key twice"),
    "a list as a key": (b"}]Ns.", "a key is a list"),
    "a key alone": (b"}(K\1u.", "lacks its value"),
    "adding to a tuple": (b")Na.", "not a list"),
    "no mark": (b"Nt.", "lacks its values"),
    "no object": (b".", "one object"),
    "two objects": (b"NN.", "one object"),
    "two pickles": (b"N.N.", "follow its end"),
    "another reference": (b"K\1Q.", "other than a storage"),
}


@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_pickle(case):
    data, message = HOSTILE[case]
    with pytest.raises(lucid.InvalidArgument, match=message):
        unpickled(data)


def test_a_huge_memo_index_costs_nothing_and_sharing_is_kept():
    first, second = unpickled(b"]r\xff\xff\xff\xffj\xff\xff\xff\xff\x86.")
    assert first is second == []


def mutated(instructions, rng):
    """Change whole instructions mostly, since a changed byte seldom gets past the parser."""
    parts = list(instructions)
    for _ in range(rng.choice([1, 1, 2, 4])):
        place = rng.randrange(len(parts))
        old = parts[place]
        alike = [each for each in instructions if each[:1] == instructions[place][:1]]
        number = pickle.dumps(rng.choice([-1, 0, 1, 2, 5, 2**31, 2**63, 0.5]), 2)[2:-1]
        noise = old[:-1] + rng.randbytes(1)
        choices = [rng.choice(alike), number if old[:1] == b"K" else old]
        parts[place] = rng.choice([*choices * 3, b"", old * 2, noise, rng.choice(instructions)])
    return b"".join(parts)


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_mutated_pickle_loads_or_raises_lucids_error(tmp_path, protocol):
    rng, refused = random.Random(protocol), 0
    parts = something_of_everything().values()
    samples = [entries_of(torch_saved(part, pickle_protocol=protocol)) for part in parts]
    for _ in range(MUTATIONS):
        entries = rng.choice(samples)
        starts = [start for *_, start in pickletools.genops(entries["data.pkl"])]
        ends = [*starts[1:], None]
        instructions = [entries["data.pkl"][a:b] for a, b in zip(starts, ends, strict=True)]
        data = archived(entries | {"data.pkl": mutated(instructions, rng)})
        try:
            found = described(loaded(data))
        except lucid.LucidError:
            refused += 1
            continue
        if rng.random() < 0.1:
            (tmp_path / "model.pt").write_bytes(data)
            assert repr(described(lucid.open(tmp_path / "model.pt"))) == repr(found)
    assert 0.2 < refused / MUTATIONS < 0.9
