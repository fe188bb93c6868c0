"""Where Lucid and PyTorch differ, `import torch` has PyTorch's meaning or raises.

A snippet's last line is its result, and `x` is `[[0, 1, 2], [3, 4, 5]]` in float32.
"""

import json
from pathlib import Path

from tests.support.peers import peer
from tests.support.processes import run

SNIPPETS = Path(__file__).with_name("programs") / "snippets.py"

SIZES = """
x.shape[1:] + (2,), (2,) + x.shape, x.shape * 2, x.shape.numel(), isinstance((1, 2), torch.Size)
x.size(-1), x.size(dim=0), x.size(), torch.Size([torch.tensor(2), 3])
x.view(x.shape[::-1]), x.reshape(x.shape[:1] + (-1, 1)), x.permute(x.shape[:0] + (1, 0))
pickle.loads(pickle.dumps(x.shape)), json.dumps(x.shape), torch.broadcast_shapes((2, 1), (3,))
"""
DEVICES_AND_DTYPES = """
x.device == "cpu", x.device == torch.device("cpu"), x.device in {torch.device("cpu")}, x.device
gpu = torch.device("cuda:1"); gpu, str(gpu), gpu.type, gpu.index, gpu == x.device, x.device != gpu
torch.device("mps").type, [isinstance(d, torch.device) for d in (torch.device("xpu"), x.device)]
x.dtype, torch.long, torch.float8_e5m2, torch.complex128.is_complex, x.layout, x.get_device()
[(f.max, f.eps, f.tiny) for f in map(torch.finfo, (torch.float8_e4m3fn, torch.float8_e5m2))]
[(f.min, f.eps, f.tiny) for f in map(torch.finfo, (torch.float8_e4m3fnuz, torch.float8_e5m2fnuz))]
x.type(), x.type(torch.LongTensor), x.type("torch.DoubleTensor"), x.type(torch.half)
isinstance(x, torch.FloatTensor), isinstance(x, torch.IntTensor), torch.typename(x.byte())
torch.__version__ > "2.4", torch.__version__ >= (2, 0), torch.__version__ < "2.9.1"
m = torch.ones(2, device="meta"); m.is_meta, (m + 1).device, m.data_ptr(), m.type()
"""
CONSTRUCTORS = """
torch.Tensor(), torch.Tensor([1, 2]), torch.Tensor(np.arange(3)), torch.Tensor(torch.arange(3))
torch.Tensor(x.shape).shape, torch.Tensor((2, 3)), torch.Tensor(np.int64(2), 1).shape
torch.LongTensor([1.7]), torch.IntTensor(range(3)), torch.DoubleTensor(2, 1).shape
x.new([1, 2]), x.new(2).shape, x.new(x.size()).shape, x.new().shape
torch.Tensor(x).add_(1); x
torch.ones(x.shape, layout=torch.strided, pin_memory=False), x.new_zeros(1, layout=x.layout)
torch.zeros_like(x, memory_format=torch.preserve_format), x.to(memory_format=torch.preserve_format)
x[None, None].contiguous(memory_format=torch.channels_last), x.to("cpu", torch.float64, True)
x.view(1, 1, 2, 3).permute(0, 3, 1, 2).is_contiguous(memory_format=torch.channels_last)
torch.frombuffer(bytearray(range(9)), dtype=torch.int16, count=2, offset=2), torch.asarray([1, 2])
p = nn.Parameter(x); p.data += 1; x, type(p + 1).__name__, type(copy.deepcopy(p)).__name__
s = x.to_sparse(); s.is_sparse, s.indices(), s.values(), s.to_dense()
torch.autograd.Variable(x, requires_grad=True).requires_grad, x.requires_grad
"""
SELECTION = """
x.gather(1, torch.tensor([[2]])), torch.gather(x, 0, torch.tensor([[1, 0], [0, 0], [1, 1]]))
torch.gather(x[0, 1], 0, torch.tensor(0)), x.gather(1, torch.zeros(2, 0).long()).shape
x.requires_grad_().gather(-1, torch.tensor([[2, 2]])).sum().backward(); x.grad
x.split(2, 1), x.chunk(2), torch.unbind(x), torch.tensor_split(x, 2), x.split_with_sizes([1, 1])
x[[[0, 1], [1, 2]]], x[[0, 1]], x[[torch.tensor(0), torch.tensor(1)]], x[[slice(None), 1]]
x[[np.array([0, 1]), np.array([1, 2])]], x[[True, False]], x[torch.tensor([[0, 1]]).unbind(1)]
x[np.array([1, 0], "uint8")], x[:, torch.tensor([1, 0, 1], dtype=torch.uint8)]
x[[[0, 1], [1, 2]]] = 7; x[torch.tensor([0, 1]).byte(), [0]] = 8; x
x == [1, 2, 3], x != [1, 2, 3], x == None, list(reversed(x))
"""
SHARING = """
copy.copy(x).add_(1); x
a, b = pickle.loads(pickle.dumps([x, x[0]])); b += 1; a
y = torch.zeros(1).set_(x); y += 1; x
a = np.zeros((2, 3)); torch.from_numpy(a[:, 1])[0] = 4; a
a = np.zeros(3, "f"); torch.as_tensor(a).add_(1); torch.Tensor(a).add_(2); torch.tensor(a).neg_(); a
a = np.zeros(3); t = torch.from_numpy(a); a[0] = 5; t[1] = 6; a
a = np.zeros(3); torch.as_tensor(a, dtype=torch.float32).add_(1); a
t = torch.from_numpy(np.zeros(3)); t += 1; t
p = nn.Parameter(x); p.grad = x * 2; copy.deepcopy(p).grad, p.grad
x.requires_grad_().grad = torch.ones(2, 3); copy.deepcopy(x).grad
a = x.numpy(); a[0][1] = 9; a *= 2; x
a = x[1].numpy(); a.fill(7); np.copyto(a[:1], 3); np.add.at(a, [2, 2], 1); x
a = x.numpy(); b = a.copy(); b += 1; c = a + 1; c[0] = 0; x, type(c), a.sum(), repr(a)
a = (x + 1).numpy(); a[a > 3] = 0; a, type(pickle.loads(pickle.dumps(a)))
x[1].data_ptr() - x.data_ptr(), x.clone().data_ptr() == x.data_ptr(), x.untyped_storage().nbytes()
x[1].untyped_storage().data_ptr() == x.detach().data_ptr() == nn.Parameter(x).data_ptr()
import ctypes; y = x.T.contiguous().bfloat16(); ctypes.string_at(y[1].data_ptr(), 8)
np.exp(x), np.isnan(x), np.transpose(x, (1, 0)), np.concatenate([x, x]), np.clip(x, 0, 1)
"""
SPELLINGS = """
x.add(2, x), x.clone().addcmul_(2, x, x), torch.relu_(x - 2), torch.constant_pad_nd(x, (1, 0), 2)
torch._foreach_add([x, x], 1), torch._foreach_norm([x]), torch._foreach_maximum([x], [5 - x])
torch._foreach_addcdiv_([x], [x], [x + 1], [2.0]); torch._foreach_lerp_([x], [x * 0], 0.5); x
F.softmax(x, 1, 3, torch.float64), F.log_softmax(x)
y = x[None, None]; F.upsample(y, 4), F.upsample_nearest(y, None, 2), F.upsample_bilinear(y, (3, 5))
x.grad = x * 2; nn.utils.clip_grad_norm([x], 1, float("inf")), x.grad
torch._softmax_backward_data(x, x.softmax(1), 1, x.dtype)
pytree.tree_map(lambda a, b: a + b, {"a": [1, (2,)]}, {"a": [3, (4,)]}), pytree.tree_leaves([x])
leaves, form = pytree.tree_flatten([{"a": 1}, (2, None)]); pytree.tree_unflatten("abc", form)
with torch.random.fork_rng(): a = torch.rand(2)\\nbool((a == torch.rand(2)).all())
list(nn.DataParallel(nn.Linear(1, 1)).state_dict()), nn.DataParallel(nn.ReLU())(x - 2)
"""
COMPILING = """
m = torch.compile(nn.Linear(1, 1), backend="eager"); list(m.state_dict()), m.eval().training
f = torch.compile(lambda t: t if t.sum() > 0 else -t, backend="eager"); f(x), f(-x)
f = torch.compile(lambda t: t[t > 2].tolist(), backend="eager"); f(x), f(x + 1)
f = torch.compile(lambda t: x.add_(t), backend="eager"); f(x + 0); f(x + 0); x
n = []; f = torch.compile(lambda t: n.append(t.sum().item()), backend="eager"); f(x); f(x); n
n = []; f = torch.compile(lambda t: (n.append(0), t.item()), backend="eager"); f(x[0, 1]), n
m = torch.compile(nn.BatchNorm1d(3), backend="eager"); m(x); m(x).sum().backward(); m.running_mean
torch.compile(torch.sin, backend="eager")(x.to("meta")).shape
"""
DEFINITIONS = [
    """
import multiprocessing
multiprocessing.set_start_method("fork", force=True)
product = lambda _: torch.ones(1, 1) @ torch.ones(1, 1)
batches = iter(torch.utils.data.DataLoader([0], num_workers=1, collate_fn=product))
torch.autocast("cpu")(next)(batches)
""",
    """
encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(2, 2, batch_first=True), 1).eval()
padding = torch.tensor([[False, False, True]])
torch.no_grad()(encoder)(x.T[None], src_key_padding_mask=padding)[0, 2]
""",
    """
class Tagged(nn.Parameter):
    def __new__(cls, data, tag):
        made = super().__new__(cls, data, requires_grad=False)
        made.tag = tag
        return made
p = Tagged(x, "t"); type(p).__name__, p.tag, p.requires_grad, p + 1
""",
    """
@torch.library.custom_op("tests::rounded", mutates_args=())
def rounded(t: torch.Tensor) -> torch.Tensor:
    return t.round()
rounded.register_autograd(lambda ctx, grad: 2 * grad)
torch.ops.tests.rounded(x.requires_grad_()).sum().backward(); x.grad, hasattr(torch.ops.tests, "b")
""",
]
AGREEING = [
    "m = nn.MultiheadAttention(3, 1); m.out_proj.register_forward_hook(lambda *_: x + 1); "
    "nn.init.zeros_(m.out_proj.weight); m(x, x, x)[0].tolist()",
    *(
        line.replace("\\n", "\n")
        for topic in (
            SIZES,
            DEVICES_AND_DTYPES,
            CONSTRUCTORS,
            SELECTION,
            SHARING,
            SPELLINGS,
            COMPILING,
        )
        for line in topic.strip().splitlines()
    ),
    *DEFINITIONS,
]

