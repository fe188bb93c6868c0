"""Classifies a picture with timm and torchvision, on PyTorch or on Lucid: `vision.py FOLDER`."""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

FOLDER, IS_LUCID = Path(sys.argv[1]), torch.__name__ == "lucid.torch"

if not IS_LUCID:  # beside a CPU build, torchvision's extension may not load, and it needs these
    for op in ("nms", "qnms"):
        torch.library.define(f"torchvision::{op}", "(Tensor a, Tensor b, float c) -> Tensor")

import timm  # noqa: E402

picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (50, 60, 3), np.uint8))
results = {}
for name in ("test_resnet", "test_vit", "test_efficientnet"):
    model, weights = timm.create_model(name, num_classes=5).eval(), FOLDER / f"{name}.pt"
    if not IS_LUCID:
        torch.save(model.state_dict(), weights)
    model.load_state_dict(torch.load(weights))
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    results[name] = model(prepare(picture)[None]).detach().numpy()
np.savez(FOLDER / f"{torch.__name__}.npz", **results)
