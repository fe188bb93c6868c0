site_name: Lucid
strict: true
theme: readthedocs
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
nav:
  - index.md
  - Guide:
      - selection.md
      - lazy-evaluation.md
      - deferred.md
      - devices.md
      - labeled.md
      - nn.md
      - training.md
      - language-models.md
      - distributed.md
      - files.md
      - interop.md
      - array-api.md
  - Details:
      - differences.md
      - performance.md
      - architecture.md
  - API reference:
      - lucid: reference/lucid.md
      - Tensor: reference/tensor.md
      - autograd, func, testing: reference/autograd.md
      - linalg, fft: reference/linalg.md
      - labeled: reference/labeled.md
      - nn: reference/nn.md
      - optim, amp, data, distributed: reference/training.md
