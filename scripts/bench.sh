#!/usr/bin/env bash
# Measures Levee beside Redis and Valkey, and prints the ratios. `scripts/bench.sh --help` lists the suites.
# Set LEVEE_BIN to measure a binary that is already built, and LEVEE_CASES to a folder with recorded traces/.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
source "$root/scripts/peers.sh"
# For clusters that last one run, on loopback.
export LEVEE_SECRET="${LEVEE_SECRET:-the secret of every test cluster}"

install_redis
install_valkey
install_python
install_mariadb
if [[ -z "${LEVEE_BIN:-}" ]]; then
    target="${CARGO_TARGET_DIR:-$root/target}"
    cargo build --release --locked --manifest-path "$root/Cargo.toml" --target-dir "$target"
    LEVEE_BIN="$target/release/levee"
fi

LEVEE_CASES="${LEVEE_CASES:-$root/../shared/cases}"
export LEVEE_BIN LEVEE_CASES REDIS_PREFIX VALKEY_PREFIX DEBIAN_PREFIX
PYTHONPATH="$root:$root/scripts/compat" exec "$PYTHON_PREFIX/bin/python" -m benches "$@"
