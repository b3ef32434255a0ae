PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint site

# A real comparison on a small model that runs on the CPU. It needs no key and no server.
# It is sized for a CPU without bfloat16, which is about five times slower than one with it.
demo: .venv/.installed
	$(BIN)/kurabe run examples/structured/orders.yaml
	@echo
	@echo "Next, see each case in a browser: $(BIN)/kurabe view last"

# One process for each core, so the numerical libraries get one thread each.
test: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal

# Real models, servers and a browser. Tests whose programs are not installed are skipped.
# They run one at a time: a real model needs every core, and the servers share a folder.
test-slow: .venv/.installed-dev
	$(BIN)/pytest -q -m slow

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

site: .venv/.installed-dev
	$(BIN)/mkdocs build --strict

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "kurabe needs Python 3.11 or later. Name it, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed
