"""Table rows for `nn.functional`, which is defined on floating tensors."""

from tests.support.table import FLOATS, Case, Fails


def case(name, *args, **kwargs):
    return Case(f"nn.functional.{name}", *args, **kwargs).using(dtypes=FLOATS)


def fails(name, *args, **kwargs):
    return Fails(f"nn.functional.{name}", *args, **kwargs)
