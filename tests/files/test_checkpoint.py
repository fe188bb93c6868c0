import enum
import json
import math
from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from hypothesis import given, strategies as st

import lucid
from lucid._core.base.dtypes import BY_NAME
from tests.files.samples import (
    entry,
    loaded,
    safetensors_bytes,
    saved,
    summaries,
    summary,
    tensors_of,
)
from tests.support.peers import peer
from tests.support.processes import run_python

# Every kind of node in version 1, spelled out. This must load for ever: never edit it.
VERSION_1 = (
    rb'{"__metadata__":{"lucid.version":"1","lucid.structure":"{\"dict\":['
    rb"[\"plain\",[null,true,-3,0.1,1.0,1e+100,-0.0,\"\\u00e9\"]],"
    rb"[7,{\"tuple\":[{\"int\":\"-10000000000000000\"},{\"float\":\"-inf\"},{\"float\":\"nan\"}]}],"
    rb"[{\"tuple\":[null,1]},[{\"complex\":[1.5,{\"float\":\"inf\"}]},{\"bytes\":\"AP8=\"}]],"
    rb"[\"kinds\",[{\"dtype\":\"int4\"},{\"device\":\"cpu\"}]],"
    rb"[\"w\",{\"tensor\":{\"name\":\"w\",\"dtype\":\"bfloat16\",\"requires_grad\":true}}],"
    rb"[\"tied\",{\"tensor\":{\"name\":\"w\",\"dtype\":\"bfloat16\",\"requires_grad\":true}}],"
    rb"[\"q\",[{\"tensor\":{\"name\":\"q.0\",\"dtype\":\"int4\",\"requires_grad\":false}}]]"
    rb']}"},"w":{"dtype":"BF16","shape":[2,1],"data_offsets":[0,4]},'
    rb'"q.0":{"dtype":"I8","shape":[2],"data_offsets":[4,6]}}'
)
VERSION_1_DATA = b"\xc0\x3f\x00\xc0\xf8\x07"


def test_version_1_loads_and_is_what_is_written():
    state = loaded(len(VERSION_1).to_bytes(8, "little") + VERSION_1 + VERSION_1_DATA)
    assert repr({key: state[key] for key in list(state)[:4]}) == repr(
        {
            "plain": [None, True, -3, 0.1, 1.0, 1e100, -0.0, "é"],
            7: (-(2**64), -math.inf, math.nan),
            (None, 1): [complex(1.5, math.inf), b"\x00\xff"],
            "kinds": [lucid.int4, lucid.device("cpu")],
        }
    )
    assert summary(state["w"]) == ("[[1.5], [-2.0]]", (2, 1), "bfloat16")
    assert state["tied"] is state["w"] and state["w"].requires_grad
    assert summary(state["q"][0]) == ("[-8, 7]", (2,), "int4")
    assert saved(state)[8:] == VERSION_1 + b" " * (-len(VERSION_1) % 8) + VERSION_1_DATA


def test_tensors_of_every_dtype_come_back(device):
    tensors = tensors_of(BY_NAME, device)
    back = loaded(saved(tensors))
    assert summaries(back) == summaries(tensors) and list(back) == list(tensors)
    assert all(each.device == device for each in back.values())
    assert summary(loaded(saved(tensors["int4.0"]))) == summary(tensors["int4.0"])


KEYS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.complex_numbers(),
    st.text(),
    st.binary(),
    st.sampled_from([*BY_NAME.values(), lucid.device("cpu"), "\ud800", "tensor", "dict"]),
)
TREES = st.recursive(
    KEYS,
    lambda inner: st.one_of(
        st.lists(inner), st.lists(inner).map(tuple), st.dictionaries(KEYS | st.tuples(KEYS), inner)
    ),
    max_leaves=12,
)


@given(TREES)
def test_plain_values_come_back_with_their_types_and_order(tree):
    assert repr(loaded(saved(tree))) == repr(tree)


def test_an_int_may_have_more_digits_than_python_prints():
    assert loaded(saved({10**5000: -(10**6000)})) == {10**5000: -(10**6000)}


def test_subclasses_and_numpy_values_come_back_plain():
    point, level = namedtuple("point", "x y"), enum.IntEnum("level", "low")
    numbers = [np.float32(0.5), np.float64(0.1), np.uint64(2**63), np.True_, np.str_("s"), level(1)]
    back = loaded(saved(OrderedDict(b=point(1, 2), a=numbers)))
    assert repr(back) == repr({"b": (1, 2), "a": [0.5, 0.1, 2**63, True, "s", 1]})
    array = loaded(saved(np.arange(2, dtype=">i2")))
    assert isinstance(array, lucid.Tensor) and summary(array) == ("[0, 1]", (2,), "int16")


def test_one_tensor_is_stored_once_and_equal_ones_stay_apart():
    weight = lucid.zeros(1000)
    data = saved([weight, {"again": weight}, lucid.tensor(weight)])
    first, nested, equal = loaded(data)
    first += 1
    assert nested["again"] is first and equal.sum().item() == 0
    assert len(data) < 3 * weight.nbytes


