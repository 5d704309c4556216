# Benchmarks and dashboards: see docs/dashboards.md.
ASV = cd asv_bench && $(abspath $(BIN))/asv
export BENCH
SELECT = $(if $(BENCH),--bench "$$BENCH")
COMMITS ?= HEAD^!
OLD ?= HEAD~1
NEW ?= HEAD

# Errors are seeded, so they are held to a far narrower band than time and memory.
ERROR_FACTOR ?= 1.005
COST_FACTOR ?= 1.25

PEERS ?= libmf myfm miceforest implicit surprise cmfrec smurff
# Without these flags LIBMF builds without its vector code, and runs at half its speed.
LIBMF_FLAGS ?= -O3 -march=native -DUSEAVX -DUSEOMP -fopenmp

.PHONY: asv-machine bench bench-quick bench-compare bench-publish install-peers bench-peers

asv-machine: install-dev
	test -f ~/.asv-machine.json || ($(ASV) machine --yes > /dev/null)

bench: asv-machine
	$(ASV) run --show-stderr $(SELECT) '$(COMMITS)'

bench-quick: asv-machine
	export DISCRETEMC_ASV_QUICK=1 && $(ASV) run --python=same --quick --dry-run --show-stderr \
		--launch-method forkserver $(SELECT)

# asv takes one factor at a time, so its results are read again for errors that rose ("+").
bench-compare: asv-machine
	$(ASV) continuous --interleave-rounds --show-stderr --factor $(COST_FACTOR) $(SELECT) \
		$(OLD) $(NEW)
	$(ASV) compare --factor $(ERROR_FACTOR) $(OLD) $(NEW) > .asv/comparison.md
	@if grep '^| +.*\.track_' asv_bench/.asv/comparison.md; then echo "ERRORS ROSE."; exit 1; fi

bench-publish: install-dev
	$(ASV) publish
	@echo "To view it: cd asv_bench && $(abspath $(BIN))/asv preview"

install-peers: $(addprefix install-peer-,$(PEERS))

# Most peers are built from source. One that fails is named, and the benchmarks leave it out.
install-peer-%: install
	@echo "Installing $*."
	@$(call EXTRAS,plugins/discretemc-peers) $* > $(VENV)/.peer-$*.txt
	@$(PEER_ENV) $(PIP) --requirement $(VENV)/.peer-$*.txt > $(VENV)/$*.log 2>&1 \
		|| echo "SKIPPED $*, which could not be installed: see $(VENV)/$*.log"

# Where it finds nvcc, implicit builds for CUDA, which the comparisons do not use.
install-peer-implicit: PEER_ENV = IMPLICIT_DISABLE_CUDA=1
install-peer-libmf: PEER_ENV = PIP_NO_CACHE_DIR=1 \
	CFLAGS="$(LIBMF_FLAGS)" CXXFLAGS="$(LIBMF_FLAGS)" LDFLAGS=-fopenmp

bench-peers: install
	$(PY) -m benchmarks $(SECTIONS)
