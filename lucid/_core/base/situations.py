"""The conditions that a faster route of an op may need. Combine them with `|`."""

Situation = frozenset[str]  # the conditions that hold for a call, or that a route needs

ON_CPU = frozenset({"on cpu"})  # the device is "cpu"
ON_GPU = frozenset({"on gpu"})  # the device is a real GPU, and not the emulation
EAGER = frozenset({"eager"})  # the kernel is neither replayed by a transform nor differentiated
UNBATCHED = frozenset({"unbatched"})  # it needs no rule for `vmap`
UNEXPORTED = frozenset({"unexported"})  # it is not written to a file

UNTRACED = EAGER | UNBATCHED | UNEXPORTED
MAY_COMPACT = UNBATCHED | UNEXPORTED  # MLX can neither batch nor export `mx.contiguous`