# Each with a part of its message.
RAISING = {
    "x.cuda()": "no CUDA",
    "nn.ReLU().cuda()": "no cuda",
    "x.to(torch.device('cuda:0'))": "no CUDA",
    "torch.zeros(1, device='cuda')": "no CUDA",
    "torch.device('cuda').__enter__()": "no CUDA",
    "torch.device('gpu')": "unknown device",
    "torch.zeros(1, dtype=torch.float8_e4m3fn)": "not a supported dtype",
    "torch.zeros(1, layout=torch.sparse_coo)": "no sparse",
    "torch.sparse_coo_tensor([[0]], [1.0])": "no sparse",
    "torch.fx.symbolic_trace(nn.ReLU())": "no fx",
    "torch.onnx.export(nn.ReLU(), x, 'a.onnx')": "ONNX",
    "torch.distributed.rpc.init_rpc('a')": "no RPC",
    "torch.ops.torchvision.nms": "compiled extensions",
    "x.share_memory_()": "between processes",
    "nn.Linear(1, 1).share_memory()": "process",
    "type('S', (torch.Tensor,), {})([1.0])": "plain tensors",
    "type('P', (nn.Parameter,), {'__torch_function__': print})(x)": "__torch_function__",
    "x.gather(1, torch.tensor([[-1]]))": "out of range",
    "x.gather(1, torch.zeros(3, 1).long())": "no larger",
    "a = x.numpy(); x += 1; a[0] = 0; x": "call numpy() again",
    "np.asarray(x).fill(0)": "read-only",
    "torch.ones(2, device='meta').tolist()": "no values",
    "torch._check(x.sum() < 0, lambda: 'negative')": "negative",
    "torch.compile(lambda t: t[7])(x)": "out of range",
}
ON_METAL = {
    "y = x.to('mps'); y.device.type, str(y.device), y.is_mps": "tuple('mps', 'mps', True)",
    "torch.device('mps:0') == torch.accelerator.current_accelerator()": "True",
    "y = x.to('mps'); y[0] = x[1]; y[0, 0].item(), y.type()": "tuple(3.0, 'torch.mps.FloatTensor')",
    "np.max(x, axis=0)": "array([3.0, 4.0, 5.0], float32)",
    "a, b = [torch.mps.Event(enable_timing=True) for _ in 'ab']; a.record(); b.record(); "
    "b.synchronize(); a.elapsed_time(b) > 0": "True",
    "from lucid._core import is_evaluated; y = x.to('mps').exp(); torch.mps.synchronize(); "
    "is_evaluated(y)": "True",
}


def outcomes(folder, snippets, *runner, **environment):
    file = folder / "snippets.json"
    file.write_text(json.dumps(list(snippets)))
    return json.loads(run(*runner, SNIPPETS, file, **environment))


def test_snippets_give_what_pytorch_gives(tmp_path):
    peer("torch")
    expected = outcomes(tmp_path, AGREEING)
    assert [each for each in expected.values() if each.startswith("raises")] == []
    assert outcomes(tmp_path, AGREEING, "-m", "lucid", "run", LUCID_DEVICE="cpu") == expected


def test_the_rest_raises_and_says_why(tmp_path):
    found = outcomes(tmp_path, RAISING, "-m", "lucid", "run", LUCID_DEVICE="cpu")
    unclear = {
        snippet: outcome
        for snippet, outcome in found.items()
        if not (outcome.startswith("raises") and RAISING[snippet] in outcome)
    }
    assert unclear == {}


def test_metal_is_mps(tmp_path):
    assert outcomes(tmp_path, ON_METAL, "-m", "lucid", "run", LUCID_EMULATE_METAL="1") == ON_METAL
