"""Loading data and taking training steps, beside hand-written MLX, `mlx.nn` and eager PyTorch.

`scale` multiplies the samples of an epoch and the batch of a step. A step uses Adam, evaluates
the loss, the parameters and the optimiser's state, and gives the loss.
"""

import importlib

SAMPLES, FEATURES, EPOCH_BATCH = 60_000, 784, 256
MLP_WIDTHS, MLP_BATCH = (784, 512, 256, 10), 128
WIDTH, HEADS, HIDDEN, TOKENS, SEQUENCES = 128, 4, 512, 64, 8


def shuffled_epoch_lucid(scale):
    """Every batch of 256 of 60,000 x 784, evaluated in turn. It gives the sum of the labels."""
    return _loader_epoch("lucid", scale)


def shuffled_epoch_torch(scale):
    return _loader_epoch("torch", scale)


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


def mlp_step_lucid(scale):
    """A 784-512-256-10 perceptron with cross-entropy, on a batch of 128."""
    return _module_step("lucid", _mlp, scale)


def mlp_step_mlx(scale):
    return _mlx_step(_mlx_mlp, scale)


def mlp_step_torch(scale):
    return _module_step("torch", _mlp, scale)


def mlp_step_compiled_lucid(scale):
    """`mlp_step`, with the whole step compiled. PyTorch stays eager."""
    return _module_step("lucid", _mlp, scale, compiled=True)


def mlp_step_compiled_mlx(scale):
    return _mlx_step(_mlx_mlp, scale, compiled=True)


def mlp_step_compiled_torch(scale):
    return mlp_step_torch(scale)


def transformer_step_lucid(scale):
    """An encoder layer of width 128 with 4 heads and squared error, on 8 x 64 tokens."""
    return _module_step("lucid", _transformer, scale)


def transformer_step_mlx(scale):
    return _mlx_step(_mlx_transformer, scale)


def transformer_step_torch(scale):
    return _module_step("torch", _transformer, scale)


def transformer_step_compiled_lucid(scale):
    """`transformer_step`, with the whole step compiled. PyTorch stays eager."""
    return _module_step("lucid", _transformer, scale, compiled=True)


def transformer_step_compiled_mlx(scale):
    return _mlx_step(_mlx_transformer, scale, compiled=True)


def transformer_step_compiled_torch(scale):
    return transformer_step_torch(scale)


def _random(seed=0):
    return importlib.import_module("numpy").random.default_rng(seed)


def _epoch_data(scale):
    random, count = _random(), SAMPLES * scale
    return random.random((count, FEATURES), dtype="float32"), random.integers(10, size=count)


def _mlp_data(scale):
    random, count = _random(), MLP_BATCH * scale
    return random.random((count, MLP_WIDTHS[0]), dtype="float32"), random.integers(10, size=count)


def _transformer_data(scale):
    return _random().standard_normal((2, SEQUENCES * scale, TOKENS, WIDTH), dtype="float32")


def _initial(shape):
    """Weights that depend on the shape alone, so that no names need to be matched up."""
    return (_random(shape).standard_normal(shape, dtype="float32")) / shape[-1] ** 0.5


def _loader_epoch(library, scale):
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


def _mlp_layers(nn):
    first, second, third, classes = MLP_WIDTHS
    linears = nn.Linear(first, second), nn.Linear(second, third), nn.Linear(third, classes)
    return nn.Sequential(linears[0], nn.ReLU(), linears[1], nn.ReLU(), linears[2])


def _mlp(nn, scale):
    return _mlp_layers(nn), nn.functional.cross_entropy, _mlp_data(scale)


def _transformer(nn, scale):
    layer = nn.TransformerEncoderLayer(WIDTH, HEADS, HIDDEN, 0.0, batch_first=True, norm_first=True)
    return layer, nn.functional.mse_loss, _transformer_data(scale)


def _module_step(library, build, scale, compiled=False):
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

    if compiled:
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


def _mlx_step(build, scale, compiled=False):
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
