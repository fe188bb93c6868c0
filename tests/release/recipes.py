"""What `record.py` has a release do, and the tests have the current code do again.

Only released names may be used here, and nothing that is pickled may be defined here.
"""

import dataclasses
import math
import operator
from functools import partial
from itertools import islice

import lucid
import lucid.nn.functional as F
from lucid import array_api, linalg, nn, optim
from lucid.nn import init
from lucid.optim import lr_scheduler
from lucid.utils import data

DTYPES = sorted({each.name for each in vars(lucid).values() if isinstance(each, lucid.dtype)})


def plain(x):
    """Return an object as JSON data that holds its type and values."""
    kind = type(x).__name__
    if x is None or type(x) in (bool, int, float, str):
        return x
    if isinstance(x, lucid.Tensor):
        return [kind, x.dtype.name, x.requires_grad, plain(x.tolist()), plain(vars(x))]
    if isinstance(x, lucid.Generator):
        return [x.initial_seed(), lucid.randint(10**9, (3,), generator=x).tolist()]
    if isinstance(x, lucid.Labels):
        return [list(x.names), x.values.tolist()]
    if isinstance(x, lucid.TensorBlock):
        return plain([x.values, x.samples, x.components, x.properties, dict(x.gradients())])
    if isinstance(x, lucid.TensorMap):
        return plain([x.keys, x.blocks(), x.info()])
    if hasattr(x, "_fields"):
        return [kind, plain(x._asdict())]
    if dataclasses.is_dataclass(x):
        return [kind, plain(vars(x))]
    if isinstance(x, dict):
        return [[plain(key), plain(each)] for key, each in x.items()]
    if isinstance(x, list | tuple):
        return [plain(each) for each in x]
    return [kind, str(x)]


def ramp(*shape):
    return lucid.linspace(-1, 2, math.prod(shape)).view(shape)


def rows():
    return data.TensorDataset(ramp(10, 3), lucid.arange(10))


class Run:
    """A training run with all that has state: batch norm, dropout, Adam, a schedule, a shuffle."""

    def __init__(self, seed):
        lucid.manual_seed(seed)
        hidden = nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4), nn.Tanh(), nn.Dropout(0.25)
        self.model = nn.Sequential(*hidden, nn.Linear(4, 2))
        self.optimizer = optim.AdamW(self.model.parameters(), lr=0.05)
        self.scheduler = lr_scheduler.StepLR(self.optimizer, 2, 0.5)
        self.loader = data.DataLoader(rows(), 3, shuffle=True, drop_last=True)

    def state_dict(self):
        parts = {name: part.state_dict() for name, part in vars(self).items()}
        return parts | {"random": lucid.get_rng_state()}

    def load_state_dict(self, state):
        for name, part in vars(self).items():
            part.load_state_dict(state[name])
        lucid.set_rng_state(state["random"])

    def steps(self):
        """Train for ever, and yield the rows and the loss of each step."""
        while True:
            for x, index in self.loader:
                self.optimizer.zero_grad()
                loss = F.cross_entropy(self.model(x), index % 2)
                loss.backward()
                self.optimizer.step()
                self.scheduler.step()
                yield [index.tolist(), loss.item()]

    def finish(self, steps):
        return [list(islice(steps, 6)), plain(self.model.state_dict())]


def plain_values():
    """Return one of each thing that a checkpoint can hold."""
    return {
        "tensors": [lucid.tensor([[1, 0, 5]]).to(getattr(lucid, name)) for name in DTYPES],
        "leaf": lucid.tensor(0.5, requires_grad=True),
        (1, "key"): (None, True, -(2**70), 0.1, math.inf, 1j, b"\0\xff", "é"),
        "settings": [lucid.bfloat16, lucid.device("cpu")],
    }


def noisy_lookup(index):
    return {"rows": ramp(3, 2)[index] + lucid.rand(2), "count": 2}


def call_twice(lookup):
    lucid.manual_seed(3)
    return plain([lookup(lucid.tensor([2, -3])) for _ in range(2)])


def tensor_map():
    xyz, properties = lucid.Labels("xyz", [[0], [1]]), lucid.Labels("n", [[3], [5]])
    blocks = []
    for count in (1, 2):
        samples = lucid.Labels(["system", "atom"], [[0, atom] for atom in range(count)])
        block = lucid.TensorBlock(ramp(count, 2).double(), samples, [], properties)
        slopes = ramp(1, 2, 2).double(), lucid.Labels("sample", [[count - 1]]), [xyz], properties
        block.add_gradient("positions", lucid.TensorBlock(*slopes))
        blocks.append(block)
    result = lucid.TensorMap(lucid.Labels("species", [[1], [8]]), blocks)
    result.set_info("unit", "eV")
    return result


