"""What every optimiser has: groups of parameters, their state, and a way to save both."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from lucid._core import Tensor
from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.api.trees import map_leaves
from lucid._core.base.context import GradMode
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.basics.from_data import tensor

Group = dict[str, Any]
Params = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Group]


class Optimizer:
    """The base of all optimisers. A subclass passes its `defaults` and defines `step`.

    Attributes:
        param_groups: One dict per group, with its `"params"` and its hyperparameters.
        state: For each parameter, a dict of what the optimiser remembers about it.
    """

    def __init__(self, params: Params, defaults: Group) -> None:
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        entries = _ordered(params)
        if not entries:
            raise InvalidArgument(
                "got no parameters to optimise; an iterator such as model.parameters() "
                "can be used only once"
            )
        for group in entries if isinstance(entries[0], dict) else [{"params": entries}]:
            self.add_param_group(group)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for index, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {index}")
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters from their gradients, and return what `closure` returned."""
        raise NotImplementedError(f"{type(self).__name__} must define step()")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradient of every parameter, or else fill it with zeros."""
        for param in self._params():
            if set_to_none:
                param.grad = None
            elif param.grad is not None:
                with GradMode(False):
                    param.grad.detach_().zero_()

    def add_param_group(self, param_group: Group) -> None:
        """Optimise more parameters. Hyperparameters that the dict leaves out get the defaults."""
        if not isinstance(param_group, dict) or "params" not in param_group:
            raise InvalidType(f"a group must be a dict with 'params', got {describe(param_group)}")
        given = param_group["params"]
        entries = [given] if isinstance(given, Tensor) else _ordered(given)
        group = {**param_group, "params": entries}
        if entries and all(isinstance(entry, tuple) and len(entry) == 2 for entry in entries):
            group["param_names"], group["params"] = map(list, zip(*entries, strict=True))
        group |= {key: value for key, value in self.defaults.items() if key not in group}
        self._check_new_params(group["params"])
        self._check_group(group)
        param_group.update(group)  # the caller's dict stays a handle on the group
        self.param_groups.append(param_group)

    def state_dict(self) -> dict[str, Any]:
        """Return the hyperparameters and the live state. A parameter appears as its position."""
        position = {param: index for index, param in enumerate(self._params())}
        return {
            "state": {position.get(key, key): dict(entry) for key, entry in self.state.items()},
            "param_groups": [
                {**group, "params": [position[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    @op(planned=False)
    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take over a copy of what `state_dict` returned. If that does not fit, nothing changes."""
        if not isinstance(state_dict, Mapping) or not {"state", "param_groups"} <= set(state_dict):
            raise InvalidArgument(
                f"expected a dict with 'state' and 'param_groups', got {describe(state_dict)}"
            )
        saved_groups, saved_state = state_dict["param_groups"], dict(state_dict["state"])
        sizes = [len(group["params"]) for group in self.param_groups]
        if (saved_sizes := [len(group["params"]) for group in saved_groups]) != sizes:
            raise InvalidArgument(
                f"the saved groups hold {saved_sizes} parameters, but this optimiser's hold {sizes}"
            )
        groups, state = [], {}
        for own, saved in zip(self.param_groups, saved_groups, strict=True):
            group = self._loaded_group(own, saved)
            groups.append(group)
            for param, key in zip(own["params"], saved["params"], strict=True):
                if key in saved_state:
                    state[param] = self._loaded_state(saved_state.pop(key), param, group)
        state |= copy.deepcopy(saved_state)  # what a subclass keeps under keys of its own
        for own, group in zip(self.param_groups, groups, strict=True):
            own.clear()
            own.update(group)
        self.state.clear()
        self.state.update(state)

    def _tensors(self) -> list[Any]:
        """Tell `compile` what a step reads and writes.

        An unknown `step` reads hyperparameters as Python numbers, so a change must retrace it.
        """
        return [self.param_groups, self.state]

    def _params(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def _check_new_params(self, params: list[Any]) -> None:
        seen = set(self._params())
        for param in params:
            if not isinstance(param, Tensor):
                raise InvalidType(f"only tensors can be optimised, got {describe(param)}")
            if not param.is_leaf:
                raise InvalidArgument(
                    f"only a leaf can be optimised, but a {describe(param)} is the result of an "
                    "operation; use .detach().requires_grad_()"
                )
            if param in seen:
                raise InvalidArgument(f"a {describe(param)} is listed twice; list it once")
            seen.add(param)

    def _check_group(self, group: Group) -> None:
        """Raise if a hyperparameter is not allowed."""

    def _loaded_group(self, own: Group, saved: Group) -> Group:
        # Checkpoints may predate a switch, but one that lacks a number is another optimiser's.
        missing = [
            key
            for key, default in self.defaults.items()
            if key not in saved and not isinstance(default, bool | None)
        ]
        if missing:
            raise InvalidArgument(
                f"the saved group lacks {missing}; was it saved by {type(self).__name__}?"
            )
        kept = {key: own[key] for key in (*self.defaults, "param_names") if key in own}
        group = {**kept, **copy.deepcopy(saved), "params": own["params"]}
        self._check_group(group)
        return group

    def _loaded_state(self, saved: dict[str, Any], param: Tensor, group: Group) -> dict[str, Any]:
        return {
            name: map_leaves(partial(_copied, param, name != "step"), value)
            for name, value in saved.items()
        }


def _copied(param: Tensor, cast: bool, leaf: Any) -> Any:
    if not isinstance(leaf, Tensor):
        return copy.deepcopy(leaf)
    follows = cast and leaf.is_floating_point() and param.is_floating_point()
    return tensor(leaf, param.dtype if follows else None, param.device)


def _ordered(params: Any) -> list[Any]:
    # A set would pair saved state with other parameters in the next process.
    if isinstance(params, Tensor | set | frozenset | Mapping) or not isinstance(params, Iterable):
        raise InvalidType(
            f"params must be a list or iterator, such as model.parameters(), got {describe(params)}"
        )
    return list(params)
