import copy
import importlib
import inspect
import pickle
import pkgutil
import pydoc
import re
from pathlib import Path

import pytest

import lucid

SHOWN = [
    (lucid.roll, "shifts: int | Sequence[int], dims: int | Sequence[int] | None = None) -> Tensor"),
    (lucid.Tensor.add_, "other: Tensor | bool | int | float | complex, *, alpha:"),
    (lucid.eye, "m: int | None = None, *, dtype: dtype | str | type | np.dtype | None = None"),
    (lucid.zeros, "device: device | str | None = None, requires_grad: bool = False) -> Tensor"),
    (lucid.gather, "mode: Literal['raise', 'clip', 'wrap'] = 'raise'"),
    (lucid.Labels, "(names: str | Sequence[str], values: Any,"),
    (lucid.Labels.load, "(file: str | os.PathLike[str] | IO[bytes],"),
    (lucid.compile, "(fn: Callable[..., Any] | None = None,"),
    (lucid.from_mlx, "(array: mx.array,"),
    (lucid.from_numpy, "(ndarray: np.ndarray)"),
    (lucid.distributions.Normal.sample, "sample_shape: Sequence[int] = ()"),
    (lucid.utils.data.kfold, "stratify: Tensor | npt.ArrayLike | None"),
]


@pytest.mark.parametrize(("member", "expected"), SHOWN, ids=[each.__name__ for each, _ in SHOWN])
def test_help_spells_aliases_out(member, expected):
    assert expected in str(inspect.signature(member))
    assert expected.split(",")[0] in pydoc.render_doc(member)


def public_callables():
    found = pkgutil.walk_packages(lucid.__path__, "lucid.")
    names = [each.name for each in found if not re.search(r"\._|\.torch", each.name)]
    for module in [lucid, *map(importlib.import_module, names)]:
        for member in (getattr(module, name) for name in getattr(module, "__all__", ())):
            if isinstance(member, type):
                methods = inspect.getmembers(member, inspect.isfunction)
                yield from (each for name, each in methods if name[0] != "_" or name == "__init__")
            elif inspect.isfunction(member):
                yield member


def test_no_public_signature_shows_an_alias_or_bare_options():
    sources = "".join(path.read_text() for path in Path(lucid.__file__).parent.rglob("*.py"))
    aliases = set(re.findall(r"^([A-Z][a-z]\w*)(?:: TypeAlias)? = .*[|\[]", sources, re.M))
    aliases -= set(re.findall(r"^class _?(\w+)", sources, re.M))
    aliases -= set(re.findall(r'TypeVar\("(\w+)"\)', sources))
    assert {"Cuts", "Dims", "Shape"} <= aliases
    shown = {each.__qualname__: str(inspect.signature(each)) for each in {*public_callables()}}
    unclear = re.compile(rf"\*\*options|(?<![\w.])(_[A-Z]\w*|{'|'.join(aliases)})\b")
    assert {name: text for name, text in shown.items() if unclear.search(text)} == {}


def test_the_keywords_shown_for_options_are_real():
    bound = inspect.signature(lucid.ones).bind(2)
    bound.apply_defaults()
    assert bound.kwargs.keys() == {"size", "dtype", "device", "requires_grad"}
    assert lucid.ones(*bound.args, **bound.kwargs).tolist() == [1, 1]


def test_a_shown_signature_is_an_ordinary_one():
    signature = inspect.signature(lucid.narrow)
    assert pickle.loads(pickle.dumps(signature)) == copy.deepcopy(signature) == signature
    assert list(inspect.signature(lucid.ones(1).narrow).parameters) == ["dim", "start", "length"]


def test_an_in_place_method_still_names_what_is_no_tensor():
    with pytest.raises(TypeError, match="source must be a Tensor, got list"):
        lucid.ones(2).index_add_(0, lucid.tensor([0]), [1.0])
