"""Files from `torch.save`, and copies of them with some entries changed."""

import io
import zipfile
from collections import Counter, OrderedDict

import numpy as np

import lucid
from tests.files.samples import summary
from tests.support.peers import peer

torch = peer("torch")


def torch_saved(obj, **options):
    file = io.BytesIO()
    torch.save(obj, file, **options)
    return file.getvalue()


def entries_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}


def archived(entries, compression=zipfile.ZIP_STORED):
    """Return a PyTorch file of these entries, less any that are None."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in entries.items():
            if content is not None:
                archive.writestr(f"archive/{name}", content)
    return file.getvalue()


def described(obj):
    """Return a form of a loaded object that is equal for Lucid's and for PyTorch's."""
    if isinstance(obj, torch.Tensor | lucid.Tensor):
        return *summary(obj), obj.requires_grad
    if isinstance(obj, np.ndarray | np.generic):
        return type(obj), *summary(obj)
    if isinstance(obj, dict):
        return type(obj), [(described(key), described(value)) for key, value in obj.items()]
    if isinstance(obj, list | tuple):
        return isinstance(obj, list), [*map(described, obj)]
    if isinstance(obj, torch.dtype | lucid.dtype | torch.device | lucid.device):
        return str(obj).split(".")[-1]
    return type(obj), obj


def something_of_everything():
    table, marked = torch.arange(12.0).reshape(3, 4), torch.ones(2)
    marked.note = "dropped"
    return {
        "state": torch.nn.BatchNorm1d(2).state_dict(),
        "views": (table, table.T, table[1:, ::2], table[0].expand(2, 4), table[:0], table[2, 1]),
        "others": [torch.nn.Parameter(torch.ones(2)), marked, torch.ones(2, dtype=torch.uint16)],
        "flags": [torch.tensor([1 + 2j]).conj(), torch.tensor([1 + 2j, 3j]).conj().imag],
        "plain": [None, True, -(2**70), 0.5, 1j, "é", b"", b"\xff", bytearray(b"a"), {1}, ()],
        (1, "key"): [frozenset([2]), Counter([3, 3]), OrderedDict(b=1, a=2), {torch.int8: 1}],
        "torch": [torch.Size([2, 3]), torch.bfloat16, torch.device("cpu")],
        "numpy": [np.float64(0.1), np.bool_(True), np.arange(6, dtype="u4").reshape(2, 3).T],
    }
