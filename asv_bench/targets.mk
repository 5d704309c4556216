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
CONTINUOUS = $(ASV) continuous --interleave-rounds --show-stderr $(OLD) $(NEW)

# Without these flags LIBMF builds without its vector code, and runs at half its speed.
LIBMF_FLAGS ?= -O3 -march=native -DUSEAVX -DUSEOMP -fopenmp

.PHONY: asv-machine bench bench-quick bench-compare bench-publish install-peers bench-peers

asv-machine: install-dev
	$(ASV) machine --yes > /dev/null

bench: asv-machine
	$(ASV) run --show-stderr $(SELECT) '$(COMMITS)'

bench-quick: asv-machine
	export DISCRETEMC_ASV_QUICK=1 && $(ASV) run --python=same --quick --dry-run --show-stderr \
		--launch-method forkserver $(SELECT)

# asv takes one factor a run, so errors and costs get a run each.
bench-compare: asv-machine
	status=0; \
	($(CONTINUOUS) --factor $(ERROR_FACTOR) --bench "^(?=.*\.track_).*($$BENCH)") || status=1; \
	($(CONTINUOUS) --factor $(COST_FACTOR) --bench "^(?!.*\.track_).*($$BENCH)") || status=1; \
	exit $$status

bench-publish: install-dev
	$(ASV) publish
	@echo "To view it: cd asv_bench && $(abspath $(BIN))/asv preview"

install-peers: install
	CFLAGS="$(LIBMF_FLAGS)" CXXFLAGS="$(LIBMF_FLAGS)" LDFLAGS=-fopenmp \
		$(PY) -m pip install --no-cache-dir libmf==0.9.2
	$(PY) -m pip install --editable 'plugins/discretemc-peers[all]'

bench-peers: install
	$(PY) -m benchmarks $(SECTIONS)
