"""Arithmetic on blocks, with the chain rule applied to their stored gradients."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lucid._core import Tensor
from lucid._core.base.dtypes import Number
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid.labeled._arguments import describe
from lucid.labeled._block import TensorBlock
from lucid.labeled._differences import require_same_labels, require_same_metadata
from lucid.labeled._rearranging import take

Scalar = Number | Tensor
Operand = TensorBlock | Scalar


def as_scalar(value: object, allowed: str) -> Scalar:
    """Return a number, or a 0-d tensor, which stays lazy and keeps its history."""
    if isinstance(value, np.generic | np.ndarray) and not value.shape:
        value = value.item()
    if isinstance(value, Number) or (isinstance(value, Tensor) and not value.shape):
        return value
    raise InvalidType(f"B must be {allowed}, got {describe(value)}")


def per_gradient_row(factor: Tensor, gradient: TensorBlock) -> Tensor:
    """Line up a tensor that has the parent's axes with the rows and axes of a gradient."""
    extra = (1,) * (len(gradient.shape) - factor.ndim)
    return take(factor, 0, gradient._parent_rows).reshape(len(gradient), *extra, *factor.shape[1:])


def require_first_order(block: TensorBlock) -> None:
    """Refuse nested gradients, whose rule under a non-linear function needs rows they lack."""
    for name, gradient in block.gradients():
        if gradient._gradients:
            raise InvalidArgument(
                f"gradient {name!r} has gradients of its own, which only linear operations carry; "
                f"drop it with remove_gradients, or rebuild it without {gradient.gradients_list()}"
            )


def add(block: TensorBlock, other: Operand) -> TensorBlock:
    """Return `block + other`."""
    return _combine(block, other, lambda a, b: a + b)


def subtract(block: TensorBlock, other: Operand) -> TensorBlock:
    """Return `block - other`."""
    return _combine(block, other, lambda a, b: a - b)


def multiply(block: TensorBlock, other: Operand) -> TensorBlock:
    """Return `block * other`."""
    if not isinstance(other, TensorBlock):
        return block._transform(lambda values: values * other)
    a, b = block.values, other.values
    require_same_metadata(block, other)
    return chain(
        block,
        a * b,
        lambda da, name: (
            da.values * per_gradient_row(b, da)
            + other.gradient(name).values * per_gradient_row(a, da)
        ),
    )


def divide(block: TensorBlock, other: Operand) -> TensorBlock:
    """Return `block / other`."""
    if not isinstance(other, TensorBlock):
        return block._transform(lambda values: values / other)
    require_same_metadata(block, other)
    quotient = block.values / other.values
    return chain(
        block,
        quotient,
        lambda da, name: (
            (da.values - other.gradient(name).values * per_gradient_row(quotient, da))
            / per_gradient_row(other.values, da)
        ),
    )


def divide_into(block: TensorBlock, numerator: Scalar) -> TensorBlock:
    """Return `numerator / block`."""
    quotient = numerator / block.values
    return chain(
        block, quotient, lambda g, _: g.values * per_gradient_row(-quotient / block.values, g)
    )


def power(block: TensorBlock, exponent: Scalar) -> TensorBlock:
    """Return `block ** exponent`."""

    def rule(gradient: TensorBlock, _: str) -> Tensor:
        lowered = exponent - 1 + (exponent == 0)  # x**0 is flat even at 0, where x**-1 is infinite
        return gradient.values * per_gradient_row(exponent * block.values**lowered, gradient)

    return chain(block, block.values**exponent, rule)


def absolute(block: TensorBlock) -> TensorBlock:
    """Return `abs(block)`, whose slope at 0 is taken to be 0."""

    def rule(gradient: TensorBlock, _: str) -> Tensor:
        slope = gradient.values * per_gradient_row(block.values.sgn().conj(), gradient)
        return slope.real.clone() if slope.is_complex() else slope

    return chain(block, block.values.abs(), rule)


def dot(block: TensorBlock, other: TensorBlock) -> TensorBlock:
    """Contract the properties of two blocks. The samples of `other` become the properties."""
    require_same_labels(block.properties, other.properties, "properties")
    if other.components:
        raise InvalidArgument(
            f"the second map must have no components, got {other._component_names}; "
            "use components_to_properties"
        )
    if other.gradients_list():
        raise InvalidArgument(
            f"the second map must have no gradients, got {other.gradients_list()}; "
            "use remove_gradients"
        )
    weights = other.values.T
    return block._transform(lambda values: values @ weights, other.samples)


def _combine(
    block: TensorBlock, other: Operand, function: Callable[[Tensor, Scalar], Tensor]
) -> TensorBlock:
    """Add or subtract, which treats gradients of any order as it treats values."""
    if not isinstance(other, TensorBlock):
        values = function(block.values, other)
        gradients = block._each_gradient(lambda gradient: gradient.to(values, copy=True))
        return block._replace(values, gradients=gradients)
    require_same_metadata(block, other)
    gradients = {name: _combine(g, other.gradient(name), function) for name, g in block.gradients()}
    return block._replace(function(block.values, other.values), gradients=gradients)


def chain(
    block: TensorBlock, values: Tensor, rule: Callable[[TensorBlock, str], Tensor]
) -> TensorBlock:
    """Return a block with new values, and with `rule(gradient, name)` for each gradient."""
    require_first_order(block)
    gradients = {name: g._replace(rule(g, name).to(values.dtype)) for name, g in block.gradients()}
    return block._replace(values, gradients=gradients)
