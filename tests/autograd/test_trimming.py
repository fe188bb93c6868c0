"""The tape keeps only what a derivative reads, and gradients stay the same."""

import pytest

import lucid
from lucid import nn
from lucid._core.autograd.trimming import trim
from lucid._core.dispatch import running
from lucid._core.dispatch.steps import KernelNode
from tests.support.replayed import CASES, as_function, assert_same, tensor_specs

DIFFERENTIABLE = [
    case
    for case in CASES
    if case.options.grad and tensor_specs(case) and "float32" in case.options.dtypes
]


@pytest.mark.parametrize("case", DIFFERENTIABLE, ids=repr)
def test_no_gradient_of_the_table_changes(case, monkeypatch, fresh_plans):
    def outcome():
        lucid.manual_seed(0)
        try:
            return as_function(case, lucid.clone)(*case.tensors(lucid, "float32", 0))
        except lucid.LucidError:
            return []

    expected = outcome()
    monkeypatch.setattr(running, "TRIMMED_BYTES", 0)
    monkeypatch.setattr(KernelNode, "trim", lambda node: (trim(node), trim(node)))
    assert_same(outcome(), expected)


def test_frozen_layers_keep_no_activations(device):
    layer, x = nn.Linear(256, 256).requires_grad_(False), lucid.ones(256, 256, requires_grad=True)
    lucid.eval(layer, x, [layer(x) * 0.5 for _ in range(3)])
    lucid.synchronize()
    start, y = lucid.get_active_memory(), x
    for _ in range(10):
        y = (layer(y) * 0.5).eval()
    lucid.synchronize()
    assert lucid.get_active_memory() - start < 4 * x.nbytes
    (grad,) = lucid.autograd.grad(y.sum(), x)
    expected = lucid.linalg.matrix_power(layer.weight * 0.5, 10).sum(0).expand(256, 256)
    lucid.testing.assert_close(grad, expected, rtol=1e-3, atol=1e-9)
