"""Sums of products over named or numbered dimensions. Each becomes a series of `matmul` calls."""

from __future__ import annotations

import itertools
import math
import string
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from lucid._core import Tensor
from lucid._core.api.arguments import as_int, as_ints, as_tensors, describe, resolve_dims
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.linalg.matmul import check_same_dtype, matmul

Label = str | int  # a letter, or a dimension under the ellipsis, counted from its end

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class _Term(NamedTuple):
    """A tensor with a label for each dimension."""

    tensor: Tensor
    labels: list[Label]

    def sizes(self) -> dict[Label, int]:
        return dict(zip(self.labels, self.tensor.shape, strict=True))

    def grouped(self, *groups: Sequence[Label]) -> Tensor:
        """Return the tensor with one dimension for each group of labels, in that order."""
        sizes = self.sizes()
        order = [self.labels.index(label) for group in groups for label in group if label in sizes]
        shape = tuple([math.prod([sizes.get(label, 1) for label in group]) for group in groups])
        tensor = self.tensor if order == sorted(order) else self.tensor.permute(order)
        return tensor if tensor.shape == shape else tensor.reshape(shape)


@op
def einsum(*args: Any) -> Tensor:
    """Sum products of elements as an equation says: `einsum("bij,bjk->bik", x, y)`.

    Letters missing from the output are summed over, a letter repeated within an operand takes
    a diagonal, and `...` stands for broadcast dimensions. Without `->`, the output has the letters
    that occur once, in alphabetical order. `einsum(x, [0, 1], y, [1, 2], [0, 2])` uses numbers
    for letters. Operands are contracted in pairs, the pair with the smallest result first.

    Args:
        *args: The equation and then the tensors, or each tensor followed by its list of numbers.

    Example:
        >>> x = lucid.tensor([[1, 2], [3, 4]])
        >>> lucid.einsum("ij,jk->ik", x, x).tolist()
        [[7, 10], [15, 22]]
        >>> lucid.einsum("ii", x)
        tensor(5)
    """
    equation, operands = _equation_and_operands(args)
    labels, output = _parse(equation, [operand.ndim for operand in operands])
    terms = [_diagonals(_Term(*each)) for each in zip(operands, labels, strict=True)]
    sizes = _label_sizes(terms)
    while len(terms) > 1:
        pairs = itertools.combinations(range(len(terms)), 2)
        needs = {pair: _still_needed(terms, pair, output) for pair in pairs}
        first, second = min(needs, key=lambda pair: math.prod([sizes[x] for x in needs[pair]]))
        terms[first] = _contract(terms[first], terms.pop(second), needs[first, second])
    tensor, names = terms[0]
    if summed := [dim for dim, label in enumerate(names) if label not in output]:
        tensor, names = tensor.sum(summed), [label for label in names if label in output]
    return tensor.permute([names.index(label) for label in output])


@op
def tensordot(a: Tensor, b: Tensor, dims: int | Sequence[Sequence[int]] | Tensor = 2) -> Tensor:
    """Contract the last `dims` dimensions of `a` with the first of `b`, or two lists of them.

    Args:
        a: A tensor. Its other dimensions come first in the result.
        b: A tensor of the same dtype. Its other dimensions follow.
        dims: How many dimensions to sum over, or a list of those of `a` and one of their partners.

    Example:
        >>> a, b = lucid.ones(2, 3, 4), lucid.ones(3, 4, 5)
        >>> lucid.tensordot(a, b).shape, lucid.tensordot(a, b, ([1], [0])).shape
        ((2, 5), (2, 4, 4, 5))
    """
    check_same_dtype(a, b)
    ours, theirs = _paired_dims(dims, a.ndim, b.ndim)
    partner = dict(zip(theirs, ours, strict=True))
    left = _Term(a, list(range(a.ndim)))
    right = _Term(b, [partner.get(dim, a.ndim + dim) for dim in range(b.ndim)])
    for dim, other in zip(ours, theirs, strict=True):
        if a.shape[dim] != b.shape[other] and 1 not in (a.shape[dim], b.shape[other]):
            raise InvalidArgument(
                f"dimension {dim} of shape {a.shape} and dimension {other} of shape {b.shape} "
                "are contracted, so their sizes must be equal"
            )
    output = [label for label in left.labels + right.labels if label not in ours]
    product = _contract(left, right, output, widens=False)
    return product.grouped(*[[label] for label in output])


@op
def inner(input: Tensor, other: Tensor) -> Tensor:
    """Contract the last dimensions of two tensors. With a 0-d tensor this is `input * other`.

    Example:
        >>> lucid.inner(lucid.ones(2, 4), lucid.ones(3, 4)).shape
        (2, 3)
    """
    if not input.ndim or not other.ndim:
        return input * other
    if input.shape[-1] != other.shape[-1]:
        raise InvalidArgument(f"shapes {input.shape} and {other.shape} must end in the same size")
    return tensordot(input, other, ([-1], [-1]))


def _contract(left: _Term, right: _Term, needed: Collection[Label], widens: bool = True) -> _Term:
    """Multiply two terms, and sum over the labels that are not needed afterwards."""
    ours, theirs = left.sizes(), right.sizes()
    summed = [x for x in ours if x not in needed and ours[x] == theirs.get(x) != 1]
    # As in PyTorch, small integers widen in a plain sum, but not on the way into a matrix product.
    keep_dtype = bool(summed) or not widens
    left, right = (_summed_to(term, {*needed, *summed}, keep_dtype) for term in (left, right))
    sizes = _label_sizes([left, right])
    batch = [x for x in left.labels if x in right.labels and x not in summed]
    rows = [x for x in left.labels if x not in right.labels]
    columns = [x for x in right.labels if x not in left.labels]
    labels = batch + rows + columns
    if not summed:
        singles = [[label] for label in labels]
        return _Term(left.grouped(*singles) * right.grouped(*singles), labels)
    singles = [[label] for label in batch]
    product = matmul(left.grouped(*singles, rows, summed), right.grouped(*singles, summed, columns))
    return _Term(product.reshape([sizes[label] for label in labels]), labels)


