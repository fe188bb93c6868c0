"""Every row of the results, and what it must achieve on the CPU."""

from dataclasses import dataclass, field
from functools import partial

PEERS = {
    "mlx": "MLX",
    "torch": "PyTorch",
    "numpy": "NumPy",
    "metatensor": "metatensor",
    "dask_array": "Dask",
    "mlx_lm": "mlx-lm",
}
LINEAR = 15  # the most that ten times the size may cost, as a multiple, and count as linear
FLAT = 1.25


@dataclass(frozen=True)
class Case:
    """A row. Its work is the functions `<name>_<library>` of `module`."""

    module: str
    name: str
    title: str
    ratios: dict[str, float] = field(default_factory=dict)  # the most, as a multiple of a peer
    megabytes: float | None = None  # the most that the process may grow by
    peak_megabytes: float | None = None  # the most that the whole process may hold
    peak_ratio: float | None = None  # the most that its tensors may take, as a multiple of mlx-lm's
    growth_ratio: float | None = None  # likewise, of what a call adds to them
    at_any_size: bool = False  # the ratios must hold at ten times the size too
    time_scaling: float | None = None  # the most that ten times the size may multiply time by
    memory_scaling: float | None = None
    tolerance: float = 0  # relative to the largest element; 0 asks for the same bits
    is_permutation: bool = False  # the result is random, so only this invariant is checked
    long_sum: bool = False  # raw MLX's running sum may drift past the tolerance, which is shown
    compiled: bool = False
    matmul_bound: bool = False  # raw MLX is given the BLAS that Lucid uses
    once: bool = False  # too long to repeat, so the first call is the one that is timed
    fresh: bool = False  # a repeat would find its shapes cached, so each round is a new process
    thread_time: bool = False  # the calling thread's time counts, not the time that passes
    scalable: bool = True
    is_job: bool = False  # it is in the table of whole jobs, which leads the page
    as_torch: bool = False  # Lucid's process starts under `python -m lucid run`

    @property
    def is_language_model(self):
        """Its peer is mlx-lm, and its memory is that of MLX's arrays and not of the process."""
        return "mlx_lm" in self.ratios


def _topic(name):
    return lambda *arguments, **options: Case(f"benchmarks.cases.{name}", *arguments, **options)


_steps, _arithmetic, _selection, _training, _labeled, _deferred, _memory = map(
    _topic, ("steps", "arithmetic", "selection", "training", "labeled", "deferred", "memory")
)
_sampling, _ops = _topic("sampling"), partial(_topic("ops"), scalable=False)
_TINY = {"thread_time": True, "scalable": False, "tolerance": 1e-4}
_DECODE = {**_TINY, "fresh": True}
_STEP = {"tolerance": 1e-4, "matmul_bound": True, "long_sum": True}
_COMPILED_STEP = {**_STEP, "compiled": True, "scalable": False}
_LINEAR = {"time_scaling": LINEAR, "memory_scaling": LINEAR}
_FILE = {"peak_megabytes": 300, "at_any_size": True, "tolerance": 1e-4}


def _language(name, title, most, **options):
    options |= {"tolerance": 1e-3, "matmul_bound": True, "scalable": False}
    return Case("benchmarks.cases.language", name, title, {"mlx_lm": most}, **options)


