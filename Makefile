BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup serve demo lint test interop bench docs lock

setup: $(READY)

$(READY): pyproject.toml requirements.lock
	@scripts/setup

serve: $(READY)
	@$(BIN)/fracta serve

demo: $(READY)
	@$(BIN)/fracta demo

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test: lint
	$(BIN)/pytest -q -n auto --dist loadfile --ignore tests/interop

interop: $(READY)
	@for installer in tests/interop/*/install.sh; do echo "$$installer"; bash "$$installer" || exit; done
	$(BIN)/pytest -q -n 2 --dist loadfile tests/interop

bench: $(READY)
	$(BIN)/python -m benchmarks $(ONLY)

docs: $(READY)
	$(BIN)/python -m scripts.reference

lock:
	.tools/uv/bin/uv pip compile --quiet --universal --python-version 3.12 --generate-hashes --no-header \
		--no-annotate --group dev pyproject.toml --output-file requirements.lock
