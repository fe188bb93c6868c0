"""The attributes of a whole module, which are not quite the same here and in PyTorch."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from lucid import nn
from lucid.nn import Module
from lucid.nn._hook_handles import CALL_DICTS

_EXPECTED_HOOKS = ("_forward_hooks", "_backward_hooks")  # PyTorch adds the other dicts as it loads


def state_for_pytorch(module: Module, state: dict[str, Any]) -> dict[str, Any]:
    """Return a module's attributes, with those that PyTorch's class expects."""
    extra: dict[str, Any] = {name: OrderedDict() for name in _EXPECTED_HOOKS}
    if isinstance(module, nn.RNN | nn.GRU | nn.LSTM):
        return extra | state | _recurrent_attributes(module)
    if isinstance(module, nn.MultiheadAttention):
        extra["_qkv_same_embed_dim"] = module.kdim == module.vdim == module.embed_dim
    elif isinstance(module, nn.TransformerEncoderLayer):
        extra["activation_relu_or_gelu"] = 0  # which only keeps it off a fused path
    elif isinstance(module, nn.TransformerEncoder):
        extra.update(enable_nested_tensor=False, use_nested_tensor=False, mask_check=True)
    elif isinstance(module, nn.ReLU6):
        extra.update(min_val=0.0, max_val=6.0)
    return extra | state


def _recurrent_attributes(module: nn.RNN | nn.GRU | nn.LSTM) -> dict[str, Any]:
    if isinstance(module, nn.RNN):
        mode = f"RNN_{module.nonlinearity.upper()}"
    else:
        mode = "GRU" if isinstance(module, nn.GRU) else "LSTM"
    kinds = (
        ["weight_ih", "weight_hh"]
        + ["bias_ih", "bias_hh"] * module.bias
        + ["weight_hr"] * bool(module.proj_size)
    )
    directions = ("", "_reverse") if module.bidirectional else ("",)
    names = [
        [f"{kind}_l{layer}{direction}" for kind in kinds]
        for layer in range(module.num_layers)
        for direction in directions
    ]
    flat = [name for layer in names for name in layer]
    weights = [getattr(module, name) for name in flat]
    return {
        "mode": mode,
        "_all_weights": names,
        "_flat_weights_names": flat,
        "_flat_weights": weights,
    }


def state_for_lucid(state: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes that a file holds for a module, without its empty dicts of hooks.

    A module that has such a dict is slower to call.
    """
    return {name: each for name, each in state.items() if name not in CALL_DICTS or each}
