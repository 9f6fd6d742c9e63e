#!/usr/bin/env bash
# Makes an archive for this machine's platform, and its SHA-256 checksum, and prints the archive's path.
#
#   scripts/release.sh [FOLDER]     default: target/dist
#
# LEVEE_BIN   the binary to pack (default: a release build, made now)
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
target="${CARGO_TARGET_DIR:-$root/target}"
out="${1:-$target/dist}"

if [[ -z "${LEVEE_BIN:-}" ]]; then
    cargo build --release --locked --bin levee --manifest-path "$root/Cargo.toml" --target-dir "$target"
    LEVEE_BIN="$target/release/levee"
fi
platform="$(rustc --print host-tuple)"
version="$("$LEVEE_BIN" --version)"
name="levee-${version#levee }-$platform"
stage="$(mktemp -d)"
trap 'rm -r "$stage"' EXIT

mkdir -p "$stage/$name" "$out"
cp "$LEVEE_BIN" "$stage/$name/levee"
git -C "$root" ls-files -z ':(glob)*.md' LICENSE cluster.toml docs examples |
    tar --create --directory "$root" --null --files-from - | tar --extract --directory "$stage/$name"

# The libraries' licences ask that their notices go with the binary.
cargo metadata --locked --format-version 1 --filter-platform "$platform" --manifest-path "$root/Cargo.toml" |
    grep -o '"manifest_path":"[^"]*/registry/[^"]*"' | cut -d '"' -f 4 | while read -r manifest; do
    crate="$(dirname "$manifest")"
    notices="$stage/$name/licenses/$(basename "$crate")"
    mkdir -p "$notices"
    grep '^license' "$manifest" >"$notices/TERMS"
    (cd "$crate" && find . -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'copyright*' -o -iname 'notice*' \) \
        -exec cp --parents {} "$notices" \;)
done

# The same files give the same bytes.
tar --create --directory "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX \
    --mtime="@$(git -C "$root" log -1 --format=%ct)" "$name" | gzip --no-name >"$out/$name.tar.gz"
(cd "$out" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$out/$name.tar.gz"
