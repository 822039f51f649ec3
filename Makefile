PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench docs

demo: .venv/installed
	$(BIN)/colout augment sample_data --p-row 0.15
	$(BIN)/colout collate --pad
	$(BIN)/colout inspect batch.pt

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto --maxprocesses 4

# DATA holds photos/ and mnist/; ARGS goes to the benchmark, as in ARGS="--only augment".
bench: .venv/installed
	$(BIN)/python -m benchmarks $(DATA) $(ARGS)

docs: .venv/installed
	$(BIN)/python docs/generate.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
