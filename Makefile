PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PY := $(BIN)/python
export PATH := $(BIN):$(PATH)
PIP := $(PY) -m pip install --quiet
KERNELS := $(wildcard $(addprefix discretemc/_kernels/*.,pyx pxd pxi h))
PLUGINS := $(dir $(wildcard plugins/*/pyproject.toml))
PYTEST := $(PY) -m pytest -q -n auto --dist loadgroup

.PHONY: demo test test-baseline test-install test-memory test-oldest lint docs install install-dev clean

demo: $(VENV)/.library
	@$(BIN)/discretemc demo

test: install
	$(PYTEST) tests $(addsuffix tests,$(PLUGINS))

# The same tests on the kernels that a CPU without AVX2 gets.
test-baseline: install
	DISCRETEMC_KERNELS=baseline $(PYTEST) tests

test-install: install-dev
	$(PY) -m pytest -q --timeout 900 tests/packaging/check_installs.py

test-memory: install-dev
	$(PY) tests/packaging/check_memory.py

# The tests, built and run on the oldest version of everything that pyproject.toml allows.
test-oldest: install-dev
	$(PY) tests/packaging/check_oldest.py $(TESTS)

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/cython-lint discretemc/_kernels
	$(BIN)/mypy

docs: install-dev
	$(BIN)/mkdocs build --strict --quiet

install: $(VENV)/.test
install-dev: $(VENV)/.dev

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.library: pyproject.toml setup.py $(KERNELS) | $(VENV)/pyvenv.cfg
	@echo "Compiling the kernels and installing into $(VENV); this takes a minute or two."
	@$(PIP) --editable .
	@touch $@

# Only the extras' requirements are installed here, so the kernels are not compiled again.
EXTRAS = $(PY) -c "import sys, tomllib; \
	extras = tomllib.load(open('$(1)/pyproject.toml', 'rb'))['project']['optional-dependencies']; \
	print(*(need for name in sys.argv[1:] for need in extras[name]), sep='\n')"

$(VENV)/.test: $(VENV)/.library $(addsuffix pyproject.toml,$(PLUGINS))
	$(call EXTRAS,.) plot dask excel parquet stats-files test > $@.txt
	$(PIP) --requirement $@.txt $(addprefix --editable ,$(PLUGINS))
	@touch $@

$(VENV)/.dev: $(VENV)/.test
	$(call EXTRAS,.) dev docs > $@.txt
	$(PIP) --requirement $@.txt
	@touch $@

clean:
	rm -rf $(VENV) build dist discretemc/_kernels/*.so discretemc/_kernels/*/*.so

-include asv_bench/targets.mk
