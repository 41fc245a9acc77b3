PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check
# mypy follows the folder-to-package mapping only in the strict mode, whose links go stale when a file is added.
EDITABLE := --config-settings editable_mode=strict --editable
SOURCE_FOLDERS := $(shell find cli indexers retrieval server tasks -type d -not -name __pycache__)

.PHONY: install install-gpu demo lint test format docs peers

install: .venv/linked

# The two FAISS packages have the same module, so one must go before the other comes.
install-gpu: install
	$(BIN)/pip download --quiet --no-deps --dest build/wheels faiss-gpu
	$(BIN)/pip uninstall --quiet --yes faiss-cpu
	$(INSTALL) --find-links build/wheels faiss-gpu

demo: install
	$(BIN)/retr index examples/corpus.jsonl --index demo.retr --source examples
	$(BIN)/retr search "my bike makes a noise when I stop" -k 3 --index demo.retr

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p retr
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: install
	$(BIN)/python docs/commands.py > docs/commands.md
	$(BIN)/python docs/reference.py > docs/reference.md
	$(BIN)/python docs/chart.py > docs/chart.svg

peers:
	$(PYTHON) -m venv benchmarks/.peers
	benchmarks/.peers/bin/pip install --quiet --requirement benchmarks/peers.txt

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --upgrade pip
	$(INSTALL) --constraint constraints.txt $(EDITABLE) '.[dev,langchain,ray]'
	touch $@ .venv/linked

.venv/linked: .venv/installed $(SOURCE_FOLDERS)
	$(INSTALL) --no-deps $(EDITABLE) .
	touch $@
