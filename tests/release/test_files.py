"""Files that the release wrote open whole, and seeds give what they gave there."""

import pytest

import lucid
from tests.release import recipes
from tests.release.recorded import FOLDER, VALUES, assert_recorded, names_of


def test_training_goes_on_from_the_middle_of_an_epoch_as_it_did():
    run = recipes.Run(seed=99)
    run.load_state_dict(lucid.load(FOLDER / "run.ckpt"))
    # Adam magnifies the rounding of another BLAS to 3e-5. A step moves a weight by about 1e-2.
    assert_recorded(run.finish(run.steps()), "run", margin=1e-4)


def test_a_checkpoint_gives_back_every_kind_of_value():
    assert_recorded(recipes.plain(lucid.load(FOLDER / "values.ckpt")), "checkpoint")


def test_an_export_draws_and_checks():
    lookup = lucid.load_exported(FOLDER / "lookup.export")
    assert_recorded(recipes.call_twice(lookup), "export")
    with pytest.raises(lucid.InvalidIndex, match=r"index 3 .* dimension 0 of size 3"):
        lookup(lucid.tensor([0, 3]))


def test_a_labelled_file_keeps_its_values_gradients_and_info():
    assert recipes.plain(lucid.labeled.load(FOLDER / "map.mts")) == VALUES["map"]


def test_a_generator_goes_on_from_its_state():
    state = VALUES["state of the generator"]
    generator = lucid.Generator().set_state(lucid.tensor(state, dtype=lucid.uint8))
    assert recipes.plain(generator) == VALUES["generator"]
    assert recipes.used_generator().get_state().tolist() == state


@pytest.mark.parametrize("name", names_of("draw"))
def test_a_seed_gives_the_same_draws(name):
    assert_recorded(recipes.drawn(name), f"draw {name}")
