"""TensorBlock: a tensor with labels on each axis, and its stored gradients."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, Self

import numpy as np
import numpy.typing as npt

from lucid._core import Tensor, snapshot
from lucid._core.base import devices, dtypes
from lucid._core.base.errors import InvalidArgument, InvalidType, MissingAttribute
from lucid._core.base.limits import Shape
from lucid._files.access import located
from lucid._ops.basics.from_data import as_tensor
from lucid.labeled._arguments import as_list, expect, operation
from lucid.labeled._differences import identical, passes, require_same_blocks, require_same_labels
from lucid.labeled._format import BlockRecord, LabelsRecord, read_block
from lucid.labeled._labels import Labels
from lucid.labeled._stored import Stored


class TensorBlock(Stored):
    """Values of shape `(samples, *components, properties)`, with `Labels` for each axis.

    Args:
        values: A tensor, which is shared and keeps its autograd history, or data to copy into one.
        samples: The labels of the first axis.
        components: One-column labels for each middle axis.
        properties: The labels of the last axis.

    Raises:
        InvalidArgument: If the shape of `values` does not fit the labels.

    Example:
        >>> samples = lucid.Labels(["system", "atom"], [[0, 0], [0, 1], [1, 0]])
        >>> block = lucid.TensorBlock(lucid.zeros(3, 2), samples, [], lucid.Labels.range("n", 2))
        >>> block.shape, block.samples.names
        ((3, 2), ['system', 'atom'])
    """

    __slots__ = (
        "_components",
        "_gradients",
        "_properties",
        "_samples",
        "_sealed",
        "_shape",
        "_values",
    )

    @operation
    def __init__(
        self, values: Any, samples: Labels, components: Sequence[Labels], properties: Labels
    ) -> None:
        listed = as_list(components, Labels, "components")
        for component in listed:
            if len(component.names) != 1 or not len(component):
                raise InvalidArgument(
                    f"a component needs one name and at least one entry, got {component.names} "
                    f"with {len(component)} entries"
                )
        self._assign(as_tensor(values), samples, listed, properties, {})
        if len(set(self._component_names)) < len(listed):
            raise InvalidArgument(f"component names must be distinct, got {self._component_names}")
        expected = tuple(map(len, (samples, *listed, properties)))
        if self._shape != expected:
            raise InvalidArgument(
                f"values of shape {self._shape} do not fit the labels, which give "
                f"(samples, *components, properties) = {expected}"
            )

    @property
    def values(self) -> Tensor:
        """The data. Write into it with `block.values[...] = new`."""
        if self._values.shape != self._shape:
            raise InvalidArgument(
                f"the values of a block were changed in place to shape {self._values.shape}, "
                f"but its labels are for shape {self._shape}"
            )
        return self._values

    @values.setter
    def values(self, values: Tensor) -> None:
        if values is not self._values:  # `block.values += 1` assigns the same tensor back
            raise MissingAttribute("a block keeps its tensor; write `block.values[...] = new`")

    @property
    def samples(self) -> Labels:
        """The labels of the first axis."""
        return self._samples

    @property
    def components(self) -> list[Labels]:
        """The labels of each middle axis."""
        return list(self._components)

    @property
    def properties(self) -> Labels:
        """The labels of the last axis."""
        return self._properties

    @property
    def shape(self) -> Shape:
        """The shape of the values."""
        return self._shape

    @property
    def dtype(self) -> dtypes.dtype:
        """The dtype of the values and of every gradient."""
        return self._values.dtype

    @property
    def device(self) -> devices.device:
        """The device of the values and of every gradient."""
        return self._values.device

    @operation
    def add_gradient(self, parameter: str, gradient: TensorBlock) -> None:
        """Store the derivative of the values with respect to `parameter`.

        The gradient's first sample dimension, `sample`, holds row positions in this block. Its
        components end with this block's, and its properties, dtype and device are this block's.

        Args:
            parameter: A name for what the derivative is taken by, such as `"positions"`.
            gradient: The derivative, as a block.

        Example:
            >>> from lucid import labeled
            >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
            >>> block.add_gradient("strain", labeled.zeros_like_block(block))
            >>> block.gradient("strain").shape
            (2, 2)
        """
        expect(parameter, str, "parameter")
        if self._sealed:
            raise InvalidArgument(
                "a block inside a map or another block takes no new gradients; "
                "add them to block.copy(deep=False)"
            )
        if parameter in self._gradients:
            raise InvalidArgument(f"this block already has a gradient {parameter!r}")
        require_same_storage(self, gradient, "a block and its gradient")
        require_same_labels(
            self._properties, gradient._properties, "properties of the block and the gradient"
        )
        extra = len(gradient._components) - len(self._components)
        if extra < 0:
            raise InvalidArgument(
                f"the gradient's components must end with the block's {self._component_names}, "
                f"got {gradient._component_names}"
            )
        for mine, theirs in zip(self._components, gradient._components[extra:], strict=True):
            require_same_labels(mine, theirs, "last components of the block and the gradient")
        if gradient._samples.names[:1] != ["sample"]:
            raise InvalidArgument(
                f"a gradient's first sample name must be 'sample', got {gradient._samples.names}"
            )
        rows = gradient._parent_rows
        for row in rows[(rows < 0) | (rows >= len(self))][:1]:
            raise InvalidArgument(
                f"the gradient refers to sample {row}, but the block has {len(self)} samples; "
                "'sample' holds row positions, counted from 0"
            )
        self._gradients[parameter] = gradient._replace()._seal()

    @operation
    def gradient(self, parameter: str) -> TensorBlock:
        """Return the stored gradient with respect to `parameter`."""
        expect(parameter, str, "parameter")
        if parameter not in self._gradients:
            raise InvalidArgument(
                f"there is no gradient {parameter!r}; this block has {self.gradients_list()}"
            )
        return self._gradients[parameter]

    def has_gradient(self, parameter: str) -> bool:
        """Tell whether a gradient with respect to `parameter` is stored."""
        return parameter in self._gradients

    def gradients_list(self) -> list[str]:
        """Return the parameters of the stored gradients."""
        return list(self._gradients)

    def gradients(self) -> Iterator[tuple[str, TensorBlock]]:
        """Yield each parameter with its gradient."""
        return iter(list(self._gradients.items()))

    def copy(self, deep: bool = True) -> TensorBlock:
        """Return a new block, with independent values if `deep`. Autograd sees through the copy.

        Args:
            deep: If false, the new block shares the values of this one.

        Example:
            >>> block = lucid.labeled.block_from_array([[1.0]])
            >>> _ = block.copy().values.zero_()
            >>> block.values
            tensor([[1.]])
        """
        return self._transform(lambda values: values.clone()) if deep else self._replace()

    @operation
    def to(self, *args: Any, **kwargs: Any) -> TensorBlock:
        """Return a block with values and gradients moved or cast, as `Tensor.to` does it.

        Args:
            *args: A device, a dtype, or both.
            **kwargs: `device`, `dtype`, `copy` or `non_blocking`.

        Example:
            >>> lucid.labeled.block_from_array([[1.0]]).to(lucid.float16).dtype
            lucid.float16
        """
        return self._transform(lambda values: values.to(*args, **kwargs))

    def __len__(self) -> int:
        return self._shape[0]

    def __repr__(self) -> str:
        lines = [
            f"TensorBlock of shape {self._shape}, {self.dtype.name} on {self.device}",
            f"samples ({len(self)}): {self._samples.names}",
            f"components ({', '.join(map(str, self._shape[1:-1]))}): {self._component_names}",
            f"properties ({self._shape[-1]}): {self._properties.names}",
            f"gradients: {self.gradients_list()}",
        ]
        return "\n    ".join(lines)

    @operation
    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorBlock):
            return NotImplemented
        return passes(require_same_blocks, self, other, identical)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = (self.values, self._samples, self.components, self._properties)
        return type(self), arguments, self._gradients

    def __setstate__(self, gradients: dict[str, TensorBlock]) -> None:
        for parameter, gradient in gradients.items():
            self.add_gradient(parameter, gradient)

    def _assign(
        self,
        values: Tensor,
        samples: Labels,
        components: Sequence[Labels],
        properties: Labels,
        gradients: dict[str, TensorBlock],
    ) -> None:
        self._values, self._shape = values, values.shape
        self._samples, self._components, self._properties = samples, tuple(components), properties
        self._gradients = {name: gradient._seal() for name, gradient in gradients.items()}
        self._sealed = False

    def _replace(
        self,
        values: Tensor | None = None,
        *,
        samples: Labels | None = None,
        components: Sequence[Labels] | None = None,
        properties: Labels | None = None,
        gradients: dict[str, TensorBlock] | None = None,
    ) -> TensorBlock:
        """Return a new block with some parts replaced. The caller makes sure that they fit."""
        block = object.__new__(TensorBlock)
        block._assign(
            self.values if values is None else values,
            self._samples if samples is None else samples,
            self._components if components is None else components,
            self._properties if properties is None else properties,
            self._gradients if gradients is None else gradients,
        )
        return block

    def _seal(self) -> Self:
        """Refuse further gradients, which would break what the owner has checked."""
        self._sealed = True
        return self

    def _each_gradient(
        self, change: Callable[[TensorBlock], TensorBlock]
    ) -> dict[str, TensorBlock]:
        return {name: change(gradient) for name, gradient in self._gradients.items()}

    def _transform(
        self, change: Callable[[Tensor], Tensor], properties: Labels | None = None
    ) -> TensorBlock:
        """Apply one function to the values and to every gradient, however deeply nested."""
        gradients = self._each_gradient(lambda gradient: gradient._transform(change, properties))
        return self._replace(change(self.values), properties=properties, gradients=gradients)

    def __lucid_tensors__(self) -> Iterator[Tensor]:
        """Yield every tensor held, for `lucid.eval`."""
        yield self._values
        for gradient in self._gradients.values():
            yield from gradient.__lucid_tensors__()

    @property
    def _component_names(self) -> list[str]:
        return [component._names[0] for component in self._components]

    @property
    def _parent_rows(self) -> npt.NDArray[np.int32]:
        """For a gradient, the row of its parent that each of its rows belongs to."""
        return self._samples.values[:, 0]

    @classmethod
    def _read(cls, stream: IO[bytes]) -> Self:
        return cls._from_record(read_block(stream))

    @classmethod
    def _from_record(cls, record: BlockRecord, properties: Labels | None = None) -> Self:
        if properties is None:
            properties = _labels_from(record.properties, "properties")
        samples = _labels_from(record.samples, "samples")
        components = [_labels_from(component, "components") for component in record.components]
        block = cls(record.values, samples, components, properties)
        for name, gradient in record.gradients.items():
            with located(f"gradient {name!r}"):
                block.add_gradient(name, cls._from_record(gradient, properties))
        return block

    def _record(self) -> BlockRecord:
        if self.dtype in (dtypes.bfloat16, dtypes.int4):
            wider = dtypes.numpy_dtype(self.dtype)
            raise InvalidType(f".mts has no {self.dtype.name}; cast first, with .to(lucid.{wider})")
        return BlockRecord(
            snapshot(self.values),
            self._samples._record(),
            [component._record() for component in self._components],
            self._properties._record(),
            {name: gradient._record() for name, gradient in self._gradients.items()},
        )


def require_same_storage(first: TensorBlock, second: TensorBlock, what: str) -> None:
    """Raise unless two blocks have one dtype and one device."""
    if first.dtype is not second.dtype or first.device is not second.device:
        raise InvalidArgument(
            f"{what} must share a dtype and a device, got {first.dtype} on '{first.device}' and "
            f"{second.dtype} on '{second.device}'; convert with .to(device, dtype)"
        )


def _labels_from(record: LabelsRecord, axis: str) -> Labels:
    with located(axis):
        return Labels(*record)
