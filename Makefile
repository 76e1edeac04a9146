# Ray and onnxruntime, which the tests need, have no build for a later Python yet.
PYTHON ?= python$(shell cat .python-version)
DEVICE ?= cuda
THREADS ?= 1
BIN := .venv/bin

.PHONY: run test lint gpu-check

run: .venv/.run-ready
	$(BIN)/python run_bench.py --study unet $(ARGS)

# The tests start hundreds of processes, so bench is compiled once, even where Python is told to keep no bytecode.
test: lint
	$(BIN)/python -m compileall -q bench
	OMP_NUM_THREADS=$(THREADS) $(BIN)/pytest -n 2 --dist worksteal $(ARGS)

lint: .venv/.test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run-ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

.venv/.test-ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@ .venv/.run-ready

# The CUDA tests, a study of each task and both kinds of budget, without downloads. DEVICE=cpu tries the check itself.
gpu-check: .venv/.test-ready
	timeout 480 $(BIN)/python -m benchmarks.gpu_check --device $(DEVICE)
