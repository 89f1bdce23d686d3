# Every target sets up what it needs: see scripts/environment.py.
PYTHON ?= python3
LOG ?= examples/torque.log
# As typed, whatever characters it holds.
override LOG := $(value LOG)
export LOG

BIN := .venv/bin
LOCK := uv pip compile --quiet --universal --python-version 3.11 --custom-compile-command "make lock"

.PHONY: run demo test test-real test-soak lint bench accuracy lock setup setup-dev

run: setup
	@$(BIN)/batchguard run --once $(ARGS) -- "$$LOG"

demo: setup
	@$(BIN)/batchguard demo $(ARGS)

test: setup-dev
	$(BIN)/pytest $(ARGS)

test-real: setup-dev
	$(BIN)/pytest -m testbed -rs $(ARGS)

test-soak: setup-dev
	$(BIN)/pytest -m soak $(ARGS)

lint: setup-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup-dev
	$(BIN)/python -m benchmarks $(ARGS)

accuracy: setup-dev
	$(BIN)/python -m benchmarks.detection $(ARGS)

# Needs uv. Versions stay as they are unless ARGS=--upgrade.
lock:
	$(LOCK) $(ARGS) pyproject.toml -o requirements.txt
	$(LOCK) $(ARGS) pyproject.toml --group dev -c requirements.txt -o requirements-dev.txt

setup:
	@$(PYTHON) scripts/environment.py requirements.txt

setup-dev:
	@$(PYTHON) scripts/environment.py requirements-dev.txt
