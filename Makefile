PYTHON ?= python3
NEWEST_PYTHON ?= python3.14
VENV ?= .venv
PORT ?= 8000
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints/numpy2.txt
SPECS := pyproject.toml $(wildcard constraints/*.txt)
# What their schedulers and verdicts do depends on real timings, so no other test runs beside them.
ALONE := tests/scenario tests/compare/test_compare.py
# What a new Python is most likely to break: processes, signals, asyncio, packaging and native libraries.
QUICK := tests/cli tests/measure tests/executor/test_faults.py tests/host tests/sdk \
	tests/compat/test_stores.py tests/models/test_onnx.py tests/profiles/test_recorder.py tests/lab/test_agents.py

.PHONY: demo lab test test-newest test-quick fuzz install numpy1 format

# At a terminal it goes on serving until Ctrl-C.
demo: $(VENV)/.installed
	$(BIN)/benchd demo $$(test -t 0 || echo --exit)

# PostgreSQL, Temporal, the service and two agents, with their data in .lab. See docs/lab.md.
lab: $(VENV)/.installed
	$(BIN)/python -m scripts.lab --port $(PORT)

# The tests start the service many times, which takes longer without cached bytecode.
test: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 2 --dist loadfile $(ALONE:%=--ignore %)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest $(ALONE)

# `make test` is for the oldest Python that the README names. This is for the newest.
test-newest:
	$(MAKE) test-quick PYTHON=$(NEWEST_PYTHON) VENV=.venv-newest

test-quick: $(VENV)/.installed-dev
	data=$$(mktemp -d) && trap 'rm -rf "$$data"' EXIT && \
		PYTHONDONTWRITEBYTECODE= BENCHD_DATA_DIR=$$data $(BIN)/benchd demo --exit
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 2 --dist loadfile $(QUICK)

# Ten minutes for each of five readers.
fuzz: $(VENV)/.installed-dev
	$(PIP) --editable '.[proof]'
	$(BIN)/python -m scripts.fuzz

install: $(VENV)/.installed

# A second environment, for tflite-runtime. It needs Python 3.11 exactly.
numpy1: .venv-numpy1/.installed

.venv-numpy1/.installed: $(SPECS)
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --constraint constraints/numpy1.txt --editable '.[onnx,tflite-runtime]'
	touch $@

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix --exit-zero --quiet .
	$(BIN)/ruff format .

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "benchd needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(SPECS) | $(BIN)/python
	$(PIP) --editable '.[lab,onnx,postgres]'
	touch $@

$(VENV)/.installed-dev: $(SPECS) | $(BIN)/python
	$(PIP) --editable '.[dev]'
	touch $@ $(VENV)/.installed
