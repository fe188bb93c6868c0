import pytest

import lucid
from lucid import nn
from tests.support.peers import peer
from tests.support.table import FLOATS, Case, Fails, T, table_test

CASES = [
    Case("nn.init.constant_", T(2, 3), 1.5).using(dtypes=FLOATS, grad=0),
    *[Case(f"nn.init.{name}_", T(2, 3)).using(grad=0) for name in ("zeros", "ones", "eye")],
    *[
        Case("nn.init.calculate_gain", *args).using(dtypes=("float32",), variants=())
        for args in (["tanh"], ["relu"], ["selu"], ["leaky_relu"], ["leaky_relu", 0.2])
    ],
    Fails("nn.init.calculate_gain", "swish", match="relu"),
    Fails("nn.init.xavier_uniform_", T(3), match="two dimensions"),
    Fails("nn.init.orthogonal_", T(3), match="two dimensions"),
    Fails("nn.init.kaiming_normal_", T(3, 3), mode="fan", match="fan_in"),
    Fails("nn.init.trunc_normal_", T(3), a=1, b=0, match="a < b"),
    Fails("nn.init.trunc_normal_", T(3), a=30, b=31, match="standard deviations"),
]

test_table = table_test(CASES)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("uniform_", (-1, 3)),
        ("normal_", (1, 3)),
        ("trunc_normal_", (1, 2, 0, 6)),
        ("trunc_normal_", (0, 0.02)),
        ("trunc_normal_", (0, 1, 3, 4)),
        ("xavier_uniform_", (2,)),
        ("orthogonal_", (2,)),
        ("xavier_normal_", (2,)),
        ("kaiming_uniform_", (0.5,)),
        ("kaiming_normal_", (0, "fan_out", "tanh")),
    ],
)
def test_draws_have_pytorchs_distribution(name, args, device):
    torch, stats = peer("torch"), peer("scipy.stats")
    torch.manual_seed(0)
    parameter = nn.Parameter(lucid.empty(200, 30, 3))
    assert getattr(nn.init, name)(parameter, *args) is parameter
    expected = getattr(torch.nn.init, name)(torch.empty(200, 30, 3), *args)
    assert stats.ks_2samp(parameter.numpy().ravel(), expected.numpy().ravel()).pvalue > 1e-4
    twins = [
        getattr(nn.init, name)(lucid.empty(3, 3), *args, generator=lucid.Generator().manual_seed(5))
        for _ in range(2)
    ]
    assert lucid.equal(*twins)


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (4, 2, 2), (0, 3)])
def test_orthogonal_gives_orthonormal_vectors(shape, device):
    matrix = nn.init.orthogonal_(nn.Parameter(lucid.empty(shape)), 3).detach().flatten(1)
    products = matrix @ matrix.T if len(matrix) < matrix.shape[1] else matrix.T @ matrix
    lucid.testing.assert_close(products, 9 * lucid.eye(min(matrix.shape)))


def test_orthogonal_favours_no_sign():
    diagonal = nn.init.orthogonal_(lucid.empty(400, 400)).diagonal()
    assert 160 < (diagonal > 0).sum() < 240


@pytest.mark.parametrize(
    ("shape", "groups"), [((4, 3, 3), 1), ((6, 2, 2, 3), 2), ((2, 3, 1, 2, 3), 2)]
)
def test_dirac_and_fans_match_pytorch(shape, groups, device):
    def outcome(xp):
        init, weight = xp.nn.init, xp.nn.Parameter(xp.ones(shape))
        fans = (
            init._calculate_fan_in_and_fan_out(weight),
            init._calculate_correct_fan(weight, "FAN_OUT"),
        )
        return init.dirac_(weight, groups).tolist(), fans

    assert outcome(lucid) == outcome(peer("torch"))


def test_sparse_zeroes_other_rows_in_each_column(device):
    weight = lucid.nn.init.sparse_(lucid.empty(10, 400), 0.25, std=2)
    assert (weight == 0).sum(0).tolist() == [3] * 400
    assert (weight == 0).sum(1).min() > 80
    assert 1.9 < weight[weight != 0].std() < 2.1
