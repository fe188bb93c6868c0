"""Loading data and taking training steps, beside hand-written MLX, `mlx.nn` and eager PyTorch.

`scale` multiplies the samples of an epoch and the batch of a step. A step uses Adam, evaluates
the loss, the parameters and the optimiser's state, and gives the loss. PyTorch always stays eager.
"""

import importlib

from benchmarks.cases._libraries import for_libraries, seeded

everywhere = for_libraries("lucid", "mlx", "torch")
SAMPLES, FEATURES, EPOCH_BATCH = 60_000, 784, 256
MLP_WIDTHS, MLP_BATCH = (784, 512, 256, 10), 128
WIDTH, HEADS, HIDDEN, TOKENS, SEQUENCES = 128, 4, 512, 64, 8


@for_libraries("lucid", "torch")
def shuffled_epoch(library, scale):
    """Every batch of 256 of 60,000 x 784, evaluated in turn. It gives the sum of the labels."""
    module = importlib.import_module(library)
    dataset = module.utils.data.TensorDataset(*map(module.tensor, _epoch_data(scale)))
    loader = module.utils.data.DataLoader(dataset, EPOCH_BATCH, shuffle=True)
    evaluate = getattr(module, "eval", lambda *tensors: None)

    def work():
        seen = []
        for features, labels in loader:
            evaluate(features, labels)
            seen.append(labels)
        total = module.cat(seen).sum()
        evaluate(total)
        return [total]

    return work


def shuffled_epoch_mlx(scale):
    mx = importlib.import_module("mlx.core")
    features, labels = map(mx.array, _epoch_data(scale))

    def work():
        order, seen = mx.random.permutation(len(labels)), []
        for start in range(0, len(labels), EPOCH_BATCH):
            rows = order[start : start + EPOCH_BATCH]
            batch = features[rows], labels[rows]
            mx.eval(batch)
            seen.append(batch[1])
        total = mx.concatenate(seen).sum()
        mx.eval(total)
        return [total]

    return work


@everywhere
def mlp_step(library, scale, compiled=False):
    """A 784-512-256-10 perceptron with cross-entropy, on a batch of 128."""
    if library == "mlx":
        return _mlx_step(_mlx_mlp, scale, compiled)
    return _module_step(library, _mlp, scale, compiled)


@everywhere
def mlp_step_compiled(library, scale):
    return mlp_step(library, scale, compiled=True)


@everywhere
def transformer_step(library, scale, compiled=False):
    """An encoder layer of width 128 with 4 heads and squared error, on 8 x 64 tokens."""
    if library == "mlx":
        return _mlx_step(_mlx_transformer, scale, compiled)
    return _module_step(library, _transformer, scale, compiled)


@everywhere
def transformer_step_compiled(library, scale):
    return transformer_step(library, scale, compiled=True)


def _epoch_data(scale):
    random, count = seeded(), SAMPLES * scale
    return random.random((count, FEATURES), dtype="float32"), random.integers(10, size=count)


def _mlp_data(scale):
    random, count = seeded(), MLP_BATCH * scale
    return random.random((count, MLP_WIDTHS[0]), dtype="float32"), random.integers(10, size=count)


def _transformer_data(scale):
    return seeded().standard_normal((2, SEQUENCES * scale, TOKENS, WIDTH), dtype="float32")


def _initial(shape):
    """Weights that depend on the shape alone, so that no names need to be matched up."""
    return (seeded(shape).standard_normal(shape, dtype="float32")) / shape[-1] ** 0.5


def _mlp_layers(nn):
    first, second, third, classes = MLP_WIDTHS
    linears = nn.Linear(first, second), nn.Linear(second, third), nn.Linear(third, classes)
    return nn.Sequential(linears[0], nn.ReLU(), linears[1], nn.ReLU(), linears[2])


def _mlp(nn, scale):
    return _mlp_layers(nn), nn.functional.cross_entropy, _mlp_data(scale)


def _transformer(nn, scale):
    layer = nn.TransformerEncoderLayer(WIDTH, HEADS, HIDDEN, 0.0, batch_first=True, norm_first=True)
    return layer, nn.functional.mse_loss, _transformer_data(scale)


def _module_step(library, build, scale, compiled):
    module = importlib.import_module(library)
    model, loss_of, batch = build(module.nn, scale)
    for name, param in model.named_parameters():
        param.data = module.tensor(_initial(tuple(param.shape)))
        if "in_proj" in name:  # MLX holds the query's, key's and value's parts separately
            param.data = module.cat([module.tensor(_initial((WIDTH, *param.shape[1:])))] * 3)
    optimizer = module.optim.Adam(model.parameters(), 1e-3)
    batch = [module.tensor(each) for each in batch]

    def step(inputs, targets):
        optimizer.zero_grad()
        loss = loss_of(model(inputs), targets)
        loss.backward()
        optimizer.step()
        return loss.detach()

    if compiled and library == "lucid":
        step = module.compile(step, state=[model, optimizer])

    def work():
        loss = step(*batch)
        if library == "lucid":
            module.eval(loss, model, optimizer)
        return [loss]

    return work


def _mlx_mlp(nn, scale):
    model = _mlp_layers(nn)
    return (
        model,
        lambda x, y: nn.losses.cross_entropy(model(x), y, reduction="mean"),
        _mlp_data(scale),
    )


def _mlx_transformer(nn, scale):
    layer = nn.TransformerEncoderLayer(WIDTH, HEADS, HIDDEN, norm_first=True)
    layer.attention = nn.MultiHeadAttention(WIDTH, HEADS, bias=True)
    return layer, lambda x, y: nn.losses.mse_loss(layer(x, None), y), _transformer_data(scale)


def _mlx_step(build, scale, compiled):
    mx, nn, optimizers = (
        importlib.import_module(f"mlx.{name}") for name in ("core", "nn", "optimizers")
    )
    model, loss_of, batch = build(nn, scale)
    model.apply(lambda param: mx.array(_initial(param.shape)))
    optimizer = optimizers.Adam(1e-3, bias_correction=True)
    batch, state = [mx.array(each) for each in batch], [model.state, optimizer.state]
    loss_and_grads = nn.value_and_grad(model, loss_of)

    def step(inputs, targets):
        loss, grads = loss_and_grads(inputs, targets)
        optimizer.update(model, grads)
        return loss

    if compiled:
        step = mx.compile(step, inputs=state, outputs=state)

    def work():
        loss = step(*batch)
        mx.eval(loss, state)
        return [loss]

    return work
