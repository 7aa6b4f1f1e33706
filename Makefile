# Every target builds the environments that it needs, under .stacks/ (or $MMSEG_GUARD_STACKS).
.PHONY: demo test test-all test-gpu test-old lint docs sweep sweep-rehearsal benchmark

demo:
	@python=$$(tools/stack.sh mmseg1) || { [ $$? -eq 3 ] && python=$$(tools/stack.sh onedl); } && $$python -m mmseg_guard demo

test:
	@tools/test.sh mmseg1 mmseg0 onedl bare37 bare313

test-all:
	@tools/test.sh --all mmseg1 mmseg0 onedl bare37 bare313

# In the current Python, which needs pytest and a CUDA build of mmseg. It builds nothing and needs no network.
test-gpu:
	@MMSEG_GUARD_REQUIRE_GPU=1 $${PYTHON:-python} -m pytest -m cuda tests/gpu

# Compiles mmcv twice, which takes about 20 minutes.
test-old:
	@PYTEST_ADDOPTS="-m halting $$PYTEST_ADDOPTS" tools/test.sh --all mmseg021 mmseg011

lint:
	@python=$$(tools/stack.sh lint) && $$python -m ruff check . && $$python -m ruff format --check . && $$python -m mypy

docs:
	@python=$$(tools/stack.sh lint) && $$python tools/generate_rule_pages.py

sweep:
	@for stack in mmseg1 mmseg0; do python=$$(tools/stack.sh $$stack) && $$python tools/sweep_configs.py || exit 1; done

# convnext and poolformer need mmpretrain.
sweep-rehearsal:
	@python=$$(tools/stack.sh mmseg1) && $$python tools/sweep_rehearsal.py

benchmark:
	@python=$$(tools/stack.sh mmseg1) && $$python tools/benchmark_checks.py && $$python tools/benchmark_scan.py && \
		$$python tools/benchmark_start.py && $$python tools/benchmark_start.py --hook && $$python tools/benchmark_rehearsal.py && \
		$$python tools/benchmark_plan.py
