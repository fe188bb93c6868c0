"""The results so far, in a file from which a run can go on."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchmarks.catalog import CASES
from benchmarks.measuring import Figures, Row


@dataclass
class Results:
    """What has been measured on one setup. Without a `path`, it is kept in memory only."""

    setup: str
    path: Path | None = None
    figures: dict[str, dict] = field(default_factory=dict)  # by case and size, then by library
    op_costs: dict | None = None

    @classmethod
    def load(cls, setup, path):
        """Return the results in a file, or none yet. ValueError says why a file will not do."""
        if path is None or not path.exists():
            return cls(setup, path)
        try:
            results = cls(**json.loads(path.read_text()), path=path)
        except (ValueError, TypeError):
            raise ValueError(f"{path} does not hold benchmark results") from None
        if results.setup != setup:
            raise ValueError(f"{path} is from another setup, so name a new file. {results.setup}")
        return results

    def save(self):
        """Replace the file in one step, so that a run that is killed loses one row at most."""
        if self.path:
            unfinished = self.path.with_name(f"{self.path.name}.part")
            kept = {"setup": self.setup, "figures": self.figures, "op_costs": self.op_costs}
            unfinished.write_text(json.dumps(kept, indent=1))
            unfinished.replace(self.path)

    def add(self, row):
        """Keep a row, in place of any earlier one of its case and size."""
        by_library = {library: asdict(each) for library, each in row.figures.items()}
        self.figures[_key(row.case, row.scale)] = by_library
        self.save()

    def has(self, case, scale):
        """Tell whether a row was measured without a fault."""
        found = self.figures.get(_key(case, scale))
        return bool(found) and not any(each["fault"] for each in found.values())

    def rows(self):
        """Return the rows in the order of the catalog."""
        return [
            Row(case, scale, {library: Figures(**each) for library, each in found.items()})
            for scale in (1, 10)
            for case in CASES
            if (found := self.figures.get(_key(case, scale)))
        ]


def _key(case, scale):
    return f"{case.name} x{scale}"
