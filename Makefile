PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PACKAGES := --quiet --constraint constraints.txt --editable '.[demo,postgres,test]'

# Tests start many processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test unit pytest lint faults stories bench upgrade histories samples install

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

stories: $(INSTALLED)
	@$(BIN)/python -m tests.faults.moving $(ARGS)

bench: $(INSTALLED)
	@$(BIN)/python -m tests.benchmarks $(ARGS)

# Starts runs with 0.1.0, taken from git's history, and finishes them with today's code.
upgrade: $(INSTALLED)
	$(BIN)/pytest -m slow tests/replay/test_live_upgrade.py $(ARGS)

# These two replace the recordings of the version in pyproject.toml, so raise that after a release.
histories: $(INSTALLED)
	$(BIN)/pytest tests/replay/record.py

samples: $(INSTALLED)
	$(BIN)/pytest tests/replay/record_samples.py

install: $(INSTALLED)

# uv is several times faster, but does not read pip's settings, so pip remains the fallback.
$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --system-certs --python $(BIN)/python $(PACKAGES) \
		|| $(BIN)/python -m pip install $(PACKAGES)
	touch $@
