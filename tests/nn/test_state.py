"""Filling a module that was built on "meta", and `assign=True` in general."""

import copy
import pickle

import pytest

import lucid
from lucid import nn

IDS = [[1, 5, 2], [0, 7, 7]]


class Model(nn.Module):
    def __init__(self, tied=False):
        super().__init__()
        self.embed = nn.Embedding(8, 4)
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)  # it never calls `out_proj`
        self.norm = nn.RMSNorm(4)
        self.head = nn.Linear(4, 8)
        if tied:
            self.head.weight = self.embed.weight

    def forward(self, ids):
        x = self.embed(ids)
        return self.head(self.norm(self.attention(x, x, x)[0]))


def on_meta(**settings):
    with lucid.device("meta"):
        return Model(**settings)


def opened(model, tmp_path, device="cpu"):
    lucid.save(dict(model.state_dict()), tmp_path / "model.safetensors")
    return lucid.open(tmp_path / "model.safetensors", device=device)


def test_seventy_billion_parameters_take_no_memory_and_no_random_numbers():
    memory, state = lucid.get_active_memory(), lucid.get_rng_state().tolist()
    with lucid.device("meta"):
        layers = [nn.TransformerEncoderLayer(8192, 64, 36864) for _ in range(80)]
        model = nn.Sequential(nn.Embedding(300_000, 8192, padding_idx=0), *layers)
    for name in set(nn.init.__all__) - {"calculate_gain", "constant_", "dirac_", "sparse_"}:
        getattr(nn.init, name)(model[0].weight)
    nn.init.dirac_(model[0].weight[:, :, None])
    nn.init.sparse_(model[0].weight, 0.5)
    assert sum(each.numel() for each in model.parameters()) > 70e9
    assert all(each.is_meta for each in model.bfloat16().parameters())
    assert lucid.get_active_memory() <= memory + 2**16
    assert lucid.get_rng_state().tolist() == state


def test_assign_fills_a_model(device):
    source, model = Model(), on_meta()
    model.norm.requires_grad_(False)
    before = list(model.parameters())
    model.load_state_dict(source.state_dict(), assign=True)
    assert all(
        x is y and x.device is device for x, y in zip(before, model.parameters(), strict=True)
    )
    assert [name for name, x in model.named_parameters() if not x.requires_grad] == ["norm.weight"]
    ids = lucid.tensor(IDS)
    lucid.testing.assert_close(model(ids), source(ids))
    model(ids).sum().backward()
    assert model.head.bias.grad.tolist() == [6] * 8 and source.head.bias.grad is None


def test_assign_can_swap_and_shares_no_later_write():
    model = nn.LayerNorm(2)
    model.load_state_dict({"weight": model.bias, "bias": model.weight}, assign=True)
    assert (model.weight.tolist(), model.bias.tolist()) == ([0, 0], [1, 1])
    state = {"weight": lucid.ones(2), "bias": lucid.zeros(4)[2:]}
    model.load_state_dict(state, assign=True)
    state["weight"] += 1
    model.bias.detach().add_(5)
    assert (model.weight.tolist(), state["bias"].tolist()) == ([1, 1], [0, 0])


def test_copying_into_meta_raises():
    model = on_meta()
    with pytest.raises(lucid.InvalidArgument, match=r"'head.bias': .*assign=True"):
        model.load_state_dict(Model().state_dict())
    with pytest.raises(lucid.InvalidArgument, match=r"'head.bias': .*no values"):
        Model().load_state_dict(model.state_dict())
    assert not any(model.load_state_dict(on_meta().state_dict()))


