#!/usr/bin/env bash
# Usage: scripts/fuzz.sh [TARGET...] [--minutes N] [--jobs N]
#
# Runs the targets in fuzz/, or all of them, under libFuzzer: each for 10 minutes, 3 at a time. It prints a table,
# and fails if anything was found. Findings and logs go to fuzz/artifacts/, and what is learnt to fuzz/corpus/.
# It needs Python, a C++ compiler and `cargo install cargo-fuzz`.
set -euo pipefail
cd "$(dirname "$0")/.."

minutes=10 jobs=3 targets=()
while (($#)); do
    case "$1" in
        --minutes) minutes="${2:?needs a number}" && shift ;;
        --jobs) jobs="${2:?needs a number}" && shift ;;
        -*) sed -n '2,6s/^# \?//p' scripts/fuzz.sh && exit 2 ;;
        *) targets+=("$1") ;;
    esac
    shift
done

build() {
    # Stable Rust has no sanitizers. Debug assertions turn on overflow checks too.
    cargo fuzz build --sanitizer none --debug-assertions --codegen-units 16 --target-dir fuzz/target "$@"
}
if ((${#targets[@]})); then
    for target in "${targets[@]}"; do build "$target"; done
else
    mapfile -t targets < <(cargo fuzz list)
    build
fi
python3 fuzz/seeds.py fuzz/corpus

run() {
    local target="$1" found="fuzz/artifacts/$1" TIMEFORMAT='%0R %0U %0S' wall user system executions findings
    mkdir -p "$found" "fuzz/corpus/$target"
    local log="$found/log" started="$found/started"
    touch "$started"
    # In fork mode a run goes on after a finding.
    read -r wall user system < <({
        time nice -n 10 "$binaries/$target" "fuzz/corpus/$target" -dict=fuzz/corpus/words.dict -max_len=4096 \
            -max_total_time=$((minutes * 60)) -rss_limit_mb=2048 -timeout=20 -artifact_prefix="$found/" \
            -fork=1 -ignore_crashes=1 -ignore_timeouts=1 -ignore_ooms=1 >"$log" 2>&1
    } 2>&1)
    executions=$(sed -n 's/^#\([0-9]*\): cov.*/\1/p' "$log" | tail -1)
    findings=$(find "$found" -newer "$started" \( -name 'crash-*' -o -name 'timeout-*' -o -name 'oom-*' \) | wc -l)
    printf "$row" "$target" "$wall" $((user + system)) "${executions:-0}" "$findings"
    ((${executions:-0} > 0 && findings == 0))
}
binaries="fuzz/target/$(rustc --print host-tuple)/release" row='%-16s %8s %8s %12s %9s\n'
export -f run
export binaries minutes row
printf "$row" target 'wall s' 'CPU s' executions findings
printf '%s\n' "${targets[@]}" | xargs -P "$jobs" -I{} bash -c 'run {}'
