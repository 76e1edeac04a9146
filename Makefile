PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint gpu-check

run: .venv/.run-ready
	$(BIN)/python run_bench.py --study unet $(ARGS)

# The tests start hundreds of processes, so bench is compiled once, even where Python is told to keep no bytecode.
test: lint
	$(BIN)/python -m compileall -q bench
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal $(ARGS)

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

# The CUDA tests, then a short benchmark on synthetic images. It downloads no weights and stops after 8 minutes.
gpu-check: .venv/.test-ready
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'no CUDA GPU'"
	timeout 480 sh -ec '\
		$(BIN)/pytest tests/train/test_loop.py; \
		$(BIN)/python -m benchmarks.utilisation --size 512x512; \
		$(BIN)/python -m benchmarks.speed --measure study epochs --size 352x480 --images 64 \
			--epochs 3 --trials 6 --seeds 1 --no-plain --no-weights'
