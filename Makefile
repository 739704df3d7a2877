PYTHON ?= python3
# OFF builds llama.cpp for AVX2, whatever more this CPU has.
NATIVE ?= ON
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-small test-install test-full lint format bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# Only for checking the page's JavaScript.
node_modules: package-lock.json
	npm ci --silent
	touch $@

demo: install
	$(BIN)/glassformer generate 春江 --temperature 0.8
	$(BIN)/glassformer fill "床前明[MASK]光"
	$(BIN)/glassformer explain 我爱北京 -m translator --word love

# Tiny random checkpoints and the built-in ones: no download.
test: install
	HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist loadfile

# One small real checkpoint of each kind, and the manual's examples.
test-small: install
	$(BIN)/pytest --quiet -m small

test-install: install
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadgroup tests/test_install.py -m install

test-full: test
	$(BIN)/pytest --quiet -m real --capture=no

lint: install node_modules
	npx biome check
	npx tsc
	cmp node_modules/@huggingface/tokenizers/dist/tokenizers.min.mjs src/glassformer/page/scripts/vendor/tokenizers.js
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install node_modules
	npx biome check --write
	$(BIN)/ruff check --fix --quiet .
	$(BIN)/ruff format .

# All contenders share this environment. llama.cpp is compiled for this very CPU, which takes five minutes and a C++ compiler.
.venv-peers/.installed: benchmarks/peers.txt pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-peers
	CMAKE_ARGS=-DGGML_NATIVE=$(NATIVE) .venv-peers/bin/python -m pip install --quiet --no-cache-dir --no-binary llama-cpp-python \
		--constraint constraints.txt --requirement benchmarks/peers.txt --editable .
	touch $@

bench: install .venv-peers/.installed
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/guessing.py
	$(BIN)/python benchmarks/start.py
	.venv-peers/bin/python benchmarks/api.py together
