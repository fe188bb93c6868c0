"""The release's pickles load, and new ones name only paths that will stay."""

import io
import pickle
import pkgutil

import pytest

from lucid import _old_paths
from tests.release import recipes, surface
from tests.release.recorded import FOLDER, assert_recorded, lines_of
from tests.support.processes import run, run_python

PICKLES = pickle.loads((FOLDER / "objects.pickle").read_bytes())


class LastingPathsOnly(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("lucid."):
            assert surface.is_public(module) or module == "lucid._pickling", f"{module}.{name}"
        return super().find_class(module, name)


def round_trip(subject):
    return LastingPathsOnly(io.BytesIO(pickle.dumps(subject))).load()


def unpickled(module, qualname):
    return pickle.loads(b"\x80\x04c" + f"{module}\n{qualname}\n.".encode())


@pytest.mark.parametrize("name", PICKLES)
def test_a_released_pickle_works_as_it_did(name):
    assert_recorded(recipes.used(name, pickle.loads(PICKLES[name])), f"object {name}")


@pytest.mark.parametrize("name", PICKLES)
def test_a_new_pickle_names_only_lasting_paths(name):
    assert_recorded(recipes.used(name, round_trip(recipes.made(name))), f"object {name}")


def test_every_released_path_leads_to_the_same_public_object():
    wrong = []
    for path, module, qualname in map(str.split, lines_of("pickled_as.txt")):
        try:
            found = unpickled(module, qualname)
        except (ImportError, AttributeError) as error:
            wrong.append(f"{path}: {error}")
            continue
        # A class is free to start overriding a method that it inherited.
        if "." not in qualname and found is not pkgutil.resolve_name(path):
            wrong.append(f"{path}: {module}.{qualname} is {found}")
    assert not wrong, "\n".join(wrong)


def test_any_private_module_could_go_away():
    for path, module, qualname in map(str.split, lines_of("pickled_as.txt")):
        if "." not in qualname:
            assert _old_paths._look_up(module, qualname) is pkgutil.resolve_name(path)


def test_every_public_function_and_class_comes_back_as_itself():
    for path, member in surface.functions_and_classes().items():
        load = round_trip if surface.has_own_name(path) else lambda x: pickle.loads(pickle.dumps(x))
        assert load(member) is member, path


def test_a_pickle_can_be_the_first_to_import_lucid():
    program = f"import pickle; print(pickle.loads({PICKLES['max']!r}).indices)"
    assert run("-c", program) == "tensor([1, 1])"


@pytest.mark.parametrize(
    ("module", "name", "error"),
    [("lucid._ops.shape", "missing", AttributeError), ("lucid._ops.missing", "add", ImportError)],
)
def test_a_path_that_never_was_raises(module, name, error):
    with pytest.raises(error, match="missing"):
        unpickled(module, name)


def test_importing_lucid_uses_no_old_path():
    program = """
        import sys
        loaders = {name: getattr(each, "__loader__", None) for name, each in sys.modules.items()}
        print([name for name, x in loaders.items() if isinstance(x, lucid._old_paths._Finder)])
    """
    assert run_python(program) == "[]"
