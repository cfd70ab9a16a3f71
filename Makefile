# Each target installs what it needs into .venv. For another interpreter: make PYTHON=python3.12
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-lowest test-schedulers

demo: .venv/installed-core
	$(BIN)/hmwave demo

test: .venv/installed-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The demo, and a NetCDF file, with the oldest dependencies that pyproject.toml allows.
test-lowest:
	PYTHON=$(PYTHON) .ci/lowest.sh

# Real Slurm and Grid Engine. It needs root, and the packages that .ci/run installs.
test-schedulers: .venv/installed-test
	.ci/schedulers.sh

.venv/installed-test: EXTRAS = [test]
.venv/installed-lint: EXTRAS = [test,lint]
.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.$(EXTRAS)'
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("hmwave needs Python 3.11 or newer; name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
