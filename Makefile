PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: xsd demo test lint bench bench-all

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q wfcore adapters
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: $(VENV)/installed
	$(BIN)/wfcore demo

test: $(VENV)/installed-dev
	$(BIN)/pytest --numprocesses=auto

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy typings/samples
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports

xsd: $(VENV)/installed
	$(BIN)/python -c 'from wfcore.parsing.schema import xsd; from wfcore.tasks import TASK_TYPES; print(xsd(TASK_TYPES), end="")' > wfcore/workflow.xsd

.venv-peers/installed: benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	touch $@

bench: $(VENV)/installed-dev .venv-peers/installed
	$(BIN)/python -m benchmarks.peers $(CURDIR)/.venv-peers/bin/python

bench-all: bench
	$(BIN)/python -m benchmarks.growth
	$(BIN)/python -m benchmarks.correlation
	$(BIN)/python -m benchmarks.tenants
	$(BIN)/python -m benchmarks.width
	$(BIN)/python -m benchmarks.console
	$(BIN)/python -m benchmarks.console --postgres
