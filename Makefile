PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-small test-full lint format bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/glassformer explain "我把苹果放在桌子上，它很圆" -m google-bert/bert-base-chinese --word 它
	$(BIN)/glassformer generate "The cat sat on" -m openai-community/gpt2 --precision int8 --max-tokens 12
	$(BIN)/glassformer translate "translate English to German: I love Beijing." -m google-t5/t5-small

# Tiny random checkpoints only: no download.
test: install
	HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist loadfile

# One small real checkpoint of each kind.
test-small: install
	$(BIN)/pytest --quiet -m small

test-full: test
	$(BIN)/pytest --quiet -m real --capture=no

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix --quiet .
	$(BIN)/ruff format .

bench: install
	$(BIN)/python benchmarks/speed.py
