"""Table rows for `nn.functional`, which is defined on floating tensors."""

from tests.support.table import FLOATS, Case, Fails


def case(name, *args, **kwargs):
    return Case(f"nn.functional.{name}", *args, **kwargs).using(dtypes=FLOATS)


def fails(name, *args, **kwargs):
    return Fails(f"nn.functional.{name}", *args, **kwargs)


def light(name, *args, **kwargs):
    """A case that is quick to run: two dtypes, and one other form of the input."""
    return case(name, *args, **kwargs).using(dtypes=("float32", "bfloat16"), variants=("strided",))


def once(name, *args, **kwargs):
    """A case for a `DETAILS` table, which only PyTorch is run against, and no transform."""
    return case(name, *args, **kwargs).using(dtypes=("float32",), variants=(), grad=1)