@pytest.mark.parametrize("run", [lambda f: f, lucid.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("left", [*Model().state_dict(), "all"])
def test_a_model_with_a_tensor_left_on_meta_does_not_run(left, run):
    state, model = {} if left == "all" else Model().state_dict(), on_meta()
    state.pop(left, None)
    model.load_state_dict(state, strict=False, assign=True)
    with pytest.raises(lucid.LucidError, match="'meta'"):
        run(model)(lucid.tensor(IDS))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("left", ["running_mean", "running_var"])
def test_nor_does_one_with_such_a_buffer(left, training):
    norm = nn.BatchNorm1d(2).train(training)
    setattr(norm, left, lucid.ones(2, device="meta"))
    with pytest.raises(lucid.InvalidArgument, match="'meta' has no values"):
        norm(lucid.randn(3, 2))


def test_a_counter_that_the_state_may_lack_starts_at_zero(device):
    state, norm = nn.BatchNorm1d(2).state_dict(), nn.BatchNorm1d(2, device="meta")
    del state["num_batches_tracked"]
    norm.load_state_dict(state, assign=True)
    norm(lucid.randn(3, 2))
    assert norm.num_batches_tracked.item() == 1 and norm.num_batches_tracked.device is device


@pytest.mark.parametrize(
    ("head", "stays_tied"),
    [(None, True), (lucid.detach, True), (lucid.clone, True), (lucid.neg, False)],
)
def test_a_tie_survives_unless_the_state_has_two_values(head, stays_tied):
    state, model = Model(tied=True).state_dict(), on_meta(tied=True)
    table = state.pop("head.weight")
    if head:
        state["head.weight"] = head(table)
    model.load_state_dict(state, strict=bool(head), assign=True)
    assert (model.head.weight is model.embed.weight) == stays_tied
    assert model.embed.weight.equal(table) and model.head.weight.requires_grad
    assert model.head.weight.equal(state.get("head.weight", table))


def test_a_failure_leaves_the_model_on_meta_and_tied():
    model = on_meta(tied=True)
    with pytest.raises(lucid.InvalidArgument, match="extra"):
        model.load_state_dict({**Model().state_dict(), "extra": lucid.ones(1)}, assign=True)
    assert model.head.weight is model.embed.weight
    assert all(each.is_meta and each.requires_grad for each in model.parameters())


@pytest.mark.usefixtures("unfused")
@pytest.mark.parametrize("run", [lambda f: f, lucid.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("grad", [True, False])
def test_deferred_weights_are_read_once_when_they_are_first_used(device, tmp_path, run, grad):
    source, model, ids = Model(), on_meta(), lucid.tensor(IDS)
    state, start = opened(source, tmp_path, "cpu"), lucid.get_bytes_read()
    model.load_state_dict(state, assign=True)
    with pytest.raises(lucid.InvalidArgument):
        model.load_state_dict({})  # undoing must not load anything either
    call = run(model.to(device))
    assert lucid.get_bytes_read() == start
    for _ in range(3):
        with lucid.set_grad_enabled(grad):
            result = call(ids)
        assert lucid.explain(result).bytes_to_read in (None, 0)
        lucid.testing.assert_close(result, source(ids))
        assert lucid.get_bytes_read() - start == sum(x.nbytes for x in model.parameters())


def test_calling_a_layer_loads_only_its_own_weights(tmp_path):
    model = on_meta()
    model.load_state_dict(opened(Model(), tmp_path), assign=True)
    start = lucid.get_bytes_read()
    model.norm(lucid.ones(4)).eval()
    assert lucid.get_bytes_read() - start == 16


def test_to_meta_and_back_with_to_empty(device):
    model = Model(tied=True)
    model(lucid.tensor(IDS)).sum().backward()
    model.to("meta")
    assert all(each.is_meta and each.grad.is_meta for each in model.parameters())
    with pytest.raises(lucid.InvalidArgument, match="to_empty"):
        model.to(device)
    assert model.to_empty(device=device, recurse=False).head.weight.is_meta
    model.to_empty(device=device).head.reset_parameters()
    assert all(each.device is device and each.requires_grad for each in model.parameters())
    assert model.head.weight is model.embed.weight and model.embed.weight.any()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_meta_model_can_be_copied(duplicate):
    twin = duplicate(on_meta(tied=True).half())
    weight = twin.head.weight
    assert weight is twin.embed.weight and type(weight) is nn.Parameter and weight.requires_grad
    assert (weight.shape, weight.dtype, weight.device) == ((8, 4), lucid.float16, "meta")


def test_a_training_step_runs_on_meta():
    model = on_meta()
    optimizer = lucid.optim.AdamW(model.parameters())
    for _ in range(2):
        ids = lucid.tensor(IDS, device="meta")
        nn.functional.cross_entropy(model(ids).flatten(0, 1), ids.flatten()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        lucid.eval(model, optimizer)
    assert all(x.grad.is_meta and x.grad.shape == x.shape for x in model.parameters())
    model.load_state_dict(Model().state_dict(), assign=True)
    assert all(each.grad is None for each in model.parameters())
