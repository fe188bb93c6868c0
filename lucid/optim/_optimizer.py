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
from lucid._core.base.devices import CPU
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.basics.from_data import tensor
from lucid.optim._hooks import HookedStep, StepHandle

Group = dict[str, Any]
Params = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Group]
REQUIRED = object()  # the default of a hyperparameter that every group must give


class Optimizer:
    """The base of all optimisers. A subclass passes its `defaults` and defines `step`.

    Args:
        params: The leaf tensors to update, `(name, tensor)` pairs, or dicts that each hold
            `"params"` and any settings of their own.
        defaults: The settings of every group that does not give its own.

    Attributes:
        param_groups: One dict per group, with its `"params"` and its hyperparameters.
        state: For each parameter, a dict of what the optimiser remembers about it.

    Raises:
        InvalidArgument: There are no parameters, one is listed twice or is no leaf, or they come
            in a set, which has no order.

    Example:
        >>> class SignDescent(lucid.optim.Optimizer):
        ...     @lucid.no_grad()
        ...     def step(self):
        ...         for group in self.param_groups:
        ...             for p in group["params"]:
        ...                 p -= group["lr"] * p.grad.sign()
        >>> p = lucid.tensor([1.0, -1.0], requires_grad=True)
        >>> p.square().sum().backward()
        >>> SignDescent([p], {"lr": 0.25}).step()
        >>> p.tolist()
        [0.75, -0.75]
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

    def __getstate__(self) -> dict[str, Any]:
        # As in PyTorch, a copy has no hooks.
        return {key: each for key, each in vars(self).items() if not isinstance(each, HookedStep)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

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
        for param in Optimizer._params(self):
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
        if missing := [key for key, value in group.items() if value is REQUIRED]:
            raise InvalidArgument(f"{missing[0]} has no default, so every group must give it")
        self._check_new_params(group["params"])
        self._check_group(group)
        param_group.update(group)  # the caller's dict stays a handle on the group
        self.param_groups.append(param_group)

    def register_step_pre_hook(self, hook: Callable[..., Any]) -> StepHandle:
        """Call a function before each `step`.

        Args:
            hook: Gets `(optimizer, args, kwargs)`, where `args` begins with the optimiser. It may
                return new `(args, kwargs)`.

        Returns:
            A handle whose `remove()` takes the hook off.
        """
        return StepHandle(self, "before", hook)

    def register_step_post_hook(self, hook: Callable[..., Any]) -> StepHandle:
        """Call a function after each `step`.

        Args:
            hook: Gets `(optimizer, args, kwargs)`, where `args` begins with the optimiser.

        Returns:
            A handle whose `remove()` takes the hook off.

        Example:
            >>> optimizer = lucid.optim.SGD([lucid.ones(1, requires_grad=True)])
            >>> with optimizer.register_step_post_hook(lambda *_: print("stepped")):
            ...     optimizer.step()
            stepped
        """
        return StepHandle(self, "after", hook)

    def state_dict(self) -> dict[str, Any]:
        """Return the hyperparameters and the live state. A parameter appears as its position."""
        position = {param: index for index, param in enumerate(Optimizer._params(self))}
        return {
            "state": {position.get(key, key): dict(entry) for key, entry in self.state.items()},
            "param_groups": [
                {**group, "params": [position[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    @op(planned=False)
    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take over a copy of what `state_dict` returned, here or in PyTorch.

        The saved hyperparameters replace the present ones, and the state moves to the device of
        its parameter.

        Raises:
            InvalidArgument: The groups have other sizes, or another kind of optimiser saved them.
                Nothing has changed then.
        """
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
        # Subclasses bring old checkpoints up to date there.
        self.__setstate__({"state": self.state, "param_groups": self.param_groups})

    def __lucid_tensors__(self) -> list[Any]:
        """Tell `compile` what a step reads and writes.

        An unknown `step` reads hyperparameters as Python numbers, so a change must retrace it.
        """
        return [self.param_groups, self.state]

    def _params(self) -> list[Tensor]:
        """Call this on the class, since subclasses often keep a list of the same name."""
        return [param for group in self.param_groups for param in group["params"]]

    def _check_new_params(self, params: list[Any]) -> None:
        seen = set(Optimizer._params(self))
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
        if not hasattr(leaf, "requires_grad"):
            return copy.deepcopy(leaf)
        leaf = tensor(leaf, device=CPU)  # it is one of PyTorch's
    follows = cast and leaf.is_floating_point() and param.is_floating_point()
    return tensor(leaf, param.dtype if follows else None, param.device)


def _ordered(params: Any) -> list[Any]:
    # A set would pair saved state with other parameters in the next process.
    if isinstance(params, Tensor | set | frozenset | Mapping) or not isinstance(params, Iterable):
        raise InvalidType(
            f"params must be a list or iterator, such as model.parameters(), got {describe(params)}"
        )
    return list(params)
