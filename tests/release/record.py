"""Record what a release writes, draws and offers, in a folder named after its version.

    git worktree add ../released 4ff0403  # 0.1.0
    PYTHONPATH=../released python tests/release/record.py

A folder is written once, by its release. The tests beside this file repeat each recipe on the
current code, so add recipes freely, but do not change one that a folder has recorded.
"""

import json
import pickle
import sys
from pathlib import Path

import lucid

if __name__ == "__main__":
    if Path(__file__).resolve().parents[2] == Path(lucid.__file__).resolve().parents[1]:
        sys.exit("put a checkout of the release on PYTHONPATH")

    import recipes
    import surface

    folder = Path(__file__).with_name(lucid.__version__)
    folder.mkdir(exist_ok=True)
    (folder / "signatures.txt").write_text("".join(f"{line}\n" for line in surface.signatures()))
    (folder / "pickled_as.txt").write_text("".join(f"{line}\n" for line in surface.pickled_as()))

    run = recipes.Run(seed=0)
    steps = run.steps()
    for _ in range(4):  # of three to an epoch
        next(steps)
    lucid.save(run.state_dict(), folder / "run.ckpt")
    values = {"run": run.finish(steps)}
    lucid.save(recipes.plain_values(), folder / "values.ckpt")
    values["checkpoint"] = recipes.plain(recipes.plain_values())

    lucid.export(recipes.noisy_lookup, (lucid.tensor([0, 1]),), folder / "lookup.export")
    values["export"] = recipes.call_twice(lucid.load_exported(folder / "lookup.export"))

    lucid.labeled.save(folder / "map.mts", recipes.tensor_map())
    values["map"] = recipes.plain(recipes.tensor_map())

    generator = recipes.used_generator()
    values["state of the generator"] = generator.get_state().tolist()
    values["generator"] = recipes.plain(generator)

    values |= {f"draw {name}": recipes.drawn(name) for name in recipes.DRAWS}

    pickles = {}
    for name in recipes.OBJECTS:
        pickles[name] = pickle.dumps(recipes.made(name))
        values[f"object {name}"] = recipes.used(name, pickle.loads(pickles[name]))
    (folder / "objects.pickle").write_bytes(pickle.dumps(pickles))

    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in values.items()]
    (folder / "values.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