def used_generator():
    generator = lucid.Generator().manual_seed(-5)
    lucid.rand(2, generator=generator)
    return generator


def two_epochs(source):
    return [list(source), list(source)]


def _initialised(function):
    return function(lucid.empty(2, 3))


def _distributed_order():
    sampler = data.DistributedSampler(rows(), 2, 1, seed=4)
    sampler.set_epoch(3)
    return list(sampler)


_INITS = "uniform normal trunc_normal xavier_uniform xavier_normal kaiming_uniform kaiming_normal"
DRAWS = {
    **{
        f"{function.__name__} {name}": partial(function, 3, dtype=getattr(lucid, name))
        for function in (lucid.rand, lucid.randn)
        for name in ("float16", "bfloat16", "float32", "float64", "complex64")
    },
    "large rand": lambda: lucid.rand(300_000)[::99_999],
    "large randn": lambda: lucid.randn(300_000)[::99_999],
    "large randint": lambda: lucid.randint(1000, (300_000,))[::99_999],
    "large randperm": lambda: lucid.randperm(300_000)[::99_999],
    "large dropout": lambda: F.dropout(lucid.ones(300_000))[::29_999],
    "randperm": lambda: lucid.randperm(9),
    "randint": lambda: lucid.randint(-5, 50, (2, 3)),
    "wide randint": lambda: lucid.randint(2**62, (3,)),
    "own generator": lambda: lucid.randperm(9, generator=used_generator()),
    "rand_like": lambda: lucid.rand_like(ramp(3)),
    "randn_like": lambda: lucid.randn_like(ramp(3)),
    "randint_like": lambda: lucid.randint_like(ramp(3), 100),
    "normal": lambda: lucid.normal(ramp(3), 2.0),
    "bernoulli": lambda: lucid.bernoulli(lucid.full((12,), 0.4)),
    "multinomial": lambda: lucid.multinomial(ramp(2, 6).abs(), 4),
    "multinomial with replacement": lambda: lucid.multinomial(ramp(6).abs(), 8, True),
    "normal_": lambda: lucid.empty(3).normal_(1, 2),
    "uniform_": lambda: lucid.empty(3).uniform_(-2, 3),
    "random_": lambda: lucid.empty(3).random_(100),
    "exponential_": lambda: lucid.empty(3).exponential_(2),
    "bernoulli_": lambda: lucid.empty(12).bernoulli_(0.4),
    "dropout": lambda: F.dropout(lucid.ones(12), 0.25),
    "dropout2d": lambda: F.dropout2d(lucid.ones(2, 4, 1, 1)),
    "attention dropout": lambda: F.scaled_dot_product_attention(*[ramp(1, 3, 2)] * 3, None, 0.5),
    **{
        f"init {name}": partial(_initialised, getattr(init, f"{name}_"))
        for name in (*_INITS.split(), "orthogonal")
    },
    "Linear": lambda: nn.Linear(2, 2).state_dict(),
    "Conv1d": lambda: nn.Conv1d(1, 2, 2).state_dict(),
    "Embedding": lambda: nn.Embedding(2, 2).state_dict(),
    "GRU": lambda: nn.GRU(1, 1).state_dict(),
    "MultiheadAttention": lambda: nn.MultiheadAttention(2, 1).state_dict(),
    "loader of tensors": lambda: two_epochs(
        data.DataLoader(data.TensorDataset(lucid.arange(7)), 4, shuffle=True)
    ),
    "loader of a list": lambda: two_epochs(data.DataLoader(list(range(7)), 4, shuffle=True)),
    "RandomSampler": lambda: two_epochs(data.RandomSampler(rows(), True, 5)),
    "SubsetRandomSampler": lambda: two_epochs(data.SubsetRandomSampler([2, 3, 5, 7])),
    "WeightedRandomSampler": lambda: two_epochs(data.WeightedRandomSampler([1, 2, 3], 6)),
    "DistributedSampler": _distributed_order,
    "random_split": lambda: [list(map(int, x.indices)) for x in data.random_split(rows(), [7, 3])],
    "kfold": lambda: [list(map(int, x.indices)) for _, x in data.kfold(rows(), 2)],
}


def drawn(name):
    """Return a seeded draw, and the next one, which shows how far the generator has moved."""
    lucid.manual_seed(7)
    return plain([DRAWS[name](), lucid.randint(10**9, ()).item()])


