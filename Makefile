PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RESTATE_VERSION := 1.8.1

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

.venv-peers/restate/installed-$(RESTATE_VERSION): | .venv-peers/installed
	npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund @restatedev/restate-server-linux-x64@$(RESTATE_VERSION)
	touch $@

ifeq ($(shell command -v npm >/dev/null && uname -sm),Linux x86_64)
bench: .venv-peers/restate/installed-$(RESTATE_VERSION)
endif

bench: $(VENV)/installed-dev .venv-peers/installed
	$(BIN)/python -m benchmarks.peers .venv-peers/bin/python

bench-all: bench
	$(BIN)/python -m benchmarks.peers .venv-peers/bin/python --further
	$(BIN)/python -m benchmarks.phases
	$(BIN)/python -m benchmarks.growth
	$(BIN)/python -m benchmarks.correlation
	$(BIN)/python -m benchmarks.tenants
	$(BIN)/python -m benchmarks.width
	$(BIN)/python -m benchmarks.python
	$(BIN)/python -m benchmarks.console
	$(BIN)/python -m benchmarks.console --postgres
