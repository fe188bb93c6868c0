"""Functions that run before and after an optimiser's `step`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from lucid._core import refuse_under_trace
from lucid._core.api.arguments import describe
from lucid._core.base.errors import InvalidType

StepHook = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


class HookedStep:
    """Takes the place of one optimiser's `step`, so that those without hooks pay nothing."""

    def __init__(self, optimizer: Any) -> None:
        self.optimizer, self.__wrapped__ = optimizer, optimizer.step
        self.before: tuple[StepHandle, ...] = ()
        self.after: tuple[StepHandle, ...] = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args = (self.optimizer, *args)
        for handle in self.before:
            new = handle.hook(self.optimizer, args, kwargs)
            if isinstance(new, tuple) and len(new) == 2:
                args, kwargs = new
            elif new is not None:
                raise InvalidType(
                    f"a step pre-hook must return None or (args, kwargs), got {describe(new)}"
                )
        result = self.__wrapped__(*args[1:], **kwargs)
        for handle in self.after:
            handle.hook(self.optimizer, args, kwargs)
        return result


class StepHandle:
    """Adds a hook. `remove`, or the end of a `with` block, takes it off again."""

    def __init__(self, optimizer: Any, moment: str, hook: StepHook) -> None:
        if not callable(hook):
            raise InvalidType(f"hook must be callable, got {describe(hook)}")
        _refuse_under_trace()
        if not isinstance(optimizer.step, HookedStep):
            optimizer.step = HookedStep(optimizer)
        self._step, self._moment, self.hook = optimizer.step, moment, hook
        setattr(self._step, moment, (*getattr(self._step, moment), self))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def remove(self) -> None:
        """Stop calling the hook."""
        _refuse_under_trace()
        others = [each for each in getattr(self._step, self._moment) if each is not self]
        setattr(self._step, self._moment, tuple(others))


def _refuse_under_trace() -> None:
    refuse_under_trace(
        "an optimiser's hooks cannot be added or removed while {} traces a function; "
        "do that before or after the call"
    )
