ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif
BIN := .venv/$(SCRIPTS)
UV := build/uv/$(SCRIPTS)/uv
# uv finds the Python of .python-version, or downloads it, whichever version $(PYTHON) is.
UV_RUN := $(UV) run --quiet --no-project --isolated
WHEEL_PYTHON ?= 3.15
WHEEL_BIN := $(CURDIR)/build/wheel/venv/$(SCRIPTS)
STUDY ?= params/quickstart.yaml
WINE_PYTHON ?= ../shared/tools/windows-python

.PHONY: report test lint benchmark test-wheel test-wine

report: .venv/.omikit
	$(BIN)/omikit run $(STUDY)

test: .venv/.dev
	$(BIN)/pytest -q -n auto --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.dev
	$(BIN)/python benchmarks/run.py

# The study runs in a directory of its own, so that only the wheel's package and notebooks can be found.
test-wheel: | $(UV)
	rm -rf build/wheel
	$(UV_RUN) --python $(WHEEL_PYTHON) python -m venv build/wheel/venv
	$(WHEEL_BIN)/python -m pip wheel --quiet --no-deps --wheel-dir build/wheel .
	$(WHEEL_BIN)/python -m pip install --quiet -c constraints.txt build/wheel/*.whl
	cp $(STUDY) build/wheel/study.yaml
	cd build/wheel && $(WHEEL_BIN)/python --version && $(WHEEL_BIN)/omikit run study.yaml
	test -s build/wheel/runs/study/report.pdf -a -s build/wheel/runs/study/report.html

# Under Wine, Python needs pipes for its standard streams.
test-wine:
	$(WINE_PYTHON) setup
	bash -o pipefail -c ': | $(WINE_PYTHON) -m pytest -q tests/portable 2>&1 | cat'

$(UV):
	$(PYTHON) -m venv build/uv
	build/uv/$(SCRIPTS)/python -m pip install --quiet uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV_RUN) python -m venv --clear .venv

.venv/.omikit: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	@echo installed > $@

.venv/.dev: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	@echo installed > .venv/.omikit
	@echo installed > $@
