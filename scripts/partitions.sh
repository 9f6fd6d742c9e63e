#!/usr/bin/env bash
# Partitions a cluster with nftables, and has its clients' histories judged. Needs root, iproute2 and nftables.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo test --locked --workspace --no-run
exec scripts/namespaces.sh cargo test --offline --workspace --test end_to_end failover::network -- --ignored
