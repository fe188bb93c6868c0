import shutil

import lucid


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