def _summed_to(term: _Term, kept: Collection[Label], keep_dtype: bool) -> _Term:
    tensor, labels = term
    dims = [dim for dim, label in enumerate(labels) if label not in kept]
    if not dims:
        return term
    remaining = [x for x in labels if x in kept]
    if all(tensor.shape[dim] == 1 for dim in dims):
        return _Term(tensor.squeeze(dims), remaining)
    return _Term(tensor.sum(dims, dtype=tensor.dtype if keep_dtype else None), remaining)


def _still_needed(terms: list[_Term], pair: tuple[int, int], output: list[Label]) -> set[Label]:
    elsewhere = [term.labels for index, term in enumerate(terms) if index not in pair]
    return {x for index in pair for x in terms[index].labels} & set(output).union(*elsewhere)


def _diagonals(term: _Term) -> _Term:
    """Return the term without repeated labels."""
    tensor, labels = term
    for second, label in enumerate(labels):
        if (first := labels.index(label)) != second:
            if tensor.shape[first] != tensor.shape[second]:
                raise InvalidArgument(
                    f"subscript {label!r} is repeated in one operand for the different sizes "
                    f"{tensor.shape[first]} and {tensor.shape[second]}"
                )
            others = [x for dim, x in enumerate(labels) if dim not in (first, second)]
            return _diagonals(_Term(tensor.diagonal(0, first, second), [*others, label]))
    return term


def _label_sizes(terms: list[_Term]) -> dict[Label, int]:
    sizes: dict[Label, int] = {}
    for label, size in (pair for term in terms for pair in term.sizes().items()):
        if sizes.get(label, 1) == 1:
            sizes[label] = size
        elif size not in (1, sizes[label]):
            name = f"subscript {label!r}" if isinstance(label, str) else "a dimension under '...'"
            raise InvalidArgument(
                f"{name} has the sizes {sizes[label]} and {size}, which cannot be broadcast"
            )
    return sizes


def _equation_and_operands(args: tuple[Any, ...]) -> tuple[str, list[Tensor]]:
    if len(args) < 2 or not isinstance(args[0], str | Tensor):
        raise InvalidType("expected an equation and its operands, as in ('ij,j->i', a, x)")
    if isinstance(args[0], str):
        listed = len(args) == 2 and isinstance(args[1], list | tuple)
        return args[0], as_tensors(args[1] if listed else args[1:])
    equation = ",".join(map(_spelled, args[1::2]))
    if len(args) % 2:
        return f"{equation}->{_spelled(args[-1])}", as_tensors(args[:-1:2])
    return equation, as_tensors(args[::2])


def _spelled(sublist: object) -> str:
    if not isinstance(sublist, list | tuple):
        raise InvalidType(f"expected a list of subscripts, got {describe(sublist)}")
    if any(x is not ... and not 0 <= as_int(x, "a subscript") < len(_LETTERS) for x in sublist):
        raise InvalidArgument(f"subscripts go from 0 to {len(_LETTERS) - 1}, got {sublist}")
    return "".join("..." if each is ... else _LETTERS[each] for each in sublist)


def _parse(equation: str, ranks: list[int]) -> tuple[list[list[Label]], list[Label]]:
    """Return the labels of each operand and those of the output."""
    inputs, arrow, result = equation.replace(" ", "").partition("->")
    texts = inputs.split(",")
    if len(texts) != len(ranks):
        raise InvalidArgument(f"{equation!r} describes {len(texts)} operands, got {len(ranks)}")
    labels = []
    for text, rank in zip(texts, ranks, strict=True):
        labels.append(_labels(text, rank - len(text.replace("...", ""))))
        if len(labels[-1]) != rank:
            raise InvalidArgument(f"subscripts {text!r} do not fit an operand of {rank} dimensions")
    counts = Counter(itertools.chain(*labels))
    if not arrow:
        once = [x for x, count in counts.items() if count == 1 and isinstance(x, str)]
        result = "..." + "".join(sorted(once))
    output = _labels(result, sum(isinstance(label, int) for label in counts))
    if len(set(output)) < len(output) or not counts.keys() >= set(output):
        raise InvalidArgument(
            f"the output subscripts {result!r} must be distinct and occur among {inputs!r}"
        )
    return labels, output


def _labels(text: str, ellipsis_rank: int) -> list[Label]:
    before, ellipsis, after = text.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise InvalidArgument(f"subscripts are letters and at most one '...', got {text!r}")
    return [*before, *range(-ellipsis_rank if ellipsis else 0, 0), *after]


def _paired_dims(dims: Any, left: int, right: int) -> tuple[Sequence[int], Sequence[int]]:
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if not isinstance(dims, list | tuple):
        count = as_int(dims, "dims")
        if not 0 <= count <= min(left, right):
            raise InvalidArgument(f"dims must be from 0 to {min(left, right)}, got {count}")
        return range(left - count, left), range(count)
    lists = [as_ints(each, "dims") for each in dims]
    if len(lists) != 2 or len(lists[0]) != len(lists[1]) or (lists[0] and not (left and right)):
        raise InvalidArgument(f"dims must be two equally long lists of dimensions, got {dims}")
    return resolve_dims(lists[0], left), resolve_dims(lists[1], right)
