#!/bin/sh
# Builds Levee and runs the cluster in cluster.toml until Ctrl-C.
set -eu
if [ $# -gt 0 ]; then
    echo "usage: $0 (for another cluster, see: cargo run --release -- up --help)" >&2
    exit 2
fi
cd "$(dirname "$0")/.."
# Cargo replaces itself with the binary, so signals reach `levee up` directly.
exec cargo run --release --locked --bin levee -- up cluster.toml
