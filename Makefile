PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock
report = $(BIN)/oglbench report --out results/$1 $2 > /dev/null

.PHONY: demo test speed gpu results lock

demo: .venv/installed
	$(BIN)/oglbench run demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

speed: .venv/installed-dev
	$(BIN)/python -m bench.speed

# Fails where there is no card, before its tests could skip.
gpu: .venv/installed-dev
	$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'PyTorch sees no CUDA card.')"
	$(BIN)/pytest -k "cuda or gpu"
	$(BIN)/python -m bench.speed --device cuda

results: .venv/installed
	$(call report,forgetting,results/forgetting)
	$(call report,frontier,results/frontier --baseline weighted+muon+exhaustive)
	$(call report,guard-choice,results/guard-choice)
	$(call report,ogl,results/quick/randomnas-* results/quick/gdas-* results/quick/*+ogl-*)
	$(call report,projection-forgetting,results/projection-forgetting --effects)
	$(call report,projection-ranking,results/projection-ranking --effects)
	$(call report,quick,results/quick)
	$(call report,tuned,results/tuned results/quick/randomnas-* results/quick/randomnas+ogl-seed* results/quick/randomnas+wpl-*)
	$(call report,tuning,results/tuning --effects)

# Records the versions that are installed. A local tag such as +cpu would tie the lock to one build.
lock: .venv/installed-dev
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//' > requirements.lock

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

# xautodl is the tests' oracle. It pins an old NumPy that it does not need.
.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev]'
	$(INSTALL) --no-deps xautodl
	touch $@
