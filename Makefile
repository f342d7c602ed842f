PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: xsd demo test lint

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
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
	$(BIN)/lint-imports

xsd: $(VENV)/installed
	$(BIN)/python -c 'from wfcore.parsing.schema import xsd; print(xsd(), end="")' > wfcore/workflow.xsd
