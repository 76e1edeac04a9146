PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

run: .venv/.run-ready
	$(BIN)/python run_bench.py --study unet $(ARGS)

test: lint
	$(BIN)/pytest $(ARGS)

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
