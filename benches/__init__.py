"""Levee beside its peers. Run it with scripts/bench.sh."""
