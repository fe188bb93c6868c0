import re
import runpy
from pathlib import Path

import pytest

import lucid
from lucid import labeled
from tests.labeled.builders import atoms_block, atoms_map, labels

main = runpy.run_path(str(Path(__file__).parents[2] / "examples/labeled_ridge.py"))["main"]


def test_generated_data_is_fitted_down_to_its_noise(device, capsys):
    main(["--device", str(device)])
    error, size = re.search(
        r"test: .*RMSE (\S+), RMS target (\S+)", capsys.readouterr().out
    ).groups()
    assert float(error) < 0.1 * float(size)


@pytest.mark.parametrize(
    ("data", "summary"),
    [
        (atoms_map(), "3 structures, 18 features"),
        (atoms_block(), "2 structures, 6 features"),
        (lucid.slice(atoms_map(), "samples", labels("system", [1])), "2 structures, 18 features"),
    ],
)
def test_a_map_a_block_and_a_single_structure(data, summary, tmp_path, capsys):
    labeled.save(tmp_path / "data.mts", data)
    main([str(tmp_path / "data.mts")])
    assert summary in capsys.readouterr().out


def test_given_targets(tmp_path, capsys):
    labeled.save(tmp_path / "data.mts", atoms_map())
    arguments = [str(tmp_path / "data.mts"), "--targets", str(tmp_path / "targets.txt")]
    (tmp_path / "targets.txt").write_text("2\n-2\n2\n")
    main(arguments)
    assert capsys.readouterr().out.count("RMS target 2\n") == 2
    (tmp_path / "targets.txt").write_text("2\n")
    with pytest.raises(SystemExit):
        main(arguments)
    assert "each of 3 structures, got 1" in capsys.readouterr().err
