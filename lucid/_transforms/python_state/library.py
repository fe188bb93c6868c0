"""What Lucid's own functions, which are not followed, do with Python state.

Most use only their arguments. A method of a layer or an optimiser uses the attributes that its code
names. The few others are listed here.
"""

from __future__ import annotations

from types import CodeType, FrameType
from typing import Any

from lucid._core.api.trees import attributes_of
from lucid._core.tensor.base import Tensor
from lucid._transforms.python_state import hazards
from lucid._transforms.python_state.bytecode import names_in
from lucid._transforms.python_state.hazards import Obstacle
from lucid._transforms.python_state.reach import Reach
from lucid._transforms.python_state.watch import is_same
from lucid._transforms.trace import Trace

_EFFECTS = {
    "Generator.seed": "seeds a generator from the operating system",
    "Generator.initial_seed": "reads a generator's seed",
    "_before_changing_hooks": "adds or removes a module's hook",
    "HookHandle.remove": "removes a tensor's hook",
    "set_default_device": "sets the default device",
    "set_default_dtype": "sets the default dtype",
    "set_printoptions": "sets print options",
    **dict.fromkeys(["get_active_memory", "get_peak_memory", "reset_peak_memory"], "meters memory"),
}
_FILE_READERS = "lucid._files.save_load", "lucid.labeled._io"
_WITH_OBJECTS = (
    "lucid.nn", "lucid.optim", "lucid.amp", "lucid.labeled", "lucid.autograd", "lucid.func",
    "lucid.distributions",
)  # fmt: skip
# These use no setting of a child.
_MODULE_MACHINERY = (
    "lucid.nn._module", "lucid.nn._members", "lucid.nn._conversion", "lucid.nn._state",
    "lucid.nn._hooks", "lucid.nn._hook_handles", "lucid.nn._backward_hooks",
)  # fmt: skip
_CALL_HOOKS = "_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"
# These guard an optimiser's switches and feed in its numbers, so a new rate needs no new trace.
_OPTIMIZER_STEP = (
    "KernelOptimizer._step_unless",
    "KernelOptimizer._has_state",
    "KernelOptimizer._plan",
    "Optimizer._params",
)
_OWN_OPTIMIZER = Obstacle(
    "makes an optimiser and then changes its settings", "make it outside the function"
)


class Library:
    """Tells a `Reach` what Lucid's functions are about to do."""

    def __init__(self, reach: Reach, trace: Trace) -> None:
        self._reach, self._watch, self._trace = reach, reach.watch, trace
        self._calls: set[tuple[int, int]] = set()
        self._own_groups: list[tuple[dict[str, Any], dict[str, Any]]] = []  # each with a copy

    def before_call(self, frame: FrameType, home: str) -> bool:
        """Allow for a function of the module `home`, and tell whether it can ever matter."""
        reach, code = self._reach, frame.f_code
        name = code.co_qualname
        if name in _EFFECTS:
            reach.refuse(Obstacle(_EFFECTS[name], "do that outside the function"))
        elif home in _FILE_READERS and name.startswith("load"):
            reach.refuse(Obstacle("loads a file", "load it outside the function", varies=False))
        elif code is attributes_of.__code__:
            reach.open(frame.f_locals["node"])
        elif home == "lucid.distributed":  # the rank and the size of the world depend on this
            reach.variable(frame.f_globals, {}, "_initialized")
        elif name in ("Module.__setattr__", "Module.__delattr__"):
            reach.assign_attribute(frame.f_locals["self"], frame.f_locals["name"])
        elif home.startswith(_WITH_OBJECTS):
            given = frame.f_locals
            if home in _MODULE_MACHINERY:
                self._watch_hooks(frame, name)
            elif home == "lucid.nn.utils.parametrize":
                reach.expose(reach.variable(frame.f_globals, {}, "_caches"))
            for argument in map(given.get, code.co_varnames[: code.co_argcount]):
                if self._watch.has(argument) and not isinstance(argument, Tensor):
                    self._allow_for_use(code, argument, home)
            if "self" in given and not self._watch.has(given["self"]):
                self._allow_for_own(given["self"], name)
        else:
            return False
        return True

    def after_run(self) -> None:
        """Refuse what shows only once the function has returned."""
        for group, before in self._own_groups:
            if not all(is_same(value, group.get(key)) for key, value in before.items()):
                self._reach.refuse(_OWN_OPTIMIZER)

    def _watch_hooks(self, frame: FrameType, function: str) -> None:
        """A module keeps its hooks in dicts, which it looks up by name, if it has them at all."""
        reach, given, names = self._reach, frame.f_locals, frame.f_globals
        if function in ("Module.__call__", "call_impl"):
            reach.expose(reach.variable(names, {}, "GLOBAL_HOOKS"))
            if self._watch.has(given["self"]):
                reach.attributes_if_present(given["self"], _CALL_HOOKS)
        elif function == "hooks_in" and self._watch.has(given["module"]):
            reach.attributes_if_present(given["module"], [given["name"]])

    def _allow_for_use(self, code: CodeType, argument: Any, home: str) -> None:
        is_step = code.co_qualname in _OPTIMIZER_STEP and "param_groups" in code.co_names
        if is_step:
            self._watch_groups(argument, is_read=code.co_name != "_params")
        if (id(code), id(argument)) in self._calls:
            return
        self._calls.add((id(code), id(argument)))
        names = [name for name in names_in(code) if not name.startswith("__")]
        if is_step:
            names.remove("param_groups")
        self._reach.attributes_if_present(argument, names)
        if home not in _MODULE_MACHINERY:
            if "vars" in names or "getattr" in names:
                self._reach.attributes_if_present(argument, [*getattr(argument, "__dict__", ())])
            for each in self._reach.modules_under(argument):  # a layer reads their settings
                self._reach.attributes_if_present(each, names)

    def _allow_for_own(self, made: Any, method: str) -> None:
        """A replay reads an optimiser that the function made as the trace left it."""
        if self._trace.single_use:
            return
        if method == "KernelOptimizer._plan":
            self._own_groups += [(group, dict(group)) for group in made.param_groups]
        elif method == "LRScheduler.step":
            self._reach.refuse(_OWN_OPTIMIZER)

    def _watch_groups(self, optimizer: Any, is_read: bool) -> None:
        """Watch which parameters an optimiser has. Its numbers are read before a replay starts."""
        reach, watch = self._reach, self._watch
        groups = reach.attribute(optimizer, "param_groups")
        if not watch.has(groups):
            return
        changed = {id(each.holder): each.name for each in watch.changes()} if is_read else {}
        for group in watch.contents(groups):
            reach.expose(reach.item(group, "params"))
            name = changed.get(id(group))
            for key in [key for key, each in group.items() if isinstance(each, Tensor)]:
                input = self._trace.input_of(reach.item(group, key))
                if is_read and input is not None and input.was_written():
                    name = f"{watch.name_of(group)}[{key!r}]"
            if name is not None:
                reach.refuse(hazards.changed_hyperparameter(name))
