PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# One test process for each core, each on one BLAS thread.
WORKERS ?= auto
PYTEST = OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n $(WORKERS) --dist worksteal

.PHONY: setup demo test quick lint docs benchmarks results

setup: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "gpzoo needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/gpzoo run co2

test: setup
	$(PYTEST)

quick: setup
	$(PYTEST) -m 'not slow'

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

docs: setup
	$(BIN)/mkdocs build --strict

benchmarks: setup
	$(BIN)/python benchmarks/run.py

results: setup
	$(BIN)/python experiments/make_results.py
