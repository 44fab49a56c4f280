PYTHON ?= python3
HOST ?= 127.0.0.1
PORT ?= 8000
BIN := .venv/bin

.PHONY: run install test lint constraints

run: install
	$(BIN)/facegate serve --host $(HOST) --port $(PORT)

install: .venv/installed

test: .venv/installed-dev .venv/generator/installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv. The header is left out because it would record this machine's package index.
constraints:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate -q -o constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "Facegate needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check -c constraints.txt -e .
	$(BIN)/python -m compileall -q app
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check -c constraints.txt -e '.[dev]'
	$(BIN)/python -m compileall -q app
	touch $@ .venv/installed

# A test generates a client from the OpenAPI document. The generator needs older libraries, so it has its own folder.
.venv/generator/installed: | $(BIN)/python
	$(BIN)/python -m venv .venv/generator
	.venv/generator/bin/python -m pip install --disable-pip-version-check openapi-python-client==0.29.1 python-dateutil
	touch $@
