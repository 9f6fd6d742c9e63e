#!/usr/bin/env bash
# Checks Levee against a real Redis and with real clients. Arguments go to pytest:
#
#   scripts/compat.sh                                   everything, on all cores
#   scripts/compat.sh -k "differential and router"      one part; add `-n 3` for three workers
#   scripts/compat.sh --family strings --seed 7 --steps 100000 --keep-going
#   scripts/compat.sh -k "differential and node" --subject valkey --keep-going
#   scripts/compat.sh tests/applications                real clients and frameworks at work
#
# LEVEE_BIN     the binary to check (default: a debug build, made now)
# LEVEE_CASES   the folder with traces/ (default: ../shared/cases beside the checkout)
# LEVEE_CACHE   where Redis, Valkey and the clients are installed
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
source "$root/scripts/peers.sh"
# For clusters that last one run, on loopback.
export LEVEE_SECRET="${LEVEE_SECRET:-the secret of every test cluster}"

install_for_compat

if [[ -z "${LEVEE_BIN:-}" ]]; then
    (cd "$root" && cargo build --bin levee)
    LEVEE_BIN="${CARGO_TARGET_DIR:-$root/target}/debug/levee"
fi
LEVEE_BIN="$(realpath "$LEVEE_BIN")"
LEVEE_CASES="${LEVEE_CASES:-$root/../shared/cases}"
[[ "$LEVEE_CASES" == /* ]] || LEVEE_CASES="$PWD/$LEVEE_CASES"
export LEVEE_BIN LEVEE_CASES REDIS_PREFIX VALKEY_PREFIX JAVASCRIPT_PREFIX DEBIAN_PREFIX

# One more worker than cores, as many tests wait for a server.
(($#)) || set -- --numprocesses=$(($(getconf _NPROCESSORS_ONLN) + 1)) --maxprocesses=8

cd "$root/scripts/compat"
exec "$PYTHON_PREFIX/bin/pytest" "$@"
