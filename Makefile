PYTHON ?= python3
HOST ?= 127.0.0.1
PORT ?= 8000
BIN := .venv/bin
# Installs for the Python in $(1).
INSTALL ?= $(BIN)/python -m pip --disable-pip-version-check --python $(1) install
# Several dependencies bring plugins, which would be slow to load.
PLUGINS := --disable-plugin-autoload -p xdist -p hypothesispytest
PYTEST := $(BIN)/pytest $(PLUGINS) --numprocesses auto --maxprocesses 4 --no-loadscope-reorder
NODE_LOCKS := $(if $(shell command -v npm),$(wildcard examples/*/package-lock.json tests/addons/*/*/package-lock.json))
HOME_ASSISTANT := .venv/home-assistant

.PHONY: run install quick quick-tests test test-needs lint image-test test-home-assistant constraints

run: install
	$(BIN)/facegate serve --host $(HOST) --port $(PORT)

install: .venv/installed

# Lint, types, and the tests that need no server, database or real faces.
quick: .venv/installed-dev
	$(MAKE) --no-print-directory --jobs 2 lint quick-tests

quick-tests: .venv/installed-dev
	FACEGATE_TEST_QUICK=1 $(PYTEST) -q

test: test-needs
	$(PYTEST)

test-needs: .venv/installed-dev .venv/generator/installed $(NODE_LOCKS:package-lock.json=node_modules)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs root, on Debian.
image-test: .venv/installed-dev
	.ci/image-test

test-home-assistant: .venv/installed-dev $(HOME_ASSISTANT)/installed
	FACEGATE_TEST_HOME_ASSISTANT=$(abspath $(HOME_ASSISTANT))/bin/python $(BIN)/pytest tests/home_assistant

# Needs uv. The header is left out because it would record this machine's package index.
constraints:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate -q -o constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "Facegate needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(call INSTALL,$(BIN)/python) -c constraints.txt -e '.[cameras]'
	$(BIN)/python -m compileall -q app clients migrations
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(call INSTALL,$(BIN)/python) -c constraints.txt -e '.[cameras,dev]'
	$(BIN)/python -m compileall -q app clients migrations
	touch $@ .venv/installed

# A test generates a client from the OpenAPI document. The generator needs older libraries, so it has its own folder.
.venv/generator/installed: | $(BIN)/python
	$(BIN)/python -m venv --without-pip .venv/generator
	$(call INSTALL,.venv/generator/bin/python) openapi-python-client==0.29.1 python-dateutil
	touch $@

%/node_modules: %/package-lock.json
	npm ci --prefix $* --no-audit --no-fund
	touch $@

# Needs micromamba, for Python 3.14.
$(HOME_ASSISTANT)/installed: | $(BIN)/python
	micromamba create --quiet --yes --prefix $(abspath $(HOME_ASSISTANT)) --channel conda-forge python=3.14 pip
	$(call INSTALL,$(HOME_ASSISTANT)/bin/python) 'homeassistant==2026.12.*' paho-mqtt==2.1.0 aiohasupervisor==0.11.0
	touch $@
