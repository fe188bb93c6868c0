"""A write that fails says so, and names the file."""

import pytest

from tests.support.processes import run

PROGRAM = """
import resource, signal, sys
import lucid

weight, path = lucid.randn(100_000), sys.argv[1]
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
try:
    {call}
except OSError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("lucid.export(lambda x: x * weight, [lucid.ones(1)], path)", "could not write the graph"),
        ("lucid.save(weight, path)", "result'"),
    ],
)
def test_a_full_disk(tmp_path, call, message):
    assert message in run("-c", PROGRAM.format(call=call), str(tmp_path / "result"))
    assert not list(tmp_path.iterdir())
