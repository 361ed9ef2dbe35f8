# Needs make, and either uv or any Python with pip. uv finds or downloads the version in .python-version.
PYTHON ?= python3
PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .uv/bin/uv)
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable
# Some tests wait for Dagster's daemon, so there are more processes than the two cores of a small machine.
PYTEST := $(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

# Without cached bytecode, every command compiles its libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-unit test-integration test-e2e test-cluster lint docs benchmark constraints install venv

demo: venv
	$(INSTALL) .
	$(BIN)/tractline demo

test: install
	$(PYTEST)

test-unit test-integration test-e2e: test-%: install
	$(PYTEST) tests/$*

# Needs the programs of PostgreSQL and Redis, and starts its own servers on loopback.
test-cluster: install
	$(BIN)/pytest tests/cluster

# mypy and import-linter cannot follow the package-dir mapping, so they read a copy laid out like the wheel.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed
	cp -Rp tractline build/typed && cp -Rp assets pipelines resources build/typed/tractline
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p tractline
	cd build/typed && ../../$(BIN)/lint-imports --no-cache --no-logo ../../pyproject.toml

docs: install
	$(BIN)/python docs/generate.py

benchmark: venv
	$(INSTALL) '.[benchmarks,cluster,dev]'
	$(BIN)/python -m benchmarks

# Pin the newest versions that resolve together.
constraints: venv
	$(UV) pip compile pyproject.toml --quiet --all-extras --upgrade --no-annotate --no-header --output-file constraints.txt

install: venv
	$(INSTALL) '.[cluster,dev]'

# Create .venv, or replace one that is incomplete or has another version of Python.
venv: $(filter .uv/%,$(UV))
	@$(BIN)/python -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(PYTHON_VERSION)" or sys.prefix == sys.base_prefix)' 2>/dev/null \
		|| { rm -rf .venv && $(UV) venv --quiet --python $(PYTHON_VERSION) .venv; }

# Outside the checkout, because pyenv's python3 fails here if the version in .python-version is not installed.
.uv/bin/uv:
	cd / && $(PYTHON) -m pip install --quiet --upgrade --target "$(CURDIR)/.uv" uv \
		|| { echo "Cannot install uv with pip. Install uv, or set PYTHON to a Python that has pip."; exit 1; }
