import gc
import io
import re
import shutil

import mlx.core as mx

import lucid
from lucid import nn
from lucid._core.dispatch.running import read


def test_it_lists_pending_ops_without_evaluating(evaluations):
    x = lucid.tensor([[1.0, 2.0, 3.0]] * 2)
    explanation = lucid.explain((x * x).T.to(lucid.int8))
    assert str(explanation).splitlines() == [
        "3 pending ops, producing 30 B",
        "  v0 = evaluated         float32[2, 3], 24 B",
        "  v1 = Multiply(v0, v0)  float32[2, 3], 24 B",
        "  v2 = Transpose(v1)     float32[3, 2], 24 B",
        "  v3 = AsType(v2)        int8[3, 2], 6 B",
    ]
    assert (explanation.ops, explanation.nbytes) == (["Multiply", "Transpose", "AsType"], 30)
    assert not evaluations


def test_an_evaluated_tensor_has_nothing_pending(device):
    assert str(lucid.explain(lucid.ones(500).eval())) == "nothing is pending: float32[500], 2 kB"


def test_a_long_graph_is_shortened_as_text_and_whole_as_a_picture():
    x = lucid.tensor([1.0])
    for _ in range(100):
        x = x * x
    explanation = lucid.explain(x)
    assert "... 41 more" in str(explanation)
    assert explanation.dot.count("Multiply") == 100
    assert "v99 -> v100;" in explanation.dot
    picture = explanation._repr_svg_()
    assert "<svg" in picture if shutil.which("dot") else picture is None


def test_a_graph_that_mlx_cannot_export_still_shows_its_ops():
    result = lucid.linalg.det(lucid.eye(5)) + 1
    assert {"LUF", "Add"} <= set(lucid.explain(result).ops)
    assert result.item() == 2


def test_a_model_with_a_fused_kernel_has_sizes(device, evaluations):
    activation = lucid.custom_op(mx.compile(lambda x: mx.erf(x) * x))
    first, last = (nn.Linear(*sizes, bias=False) for sizes in ((8, 16), (16, 3)))
    x = lucid.ones(2, 5, 8)
    lucid.eval(first, last, x)
    evaluations.clear()
    explanation = lucid.explain(last(activation(first(x))))
    assert re.search(r"= Compiled\(v\d+\) +float32\[2, 5, 16\], 640 B", str(explanation))
    products = re.findall(r"= Matmul\(.*?\) +float32\[.*\], (\d+) B", str(explanation))
    assert products == ["640", "120"]
    assert explanation.nbytes >= 640 + 640 + 120
    assert not evaluations


def test_sizes_that_are_worked_out_are_those_that_mlx_reports():
    model = nn.TransformerEncoderLayer(8, 2, 12, dropout=0.0, activation="gelu")
    x = lucid.randn(3, 5, 8)
    lucid.eval(model, x)

    def sizes(result):
        steps = lucid.explain(result)._steps
        return [each[1:] for step in steps for each in step.outputs if each.dtype]

    result = model(x)
    reported = set(sizes(result))
    worked_out = sizes(lucid.custom_op(mx.contiguous)(result))  # which MLX cannot export
    assert len(worked_out) > 30
    assert set(worked_out) <= reported | {(None, *each[1:]) for each in reported}


def sized_steps(result):
    return [(step.op, *step.outputs[0][1:]) for step in lucid.explain(result)._steps]


def test_a_compiled_model_has_sizes_without_a_tape(device):
    sizes = [(8, 16), (16, 12), (12, 3)]
    first, second, last = (nn.Linear(*each, bias=False) for each in sizes)
    model, x = lucid.compile(nn.Sequential(first, nn.SiLU(), second, last)), lucid.ones(5, 8)
    lucid.eval(first, second, last, x)
    with lucid.no_grad():
        steps = sized_steps(model(x))
    assert [shape for op, shape, *_ in steps if op == "Matmul"] == [(5, 16), (5, 12), (5, 3)]
    assert [shape for op, shape, *_ in steps if op.startswith("Compiled")] == [(5, 16)]


def test_each_call_of_a_compiled_function_has_steps_of_its_own():
    activation = lucid.custom_op(mx.compile(lambda x: mx.erf(x) * x, shapeless=True))
    wide = activation(lucid.tensor([[1.0, 2.0, 3.0]]))
    steps = sized_steps(activation(wide.sum(1)))
    assert [shape for op, shape, *_ in steps if op.startswith("Compiled")] == [(1, 3), (1,)]


def test_a_compiled_function_keeps_no_data_for_it(unfused):
    function = lucid.compile(lambda x: x.exp().sin() + 1)
    gc.collect()
    before = lucid.get_active_memory()
    assert function(lucid.zeros(2**20)).sum().item() > 0
    gc.collect()
    assert lucid.get_active_memory() - before < 2**20


def test_it_leaves_the_graph_as_it_was():
    hidden = lucid.tensor([1.0, 2.0]).cos()
    result = hidden.sin()
    lucid.explain(result)
    drawing = io.StringIO()
    mx.export_to_dot(drawing, read(hidden).array, read(result).array)
    assert drawing.getvalue().count('"Cos"') == 1
