PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PACKAGES := --quiet --constraint constraints.txt --editable '.[demo,postgres,test]'

# Tests start many processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test unit pytest lint faults bench histories install

demo: $(INSTALLED)
	$(BIN)/tidegate demo $(ARGS)

# mypy keeps one core busy for a minute, so the tests do not wait for it.
test: $(INSTALLED)
	$(MAKE) --no-print-directory --jobs 2 lint pytest

unit: $(INSTALLED)
	$(BIN)/pytest -n 2 tests/unit $(ARGS)

pytest: $(INSTALLED)
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

faults: $(INSTALLED)
	@$(BIN)/python -m tests.faults $(ARGS)

bench: $(INSTALLED)
	@$(BIN)/python -m tests.benchmarks $(ARGS)

# Replaces the recordings of the version in pyproject.toml, so raise that after a release.
histories: $(INSTALLED)
	$(BIN)/pytest tests/replay/record.py

install: $(INSTALLED)

# uv is several times faster, but does not read pip's settings, so pip remains the fallback.
$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --system-certs --python $(BIN)/python $(PACKAGES) \
		|| $(BIN)/python -m pip install $(PACKAGES)
	touch $@