def test_a_result_loads_as_a_leaf_that_requires_grad():
    back = loaded(saved(lucid.ones(2, requires_grad=True) * 2))
    assert back.requires_grad and back.is_leaf


def test_it_is_a_safetensors_file_whose_names_never_collide():
    ones = [lucid.full((1,), n) for n in range(7)]
    state = {"a": {"b": ones[0]}, "a.b": ones[1], 1: ones[2], "1": ones[3]}
    state |= {"__metadata__": ones[4], "\ud800": ones[5], None: ones[6]}
    data = saved(state)
    flat = peer("safetensors.numpy").load(data)
    assert sorted(each.item() for each in flat.values()) == list(range(7)) and flat["a.b"] == 0
    assert repr(loaded(data)) == repr(state)


def test_a_metal_checkpoint_loads_where_there_is_no_metal(tmp_path):
    path = tmp_path / "state"
    lucid.save([lucid.device("metal"), lucid.ones(1, device="metal")], path)
    assert lucid.load(path)[0] is lucid.device("metal")
    program = f"where, x = lucid.load({str(path)!r}); print(where == 'metal', x.device)"
    assert run_python(program, LUCID_EMULATE_METAL="0") == "True cpu"


def test_a_resumed_run_equals_an_uninterrupted_one(device):
    def start():
        model = lucid.nn.Linear(3, 1)
        return model, lucid.optim.Adam(model.parameters())

    def train(model, optimizer):
        for _ in range(2):
            optimizer.zero_grad()
            model(lucid.randn(4, 3)).square().mean().backward()
            optimizer.step()
        return model.weight.tolist()

    parts, generator = start(), lucid.manual_seed(1)
    train(*parts)
    data = saved([*(part.state_dict() for part in parts), generator.get_state()])
    uninterrupted = train(*parts)
    parts, (*states, random_state) = start(), loaded(data)
    for part, state in zip(parts, states, strict=True):
        part.load_state_dict(state)
    generator.set_state(random_state)
    assert train(*parts) == uninterrupted


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        ({"a": [0, {1}]}, r"obj\['a'\]\[1\] is set"),
        ({"model": lucid.nn.Linear(1, 1)}, "state_dict"),
        ([lucid.Labels.range("n", 2)], "lucid.labeled.save"),
        ({lucid.ones(1): 1}, "keys must be plain"),
        ({"a": np.array(["text"])}, r"obj\['a'\]: expected numbers"),
    ],
)
def test_what_cannot_be_saved_is_named(obj, message):
    with pytest.raises(lucid.InvalidType, match=message):
        saved(obj)


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: (x,), lambda x: {"k": x}])
def test_nesting_stops_at_100(wrap):
    obj = 1j
    for _ in range(100):
        obj = wrap(obj)
    assert loaded(saved(obj)) == obj
    with pytest.raises(lucid.InvalidArgument, match="over 100 deep"):
        saved(wrap(obj))


def test_a_container_that_holds_itself_raises():
    state = {}
    state["a"] = state["b"] = state
    with pytest.raises(lucid.InvalidArgument, match="contains itself"):
        saved(state)


def reference(name="x", dtype="int8"):
    return json.dumps({"tensor": {"name": name, "dtype": dtype, "requires_grad": False}})


@pytest.mark.parametrize(
    ("version", "structure", "message"),
    [
        ("2", "anything", "format version 2.*upgrade"),
        ("one", "null", "its version is 'one'"),
        ("1", "[", "structure is damaged"),
        ("1", "null", "no place for tensor 'x'"),
        ("1", reference("y"), "no int8 tensor 'y'"),
        ("1", reference(dtype="float32"), "no float32 tensor 'x'"),
        ("1", reference(dtype="int4"), "100 does not fit lucid.int4"),
        ("1", '{"set":[]}', "its structure holds"),
        ("1", '{"int":"z"}', "its structure holds"),
        ("1", '{"bytes":"?"}', "its structure holds"),
        ("1", '{"complex":[[],1.0]}', "its structure holds"),
        ("1", '{"dict":[[1]]}', "its structure holds"),
        ("1", '{"dict":[[[],1]]}', "not a plain value"),
        ("1", '{"dict":[[1,1],[1,2]]}', "key twice"),
        pytest.param("1", "[" * 101 + "]" * 101, "over 100 deep", id="deep"),
        pytest.param("1", "[" * 10**6, "nested too deeply", id="very deep"),
    ],
)
def test_a_damaged_or_newer_checkpoint_is_explained(version, structure, message):
    metadata = {"lucid.version": version, "lucid.structure": structure}
    with pytest.raises(lucid.InvalidArgument, match=message):
        loaded(safetensors_bytes({"__metadata__": metadata, "x": entry("I8", [], 0, 1)}, b"d"))


def test_the_meta_device_is_refused_since_it_would_not_load():
    with pytest.raises(lucid.InvalidType, match="save the string 'meta'"):
        saved({"device": lucid.device("meta")})
