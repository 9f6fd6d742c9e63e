#!/usr/bin/env bash
# Plays penetration, breakdown, an avalanche, the update race and a master's crash against a shop, on a throwaway
# cluster. Set LEVEE_BIN to use a binary that is already built.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
source "$root/scripts/peers.sh"

install_python
if [[ -z "${LEVEE_BIN:-}" ]]; then
    target="${CARGO_TARGET_DIR:-$root/target}"
    cargo build --release --locked --manifest-path "$root/Cargo.toml" --target-dir "$target"
    LEVEE_BIN="$target/release/levee"
fi
exec "$PYTHON_PREFIX/bin/python" "$root/examples/python/demo.py" "$LEVEE_BIN" "$@"
