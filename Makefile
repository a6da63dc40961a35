# Needs only make and Python 3.11 or later. `make PYTHON=/path/to/python ...` picks the interpreter.

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check $(INSTALL_FLAGS) -c constraints.txt
CANDIDATES := $(or $(PYTHON),python3 python python3.13 python3.12 python3.11 python3.14)

.PHONY: help demo test test-local test-ray lint docs
.NOTPARALLEL: # two installs into one environment would collide

help:
	@echo "make demo         compare two versions of the example app, with no API key"
	@echo "make test         run the tests"
	@echo "make test-local   run those of the real local models, which need torch"
	@echo "make test-ray     run those on a real Ray cluster, on this machine"
	@echo "make lint         check style, types and the direction of imports"
	@echo "make docs         build the manual as a searchable site, in site/"

demo: .venv/.runtime
	$(BIN)/gradewell run examples/support_bot/eval.yaml
	$(BIN)/gradewell compare baseline bm25 --output report.html
	@echo "Open the report in a browser: $(CURDIR)/report.html"

test: .venv/.development
	$(BIN)/python -m compileall -q src # or each process that a test starts may compile it anew
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal -m "not local and not ray"

test-local: .venv/.local
	GRADEWELL_TEST_LOCAL=1 $(BIN)/pytest -m local --timeout 600

test-ray: .venv/.ray
	GRADEWELL_TEST_RAY=1 RAY_USAGE_STATS_ENABLED=0 $(BIN)/pytest -m ray tests/engine/test_ray.py

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict
	@echo "To read and search it: $(BIN)/python -m http.server --bind 127.0.0.1 --directory site"

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/.development: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable ".[test,lint]"
	@touch $@ .venv/.runtime

.venv/.docs: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable ".[docs]"
	@touch $@ .venv/.runtime

.venv/.local: .venv/.development
	$(INSTALL) --editable ".[local]"
	@touch $@

.venv/.ray: .venv/.development
	$(INSTALL) --editable ".[ray]"
	@touch $@

# pip is the last thing that venv makes, so a half-made environment is made again.
$(BIN)/pip:
	@for python in $(CANDIDATES); do \
	    if "$$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then \
	        echo "$$python -m venv .venv"; \
	        exec "$$python" -m venv .venv; \
	    fi; \
	done; \
	echo "gradewell needs Python 3.11 or later, and none was found (tried: $(CANDIDATES))." >&2; \
	echo "Install one, or name it: make PYTHON=/path/to/python $(MAKECMDGOALS)" >&2; \
	exit 1
