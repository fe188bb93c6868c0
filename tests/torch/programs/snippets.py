"""Evaluates the snippets in a JSON file, on PyTorch or on Lucid, and prints what each gives."""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import torch

IMPORTS = """
import copy, io, json, pickle, numpy as np, torch, torch.nn as nn, torch.nn.functional as F
from torch.utils import _pytree as pytree
x = torch.arange(6.0).view(2, 3)
"""


def shown(result):
    if isinstance(result, torch.Tensor | np.ndarray):
        kind = "array" if isinstance(result, np.ndarray) else "tensor"
        return f"{kind}({np.round(np.array(result.tolist()) + 0, 4).tolist()}, {result.dtype})"
    if isinstance(result, tuple | list) and not isinstance(result, torch.Size):
        return f"{'list' if isinstance(result, list) else 'tuple'}({', '.join(map(shown, result))})"
    return repr(result)


def outcome(snippet):
    *statements, last = snippet.strip().replace("; ", "\n").splitlines()
    scope = {}
    try:
        exec("\n".join([IMPORTS, *statements]), scope)
        return shown(eval(last, scope))
    except Exception as error:
        return f"raises {type(error).__name__}: {error}"


warnings.simplefilter("ignore")
print(json.dumps({each: outcome(each) for each in json.loads(Path(sys.argv[1]).read_text())}))
