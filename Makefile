PYTHON ?= python3
VENV ?= .venv
PORT ?= 8000
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints/numpy2.txt
SPECS := pyproject.toml $(wildcard constraints/*.txt)
# What their schedulers and verdicts do depends on real timings, so no other test runs beside them.
ALONE := tests/scenario tests/compare/test_compare.py

.PHONY: demo lab test fuzz install numpy1 format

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
