# Each target installs what it needs into .venv. `make test EXTRA=dev` adds the peers.
PYTHON ?= $(firstword $(foreach name,python3 python3.13 python3.12 python3.11,$(shell \
	$(name) -c 'import sys; sys.version_info >= (3, 11) and print("$(name)")' 2>/dev/null)))
EXTRA ?= test
BIN := .venv/bin

.PHONY: example test lint docs reference benchmark

example: .venv/installed-test
	$(BIN)/python examples/quickstart.py

test: .venv/installed-$(EXTRA)
	$(BIN)/python -m pytest $(PYTEST_FLAGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed-dev
	$(BIN)/mkdocs build

reference: .venv/installed-test
	$(BIN)/python docs/make_reference.py

benchmark: .venv/installed-dev
	$(BIN)/python -m benchmarks $(BENCHMARK_FLAGS)

$(BIN)/python:
	$(if $(PYTHON),,$(error Lucid needs Python 3.11 or later; install one, or set PYTHON))
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@
