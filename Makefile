# Every target does its own set-up: a .venv in the checkout, at the versions in requirements.lock.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo quick test lint setup tools lock

demo: setup
	$(BIN)/drperf demo

# The tests that need no compile, server or browser.
quick: setup
	$(BIN)/pytest --quick --quiet -rfE --numprocesses 2 --dist worksteal $(ARGS)

# Three processes keep two cores busy while a test waits for a server. Workers write no bytecode, so it is made first.
test: setup
	$(BIN)/python -m compileall -q bot perf
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/.installed

tools:
	@PYTHON="$(PYTHON)" sh .ci/prerequisites

# timm stays off the import path, since beside a CPU build of torch its torchvision would break transformers too.
.venv/.installed: pyproject.toml requirements.lock | tools
	test -x $(BIN)/pip || "$(PYTHON)" -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[dev]" || \
		{ echo "pip could not install the pinned packages. It needs a package index; see its message above." >&2; exit 1; }
	$(BIN)/pip install --quiet --upgrade --no-deps --constraint requirements.lock --target .venv/timm timm torchvision
	touch $@

# Pins what .venv holds now. A local suffix such as +cpu is dropped, so that any build of that torch will do.
lock:
	{ $(BIN)/pip freeze --exclude-editable; $(BIN)/pip freeze --path .venv/timm; } | sed 's/+.*//' | sort -f > requirements.lock