def _raised(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except lucid.LucidError as error:
        return error
    raise AssertionError("nothing was raised")


def _noted():
    tensor = ramp(2, 3).T.requires_grad_()
    tensor.note = "kept"
    return tensor


def _hooked():
    module = nn.Tanh()
    return module, module.register_forward_hook(slice)  # any picklable function of three arguments


def _unhooked(pair):
    module, handle = pair
    before = type(module(ramp(2))).__name__
    handle.remove()
    return before, module(ramp(2))


def _step(optimizer):
    (weight,) = optimizer.param_groups[0]["params"]
    weight.grad = weight.detach() + 3
    optimizer.step()
    return weight


def _stepped(kind, **options):
    optimizer = kind([nn.Parameter(ramp(2))], lr=0.1, **options)
    _step(optimizer)
    return optimizer


def _schedule(scheduler):
    scheduler.step()
    return scheduler.get_last_lr(), _step(scheduler.optimizer)


def _scheduled(kind, argument):
    scheduler = kind(_stepped(optim.SGD), argument)
    _schedule(scheduler)
    return scheduler


def _mid_epoch():
    loader = data.DataLoader(data.TensorDataset(lucid.arange(7)), 3, shuffle=True)
    next(iter(loader))
    return loader


def _resumed(loader):
    loader.load_state_dict(loader.state_dict())
    return list(loader)


def _grad_mode(mode):
    with mode:
        return lucid.is_grad_enabled()


def _layer(name, arguments, inputs):
    return lambda: getattr(nn, name)(*arguments()), lambda layer: (repr(layer), layer(*inputs()))


def _encoder_layer():
    return nn.TransformerEncoderLayer(2, 1, 2, activation=F.gelu)


def _decoder_layer():
    return nn.TransformerDecoderLayer(2, 1, 2, activation=lucid.tanh)


def _ramps(*shapes):
    return lambda: [ramp(*shape) for shape in shapes]


_ACTIVATIONS = "ELU GELU LeakyReLU LogSigmoid Mish ReLU ReLU6 SiLU Sigmoid Softplus Tanh"
_LOSSES = "BCELoss BCEWithLogitsLoss HuberLoss KLDivLoss L1Loss MSELoss SmoothL1Loss"
_POOLS = "AdaptiveAvgPool{0} AdaptiveMaxPool{0} AvgPool{0} MaxPool{0} BatchNorm{0}"
# Names, then functions that give the arguments of the constructor and of a call.
_LAYERS = [
    (f"{_ACTIVATIONS} Identity Dropout Flatten", tuple, _ramps((1, 3))),
    ("Dropout2d", tuple, _ramps((1, 4, 1, 1))),
    ("Softmax LogSoftmax", lambda: [1], _ramps((1, 3))),
    ("LayerNorm RMSNorm", lambda: [3], _ramps((1, 3))),
    ("GroupNorm", lambda: [1, 2], _ramps((1, 2, 2))),
    ("Unflatten", lambda: [0, (1, 2)], _ramps((2,))),
    ("Upsample", lambda: [3], _ramps((1, 1, 2))),
    (_POOLS.format("1d"), lambda: [2], _ramps((1, 2, 3))),
    (_POOLS.format("2d"), lambda: [2], _ramps((1, 2, 2, 2))),
    ("Conv1d ConvTranspose1d", lambda: [1, 1, 2], _ramps((1, 1, 2))),
    ("Conv2d ConvTranspose2d", lambda: [1, 1, 2], _ramps((1, 1, 2, 2))),
    ("Linear RNN GRU LSTM RNNCell GRUCell LSTMCell", lambda: [2, 1], _ramps((2, 2))),
    ("Embedding", lambda: [3, 2], lambda: [lucid.tensor([2])]),
    (_LOSSES, tuple, lambda: [ramp(3).sigmoid(), ramp(3).cos().abs()]),
    ("CrossEntropyLoss NLLLoss", tuple, lambda: [ramp(1, 3), lucid.tensor([1])]),
    ("MultiheadAttention", lambda: [2, 1], _ramps(*[(2, 2)] * 3)),
    ("TransformerEncoderLayer", lambda: [2, 1, 2], _ramps((2, 2))),
    ("TransformerDecoderLayer", lambda: [2, 1, 2], _ramps((2, 2), (2, 2))),
    ("TransformerEncoder", lambda: [_encoder_layer(), 1], _ramps((2, 2))),
    ("TransformerDecoder", lambda: [_decoder_layer(), 1], _ramps((2, 2), (2, 2))),
    ("Transformer", lambda: [2, 1, 1, 1, 2], _ramps((2, 2), (2, 2))),
    ("Sequential", lambda: [nn.Linear(2, 2), nn.ReLU()], _ramps((2,))),
]
_SQUARE = partial(lucid.tensor, [[2.0, 0.0], [0.0, 1.0]])
# These come back with the same type and contents.
_VALUES = {
    "tensors": plain_values,
    "tensor with an attribute": _noted,
    "Parameter": lambda: nn.Parameter(ramp(2)),
    "dtypes": lambda: [getattr(lucid, name) for name in DTYPES],
    "Generator": used_generator,
    "limits": lambda: [lucid.finfo(lucid.float16), lucid.iinfo(lucid.int8)],
    "standard limits": lambda: [array_api.finfo(lucid.float16), array_api.iinfo(lucid.int8)],
    "InvalidIndex": lambda: _raised(lucid.gather, ramp(2), 0, [7]),
    "LinAlgError": lambda: _raised(lambda: linalg.inv(lucid.zeros(2, 2)).tolist()),
    "MissingAttribute": lambda: _raised(getattr, ramp(2), "gather"),
    "CannotShare": lambda: _raised(lucid.from_dlpack, ramp(2).numpy(), copy=False),
    "max": lambda: ramp(2, 2).max(0),
    "aminmax": lambda: ramp(3).aminmax(),
    "factors": lambda: [f(_SQUARE()) for f in (linalg.qr, linalg.svd, linalg.eigh, lucid.svd)],
    "slogdet": lambda: linalg.slogdet(_SQUARE()),
    "lstsq": lambda: linalg.lstsq(_SQUARE(), _SQUARE()),
    "unique": lambda: [
        f(lucid.tensor([3, 1, 3]))
        for f in (array_api.unique_all, array_api.unique_counts, array_api.unique_inverse)
    ],
    "IncompatibleKeys": lambda: nn.Linear(1, 1).load_state_dict({}, strict=False),
    "PackedSequence": lambda: nn.utils.rnn.pack_sequence([ramp(2), ramp(1)]),
    "TensorMap": tensor_map,
}
# Each makes an object, and then uses it in a way that shows whether it is whole.
OBJECTS = {
    **{name: (make, lambda x: x) for name, make in _VALUES.items()},
    **{name: _layer(name, *rest) for names, *rest in _LAYERS for name in names.split()},
    "ModuleList": (lambda: nn.ModuleList([nn.Linear(2, 1)]), lambda x: x[0](ramp(2))),
    "ModuleDict": (lambda: nn.ModuleDict({"a": nn.Linear(2, 1)}), lambda x: x["a"](ramp(2))),
    "hook": (_hooked, _unhooked),
    "tensor hook": (lambda: _noted().register_hook(lucid.neg), lambda x: x.remove()),
    "bound method": (lambda: ramp(2).add_, lambda add_: add_(1)),
    "SGD": (partial(_stepped, optim.SGD, momentum=0.9), _step),
    **{x.__name__: (partial(_stepped, x), _step) for x in (optim.Adam, optim.AdamW, optim.RMSprop)},
    "StepLR": (partial(_scheduled, lr_scheduler.StepLR, 2), _schedule),
    "CosineAnnealingLR": (partial(_scheduled, lr_scheduler.CosineAnnealingLR, 5), _schedule),
    "LambdaLR": (partial(_scheduled, lr_scheduler.LambdaLR, partial(operator.pow, 0.5)), _schedule),
    "Subset": (lambda: data.Subset(rows(), [4, 2]), lambda x: [len(x), x[1]]),
    "DataLoader": (_mid_epoch, _resumed),
    "DataLoader without batches": (lambda: data.DataLoader([1, 2], None), list),
    "DataLoader of a list": (lambda: data.DataLoader([1, 2], 2), list),
    "SubsetRandomSampler": (lambda: data.SubsetRandomSampler([2, 3, 5]), list),
    "WeightedRandomSampler": (lambda: data.WeightedRandomSampler([1, 2], 4), list),
    "DistributedSampler": (lambda: data.DistributedSampler(rows(), 2, 1), list),
    "no_grad": (lucid.no_grad, _grad_mode),
    "namespace info": (array_api.__array_namespace_info__, lambda x: x.default_dtypes()),
}


def made(name):
    lucid.manual_seed(1)
    return OBJECTS[name][0]()


def used(name, subject):
    lucid.manual_seed(2)
    return plain(OBJECTS[name][1](subject))