CASES = [
    _training("transformer_step", "Transformer training step", {"mlx": 1.25}, is_job=True, **_STEP),
    _training(
        "transformer_step_compiled",
        "Transformer training step, compiled",
        {"mlx": 1.15},
        is_job=True,
        **_COMPILED_STEP,
    ),
    _language("token", "SmolLM2-135M, decoding 4 tokens", 1.15, is_job=True),
    _language("token_compiled", "SmolLM2-135M, decoding 4 tokens, compiled", 1, is_job=True),
    _language("lora", "SmolLM2-135M, LoRA step on 256 tokens", 1.1, growth_ratio=1.2, is_job=True),
    _deferred(
        "file_epoch", "File of 400,000 x 784, shuffled epoch", {"mlx": 1}, is_job=True, **_FILE
    ),
    _deferred(
        "file_mean",
        "File of 400,000 x 784, mean over rows",
        {"mlx": 1, "dask_array": 1},
        is_job=True,
        **_FILE,
    ),
    Case(
        "benchmarks.cases.hugging_face",
        "generate",
        "transformers' `generate`, 64 tokens of a tiny Llama",
        {"torch": 2},
        as_torch=True,
        **_TINY,
    ),
    _steps("decode", "Llama of 10 layers, decoding 300 tokens", {"mlx": 1.6}, **_DECODE),
    _steps(
        "decode_bfloat16",
        "Llama of 10 layers, decoding 300 tokens in bfloat16",
        {"mlx": 1.6},
        **_DECODE | {"tolerance": 0.05},
    ),
    _steps("batch_loop", "Shuffle, split, gather and reduce, 80 batches", {"mlx": 1.6}, **_TINY),
    _steps("llama_training", "Llama of 10 layers, 4 AdamW steps", {"mlx": 2}, **_TINY),
    _steps(
        "llama_training_compiled",
        "Llama of 10 layers, 4 AdamW steps, compiled",
        {"mlx": 1.25},
        **_TINY,
    ),
    _language("token_far", "4 tokens at position 4,000", 1.15),
    _language("token_far_compiled", "4 tokens at position 4,000, compiled", 1),
    _language("token_4_bits", "4 tokens with 4-bit weights", 1.1, peak_ratio=1.1),
    _language("token_thread", "SmolLM2-135M, 4 tokens", 1.6, thread_time=True),
    _sampling("top_k", "Top-k sampling from 49,152 logits", {"torch": 1.5}, scalable=False),
    _sampling("top_p", "Top-p sampling from 49,152 logits", {"torch": 1.5}, scalable=False),
    _selection("gather_elements", "Gather 1M indices from a 1-D tensor", {"mlx": 0.25, "torch": 2}),
    _selection(
        "gather_columns", "Gather 32 of 64 columns, 200,000 rows", {"mlx": 0.25, "torch": 2}
    ),
    _selection("gather_rows", "Gather 200,000 rows of 64", {"mlx": 1.1}),
    _selection("boolean_mask", "Boolean mask on 4M floats", {"torch": 1}),
    _selection("split", "`tensor_split` into 1,000", {"torch": 2}),
    _selection("split_and_use", "`tensor_split` into 1,000, using every piece"),
    _selection("randperm", "`randperm` of 1M", {"mlx": 1.1}, is_permutation=True),
    _ops("scatter_add", "`scatter_add` of 1,000 x 1,000", tolerance=1e-5),
    _ops("index_add", "`index_add` of 50,000 rows of 64", tolerance=1e-5),
    _ops("topk", "`topk`, 5 in each of 1,000 x 1,000"),
    _ops("unique_ids", "`unique` of 1M integers below 1M"),
    _ops("unique_hashes", "`unique` of 1M 63-bit integers"),
    _ops("bicubic", "Bicubic resize, 4 photos to 224 x 224", tolerance=1e-3),
    _training(
        "shuffled_epoch", "Shuffled epoch, 60,000 x 784, batch 256", {"mlx": 1.15, "torch": 0.25}
    ),
    _arithmetic(
        "compiled_chain",
        "Compiled elementwise chain, 4M floats",
        {"mlx": 1.15, "torch": 0.25},
        tolerance=1e-5,
        compiled=True,
    ),
    _arithmetic(
        "reductions",
        "Accurate sum, mean and std of 10M floats",
        {"mlx": 1.5},
        tolerance=1e-4,
        long_sum=True,
    ),
    _training("mlp_step", "MLP step", {"mlx": 1.25}, **_STEP),
    _training("mlp_step_compiled", "MLP step, compiled", {"mlx": 1.15}, **_COMPILED_STEP),
    _arithmetic("start_up", "`import lucid`", {"torch": 0.2}, scalable=False),
    _labeled(
        "slice_one_block",
        "Labelled slice, half of 1M x 32",
        {"metatensor": 0.5},
        time_scaling=LINEAR,
    ),
    _labeled(
        "slice_many_blocks",
        "Labelled slice, 1,000 blocks of 200",
        {"metatensor": 0.5},
        time_scaling=LINEAR,
    ),
    _deferred("file_first_batch", "File of 400,000 x 784, first batch", {"mlx": 3}, **_FILE),
    _memory("million_adds", "A million `x = x + 1`", megabytes=100, once=True, scalable=False),
    _memory("running_total", "Running total of 600 fresh 4 MB batches", megabytes=300, once=True),
    _memory(
        "unread_loss",
        "500 training steps, loss never read",
        memory_scaling=FLAT,
        tolerance=1e-3,
        once=True,
    ),
    _memory("row_writes", "`x[i] = v` on 2,000 rows", **_LINEAR),
    _memory("row_updates", "`x[i] += v` on 2,000 rows", **_LINEAR),
    _memory("element_writes", "`x[i][j] = v` on 2,000 rows", **_LINEAR),
]
