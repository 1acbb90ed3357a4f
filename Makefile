# Ray, which the tests need, has no build for a newer Python than that of .python-version.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
# An index with another build of PyTorch, such as $(CPU_INDEX).
TORCH_INDEX ?=
CPU_INDEX := https://download.pytorch.org/whl/cpu
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint requirements.lock
OLDEST_PYTHON := $(shell sed -n 's/^requires-python = ">=\(.*\)"/\1/p' pyproject.toml)
NEW_ENOUGH := import sys; sys.exit(sys.version_info < tuple(map(int, "$(OLDEST_PYTHON)".split("."))))
report = $(BIN)/oglbench report --out results/$1 $2 > /dev/null
# The folders of results/ whose runs `oglbench report --published` has. One may have no runs yet.
SHIPPED := standard macro forgetting full frontier darts

.PHONY: demo test speed gpu keep results lock

demo: .venv/installed
	$(BIN)/oglbench run demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers auto
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

speed: .venv/installed-dev
	$(BIN)/python -m bench.speed

# Fails where there is no card, before its tests could skip.
gpu: .venv/installed-dev
	$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'PyTorch sees no CUDA card.')"
	$(BIN)/pytest -m gpu --numprocesses auto --maxprocesses 4 tests/card tests/measuring tests/training
	$(BIN)/python -m bench.speed --device cuda

# Copies the finished runs of FROM into results/NAME, without their weights and with their scores compressed.
FROM ?= runs/$(NAME)
keep:
	@test -f "results/$(NAME)/experiment.toml" || { echo "Name a folder of results/, as in: make keep NAME=standard" >&2; exit 1; }
	@for record in $$(grep -ls '"status": "finished"' $(FROM)/*/result.json); do \
		run=$$(dirname $$record); kept=results/$(NAME)/$$(basename $$run); mkdir -p $$kept; \
		cp $$record $$run/curves.csv $$kept; \
		if [ -f $$run/within.json ]; then cp $$run/within.json $$kept; fi; \
		if [ -f $$run/scores.csv ]; then gzip -9nc $$run/scores.csv > $$kept/scores.csv.gz; fi; \
	done

results: .venv/installed
	$(call report,darts,results/darts)
	$(call report,forgetting,results/forgetting)
	$(call report,forgetting-choice,results/forgetting-choice --effects)
	$(call report,frontier,results/frontier)
	$(call report,guard-choice,results/guard-choice)
	$(call report,guard-controls,results/guard-controls)
	$(call report,macro,results/macro)
	$(call report,ogl,results/quick/randomnas-* results/quick/gdas-* results/quick/*+ogl-*)
	$(call report,projection-forgetting,results/projection-forgetting --effects)
	$(call report,projection-ranking,results/projection-ranking --effects)
	$(call report,quick,results/quick)
	$(call report,standard,results/standard)
	$(call report,standard-precision,results/standard-precision results/standard/randomnas-* --choices results/standard-precision/choices.toml)
	$(call report,standard-tuning,results/standard-tuning --effects)
	$(call report,tuned,results/tuned results/quick/randomnas-* results/quick/randomnas+ogl-seed* results/quick/randomnas+wpl-*)
	$(call report,tuning,results/tuning --effects)
	$(BIN)/python -m bench.reports.shipping $(SHIPPED:%=results/%)

# Records the versions that are installed. A local tag such as +cpu would tie the lock to one build.
lock: .venv/installed-dev
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//' > requirements.lock

# A working .venv is kept, since PyTorch is large. Any other is cleared, since venv would leave its old Python in place.
.venv/installed: pyproject.toml requirements.lock
	@if ! $(BIN)/python -c 'import pip; $(NEW_ENOUGH)' 2> /dev/null; then \
		if ! $(PYTHON) -c '$(NEW_ENOUGH)'; then \
			echo "Python $(OLDEST_PYTHON) or newer is needed, and '$(PYTHON) --version' says: $$($(PYTHON) --version 2>&1)" >&2; \
			echo "Name another one, as in: make $(MAKECMDGOALS) PYTHON=python$(OLDEST_PYTHON)" >&2; \
			exit 1; \
		fi; \
		echo "Making a new .venv with $(PYTHON)."; \
		$(PYTHON) -m venv --clear .venv; \
	fi
ifeq ($(TORCH_INDEX),)
	@echo "Installing into .venv. On Linux, PyTorch and its CUDA libraries take several gigabytes the first time."
	@echo "Without an NVIDIA card, a far smaller build will do: make $(MAKECMDGOALS) TORCH_INDEX=$(CPU_INDEX)"
else
	$(INSTALL) --no-deps --index-url $(TORCH_INDEX) torch
endif
	$(INSTALL) --editable .
	touch $@

# xautodl is the tests' oracle. It pins an old NumPy that it does not need.
.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev]'
	$(INSTALL) --no-deps xautodl
	touch $@
