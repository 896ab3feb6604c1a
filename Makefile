# These targets need only Python 3.11 or later, make and git. They make their own environments.
PYTHON ?= python3
PROJECT ?= examples/dbt
ENV ?= local
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python .venv --constraint constraints.txt --editable '.[all]'

# dagship installs this dbt, with the project's adapter, unless the project names its own dbt_version.
export DAGSHIP_DBT_VERSION ?= 1.11
# With this set, every start of dbt and Airflow would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: ci-local test test-full coverage lint hooks bench docs constraints

ci-local: .venv/installed
	$(BIN)/dagship ci --project-dir "$(PROJECT)" --env "$(ENV)"

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --dist worksteal -m "not full" $(ARGS)

test-full: .venv/installed-dev
	DAGSHIP_TEST_STRICT=1 $(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

coverage: .venv/installed-dev
	$(MAKE) test ARGS="--cov --cov-report=term:skip-covered --cov-report=html:build/coverage $(ARGS)"

hooks: .venv/installed-dev
	$(BIN)/pre-commit install

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	DAGSHIP_TEST_STRICT=1 $(BIN)/pytest tests/benchmarks -o 'python_files=bench_*.py' -o 'python_functions=bench_*' -qs $(ARGS)

docs: .venv/installed-dev
	$(BIN)/python -m tests.references

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL)
	@touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --group dev
	@touch $@
