"""What PyTorch programs read and write besides `torch.save`: safetensors, downloads and logs."""

import hashlib

import numpy as np

from tests.support.peers import peer
from tests.support.processes import run_python


def on_lucid(program, **environment):
    return run_python(f"        lucid.torch.install(); import torch{program}", **environment)


def test_safetensors_go_both_ways(tmp_path):
    torch, safetensors = peer("torch"), peer("safetensors.torch")
    dtypes = [torch.float32, torch.bfloat16, torch.float16, torch.int64, torch.uint8, torch.bool]
    saved = {str(dtype): torch.arange(6).view(2, 3).to(dtype) for dtype in dtypes}
    saved |= {"empty": torch.ones(0, 2), "number": torch.tensor(2.0)}
    safetensors.save_file(saved, tmp_path / "theirs")
    on_lucid(f"""
        from safetensors import safe_open
        from safetensors.torch import load, load_file, save_file
        theirs = {str(tmp_path / "theirs")!r}
        mapped, read = load_file(theirs), load_file(theirs, backend="pread")
        for name, tensor in load(open(theirs, "rb").read()).items():
            assert tensor.equal(mapped[name]) and tensor.equal(read[name])
            assert type(mapped[name]) is torch.Tensor
        mapped["row"] = safe_open(theirs, "pt").get_slice("torch.float32")[1]
        mapped["copy"] = mapped["torch.int64"].clone()
        mapped["transposed"] = mapped["torch.bfloat16"].T.contiguous()
        save_file(mapped, {str(tmp_path / "ours")!r})
    """)
    saved |= {"row": saved["torch.float32"][1], "copy": saved["torch.int64"]}
    saved["transposed"] = saved["torch.bfloat16"].T
    torch.testing.assert_close(safetensors.load_file(tmp_path / "ours"), saved)


def test_numpy_numbers_load_by_default_and_numpy_objects_do_not(tmp_path):
    torch, table = peer("torch"), np.arange(6.0).reshape(2, 3)
    torch.save([table, table, table.T, np.float32(2), table.astype(">i2")], tmp_path / "numbers")
    torch.save(np.array([None]), tmp_path / "objects")
    printed = on_lucid(f"""
        import pickle
        first, again, *others = torch.load({str(tmp_path / "numbers")!r})
        print(first is again, first.flags.writeable, [each.tolist() for each in (first, *others)])
        try:
            torch.load({str(tmp_path / "objects")!r})
        except pickle.UnpicklingError as error:
            print(error)
    """)
    loaded, refusal = printed.splitlines()
    expected = [table.tolist(), table.T.tolist(), 2.0, table.astype(int).tolist()]
    assert loaded == f"True True {expected}"
    assert "weights_only=False" in refusal


def test_weights_are_fetched_once_and_checked(tmp_path):
    peer("torch").save({"size": 3}, tmp_path / "weights")
    digest = hashlib.sha256((tmp_path / "weights").read_bytes()).hexdigest()
    good, bad = tmp_path / f"good-{digest[:8]}.pth", tmp_path / "bad-0123abcd.pth"
    for file in (good, bad):
        file.write_bytes((tmp_path / "weights").read_bytes())
    program = f"""
        import os
        from torch.hub import load_state_dict_from_url as fetch
        first = fetch({good.as_uri()!r}, check_hash=True)
        os.remove({str(good)!r})
        assert first == fetch({good.as_uri()!r}) == dict(size=3)
        try:
            fetch({bad.as_uri()!r}, check_hash=True)
        except lucid.LucidError as error:
            print(error)
    """
    assert digest in on_lucid(program, TORCH_HOME=str(tmp_path / "home"))
    assert [each.name for each in (tmp_path / "home/hub/checkpoints").iterdir()] == [good.name]


def test_tensorboard_reads_the_log(tmp_path):
    reading = peer("tensorboard.backend.event_processing.event_accumulator")
    on_lucid(f"""
        from torch.utils.tensorboard import SummaryWriter
        with SummaryWriter({str(tmp_path)!r}) as writer:
            for step in range(2):
                writer.add_scalar("loss", torch.tensor(step + 0.5), step)
            writer.add_text("note", "hello")
            writer.add_histogram("weights", torch.randn(9).bfloat16())
    """)
    log = reading.EventAccumulator(str(tmp_path)).Reload()
    np.testing.assert_equal([(e.step, e.value) for e in log.Scalars("loss")], [(0, 0.5), (1, 1.5)])
    assert sorted(log.Tags()["tensors"]) == ["note/text_summary", "weights"]
