# Each target installs what it needs into .venv.
PYTHON ?= $(firstword $(foreach name,python3 python3.13 python3.12 python3.11,$(shell \
	$(name) -c 'import sys; sys.version_info >= (3, 11) and print("$(name)")' 2>/dev/null)))
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto $(PYTEST_FLAGS)

# Only what is imported gets compiled. Unless that is kept, each process compiles it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: example install test test-light lint docs benchmark

example: .venv/installed-test
	$(BIN)/python examples/quickstart.py

install: .venv/installed-dev .venv/vision

test: install
	$(PYTEST)

# Installs no peers, such as PyTorch. A test skips if the peer that it compares with is missing.
test-light: .venv/installed-test
	$(PYTEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed-dev
	$(BIN)/mkdocs build

benchmark: .venv/installed-dev
	$(BIN)/python -m benchmarks $(BENCHMARK_FLAGS)

# Kept apart, since PyPI's torchvision does not import beside a CPU build of PyTorch, and
# transformers would then fail too.
.venv/vision: Makefile | $(BIN)/python
	rm -rf $@
	$(BIN)/python -m pip install --quiet --no-compile --no-deps --target $@ timm==1.0.32 torchvision==0.28.0

$(BIN)/python:
	$(if $(PYTHON),,$(error Lucid needs Python 3.11 or later; install one, or set PYTHON))
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@
