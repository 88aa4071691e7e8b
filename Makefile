PYTHON ?= python3
VENV ?= .venv
JOBS ?= auto
TOOLS := .tools/venv

.PHONY: demo test lint soak bench interop

demo:  # scripted seats hold a discussion, review a branch, and build a task
	@$(PYTHON) examples/demo/run.py
	@$(PYTHON) examples/review/run.py
	@$(PYTHON) examples/build/run.py

test: $(VENV)/.pytest
	$(VENV)/bin/python -m pytest -q -n $(JOBS) --dist worksteal $(ARGS)

lint: $(VENV)/.linters
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check --quiet .
	$(VENV)/bin/mypy

soak: $(VENV)/.pytest  # thousands of turns under random kills; a fault at every step of build, run, merge and retire
	$(PYTHON) benchmarks/soak.py
	EVERY_STEP=1 $(VENV)/bin/python -m pytest -q tests/team/test_interruptions.py tests/building/test_stopping.py tests/building/test_landing.py

bench:  # compares with hcom and acpx if those are on PATH
	@status=0; for part in relay seats sizes mcp_servers bridge team consult build sandbox; do $(PYTHON) benchmarks/$$part.py || status=1; done; exit $$status

interop: $(TOOLS)/.requirements  # against real harnesses, nginx, ssh and Chromium
	$(TOOLS)/bin/python -m pytest -q interop $(ARGS)

%/pyvenv.cfg:
	$(PYTHON) -m venv $* || { rm -f $@; exit 1; }

$(VENV)/.pytest: $(VENV)/pyvenv.cfg Makefile
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check 'pytest>=8,<10' 'pytest-xdist>=3.2,<4'
	@touch $@

$(VENV)/.linters: $(VENV)/pyvenv.cfg Makefile
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check ruff==0.17.8 mypy==2.5.0
	@touch $@

$(TOOLS)/.requirements: $(TOOLS)/pyvenv.cfg interop/requirements.txt
	$(TOOLS)/bin/python -m pip install --quiet --disable-pip-version-check -r interop/requirements.txt
	@touch $@

.PRECIOUS: %/pyvenv.cfg
