PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo test check lint format kafka kafka-stop lock docs

demo: $(READY)  ## Show what factmill makes of a small sample
	$(BIN)/factmill demo

test: lint  ## Everything that CI runs; fetches and starts the servers that it needs
	$(BIN)/pytest

check: lint  ## The quick loop, without servers
	$(BIN)/pytest -q -m "not services and not slow"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: $(READY)  ## Write the generated references and schemas again
	$(BIN)/python docs/generate.py

kafka:  ## Leave a local broker running, without Docker
	@$(PYTHON) ops/local_kafka.py start --port $(or $(PORT),9092)

kafka-stop:
	@$(PYTHON) ops/local_kafka.py stop

lock: $(BIN)/uv  ## Pin the versions that development and CI use
	$(BIN)/uv pip compile -q pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate -o requirements.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q uv

$(READY): $(BIN)/uv requirements.txt pyproject.toml
	$(BIN)/uv pip install -q --python $(BIN)/python -r requirements.txt -e .
	@touch $@
