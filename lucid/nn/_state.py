"""Loading a state dict into a module's tensors: all of it, or nothing."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from lucid._core import cast_and_move, layout_of, snapshot, write
from lucid._core.api.arguments import describe
from lucid._core.base.context import GradMode
from lucid._core.base.errors import InvalidArgument, InvalidType, LucidError
from lucid._ops.basics.from_data import tensor
from lucid._tensor import Tensor


class IncompatibleKeys(NamedTuple):
    """The keys that `load_state_dict` did not find, and those that it had no use for."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched successfully>"
        return (
            f"IncompatibleKeys(missing_keys={self.missing_keys}, "
            f"unexpected_keys={self.unexpected_keys})"
        )


def load(
    targets: Mapping[str, Tensor],
    optional: Collection[str],
    state: Mapping[str, Any],
    strict: bool,
    assign: bool,
) -> IncompatibleKeys:
    """Give each target its entry of `state`, once every entry is known to fit."""
    if not isinstance(state, Mapping):
        raise InvalidType(f"expected a mapping from names to tensors, got {describe(state)}")
    keys = IncompatibleKeys(
        [name for name in targets if name not in state and name not in optional],
        [name for name in state if name not in targets],
    )
    faults = [
        f"{kind} keys: {', '.join(map(repr, names))}"
        for kind, names in zip(("missing", "unexpected"), keys, strict=True)
        if strict and names
    ]
    updates = []
    for name, target in targets.items():
        if name in state:
            try:
                updates.append((target, _prepared(state[name], target, assign)))
            except LucidError as error:
                faults.append(f"{name!r}: {error.args[0]}")
    if faults:
        raise InvalidArgument("\n  ".join(["the state does not fit; nothing was loaded", *faults]))
    with GradMode(False):
        for target, source in updates:
            if assign:
                replace_data(target, source)
            else:
                write(target, source)
    return keys


def replace_data(target: Tensor, data: Tensor) -> None:
    """Give a tensor values of another dtype or device, and bring its gradient along."""
    grad = target.grad
    target.data = data
    if grad is not None:
        target.grad = cast_and_move(grad.detach(), data.dtype, data.device)


def _prepared(given: Any, target: Tensor, assign: bool) -> Tensor:
    if not hasattr(given, "shape"):
        raise InvalidType(f"expected a tensor or an array, got {describe(given)}")
    # A snapshot, because the state may hold the very tensors that are about to be written.
    source = snapshot(given) if isinstance(given, Tensor) else tensor(given, device="cpu")
    if source.shape != target.shape:
        raise InvalidArgument(f"expected shape {target.shape}, got {source.shape}")
    if assign:
        if target.requires_grad and not source.dtype._differentiable:
            raise InvalidType(f"a tensor that requires grad cannot become {source.dtype}")
        return source
    if source.dtype.is_complex and not target.dtype.is_complex:
        raise InvalidType(f"complex values do not fit {target.dtype}")
    if layout_of(target).overlaps():
        raise InvalidArgument("the module's tensor is expanded, so it cannot be written")
    return cast_and_move(source, target.dtype, target.device)
