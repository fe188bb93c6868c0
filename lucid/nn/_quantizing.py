"""Swapping the layers of a model for quantised ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from lucid._core import pieces
from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument, InvalidType, warn
from lucid._core.kernels.quantization import Scheme
from lucid._ops.basics.evaluation import eval
from lucid._ops.linalg import quantized
from lucid._ops.shapes.join import cat
from lucid._tensor import Tensor
from lucid.nn._embedding import Embedding
from lucid.nn._linear import Linear
from lucid.nn._module import Module
from lucid.nn._quantized import Quantized, QuantizedEmbedding, QuantizedLinear

Model = TypeVar("Model", bound=Module)
_Predicate = Callable[[str, Module], bool | Mapping[str, Any]]

# What a subclass may define and still be swapped. Python adds the last two.
_NOT_USED_IN_A_CALL = {
    "__init__",
    "reset_parameters",
    "extra_repr",
    "__repr__",
    "__dict__",
    "__weakref__",
}


class _Job(NamedTuple):
    """One weight, and every place in the model that holds a layer with it."""

    scheme: Scheme
    paths: list[str]


@op(planned=False)
def quantize(
    model: Model,
    bits: int | None = None,
    group_size: int | None = None,
    mode: str = "affine",
    predicate: Callable[[str, Module], bool | Mapping[str, Any]] | None = None,
) -> Model:
    """Swap the `Linear` and `Embedding` layers of a model for quantised ones, and return it.

    Layers that share a weight go on sharing it. Weights from `lucid.open` are read a piece at a
    time. A layer stays as it is if it has methods of its own, such as `forward`, holds further
    tensors or modules, or is an embedding with `max_norm`. A failure changes nothing.

    Args:
        model: Changed in place.
        bits: Per element; by default 4. `lucid.quantize` lists the choices.
        group_size: How many elements share a scale; by default 64. It must divide each layer's
            input features.
        mode: How values are coded, as in `lucid.quantize`.
        predicate: `predicate(name, layer)` returns False to leave a layer, True to quantise it,
            or a dict of `bits`, `group_size` and `mode` for that layer alone.

    Returns:
        The model; or a new layer, if `model` is itself one that is swapped.

    Raises:
        InvalidArgument: If `group_size` does not divide a layer, or a weight is not finite.

    Example:
        >>> from lucid import nn
        >>> model = nn.Sequential(nn.Linear(64, 10), nn.ReLU(), nn.Linear(10, 2))
        >>> nn.quantize(model, predicate=lambda name, layer: layer.in_features % 64 == 0)[0]
        QuantizedLinear(in_features=64, out_features=10, bits=4, group_size=64)
    """
    if not isinstance(model, Module):
        raise InvalidType(f"expected a Module, got {describe(model)}; see lucid.quantize")
    twins: dict[str, Quantized] = {}  # all are made before any is put in, as packing may fail
    for scheme, paths in _jobs(model, quantized.scheme_for(bits, group_size, mode), predicate):
        layers = {path: cast(Linear | Embedding, model.get_submodule(path)) for path in paths}
        parts = _packed(layers[paths[0]].weight, scheme, paths[0])
        made = {layer: _counterpart(layer, parts, scheme) for layer in layers.values()}
        twins |= {path: made[layer] for path, layer in layers.items()}
    if "" in twins:
        return cast(Model, twins[""])
    for path, twin in twins.items():
        model.set_submodule(path, twin)
    return model


def _jobs(model: Module, default: Scheme, predicate: _Predicate | None) -> list[_Job]:
    """Decide on every layer, and raise for one that cannot be quantised."""
    users: defaultdict[int, list[tuple[str, Scheme | None]]] = defaultdict(list)
    for path, layer in model.named_modules(remove_duplicate=False):
        scheme = _scheme_of(path, layer, default, predicate) if _is_plain(layer) else None
        for name, parameter in layer.named_parameters(recurse=False, remove_duplicate=False):
            users[id(parameter)].append((path, scheme if name == "weight" else None))
    jobs = []
    for uses in users.values():
        paths, schemes = [path for path, _ in uses], {scheme for _, scheme in uses}
        if len(schemes) > 1:
            warn(
                f"quantize: {' and '.join(map(repr, paths))} share a weight but are not all to be "
                "quantised alike, so they are left as they are"
            )
        elif (scheme := schemes.pop()) is not None:
            weight = model.get_submodule(paths[0]).weight
            quantized.check_packable(weight, scheme, _weight_at(paths[0]))
            jobs.append(_Job(scheme, paths))
    return jobs


def _is_plain(layer: Module) -> bool:
    """Tell whether a quantised layer can do all that this one does."""
    base = Linear if isinstance(layer, Linear) else Embedding
    if not isinstance(layer, base) or (base is Embedding and layer.max_norm is not None):
        return False
    subclasses = [kind for kind in type(layer).__mro__ if kind not in base.__mro__]
    added = {name for kind in subclasses for name, x in vars(kind).items() if hasattr(x, "__get__")}
    if added - _NOT_USED_IN_A_CALL or {"forward", "_call_impl"} & vars(layer).keys():
        return False
    return {*layer._parameters, *layer._buffers, *layer._modules} <= {"weight", "bias"}


def _scheme_of(
    path: str, layer: Module, default: Scheme, predicate: _Predicate | None
) -> Scheme | None:
    answer = True if predicate is None else predicate(path, layer)
    if not isinstance(answer, Mapping):
        return default if answer else None
    if unknown := answer.keys() - set(Scheme._fields):
        raise InvalidArgument(
            f"the predicate may set bits, group_size and mode; for {path!r} it gave {unknown}"
        )
    mode = answer.get("mode", default.mode)
    inherited = default._asdict() if mode == default.mode else {}
    settings = {**inherited, **answer}
    return quantized.scheme_for(settings.get("bits"), settings.get("group_size"), mode)


def _packed(weight: Tensor, scheme: Scheme, path: str) -> list[Tensor]:
    """Quantise a weight now, so that nothing keeps it in memory afterwards."""
    made = []
    for piece in [weight] if weight.is_meta else pieces(weight):
        try:
            made.append(quantized.quantize(piece, *scheme))
        except InvalidArgument as error:
            raise InvalidArgument(f"{_weight_at(path)}: {error.args[0]}") from None
        eval(made[-1])
    parts = [cat(each) for each in zip(*made, strict=True)]
    eval(parts)
    return parts


def _counterpart(layer: Linear | Embedding, parts: list[Tensor], scheme: Scheme) -> Quantized:
    kind = QuantizedLinear if isinstance(layer, Linear) else QuantizedEmbedding
    twin = kind._for_layer(layer, parts, scheme)
    for name, value in vars(layer).items():  # its hooks, and whatever the model may read
        if name != "_compiled_call_impl":
            vars(twin).setdefault(name, value)
    return twin.train(layer.training)


def _weight_at(path: str) -> str:
    return repr(f"{path}.weight".lstrip("."))
