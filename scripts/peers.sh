# shellcheck shell=bash
# Installs what Levee is compared with, once, outside the checkout. Source this file, then:
#
#   install_redis        Redis in $REDIS_PREFIX/bin, with redis-cli and redis-benchmark
#   install_valkey       Valkey in $VALKEY_PREFIX/bin
#   install_python       clients, pytest and linters in $PYTHON_PREFIX/bin
#   install_javascript   clients in $JAVASCRIPT_PREFIX/node_modules
#   install_chromium     chromium and chromedriver on PATH, from Debian unless they are there
#   install_mariadb      MariaDB, and the libraries that it needs, under $DEBIAN_PREFIX
#   install_for_compat   all that scripts/compat.sh needs
#   install_cargo_deny   $DENY_PREFIX/bin/cargo-deny
#   unpack_debian NAME   the files of a Debian package under $DEBIAN_PREFIX/NAME, where there is apt

LEVEE_CACHE="${LEVEE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/levee}"
REDIS_PREFIX="$LEVEE_CACHE/redis"
VALKEY_PREFIX="$LEVEE_CACHE/valkey"
PYTHON_PREFIX="$LEVEE_CACHE/python"
JAVASCRIPT_PREFIX="$LEVEE_CACHE/javascript"
DEBIAN_PREFIX="$LEVEE_CACHE/debian"
DENY_PREFIX="$LEVEE_CACHE/cargo-deny"

REDIS_VERSION=8.8
VALKEY_VERSION=9.1
DENY_VERSION=0.19
COMPAT_DIR="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)/compat"
PYTHON_REQUIREMENTS="$COMPAT_DIR/requirements.txt"

# CI runs this while Rust builds, so whatever a test needs is best installed from here.
install_for_compat() {
    install_redis
    install_valkey
    install_python
    install_javascript
    install_chromium
    unpack_debian redis-server
    unpack_debian prometheus-redis-exporter
    install_mariadb
}

install_redis() { install_conda redis-server "$REDIS_VERSION" "$REDIS_PREFIX"; }

# A prefix of its own, because Valkey's package also installs a `redis-server`.
install_valkey() { install_conda valkey-server "$VALKEY_VERSION" "$VALKEY_PREFIX"; }

install_cargo_deny() { install_conda cargo-deny "$DENY_VERSION" "$DENY_PREFIX"; }

install_conda() {
    local package=$1 version=$2 prefix=$3
    if [[ "$("$prefix/bin/$package" --version 2>/dev/null)" == *[\ =]"$version."* ]]; then
        return
    fi
    if ! command -v micromamba >/dev/null; then
        echo "error: $package $version is installed with micromamba, which is not on PATH." >&2
        echo "Install micromamba, or put your own build at $prefix/bin/$package." >&2
        return 1
    fi
    echo "Installing $package $version in $prefix" >&2
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$package=$version" >&2
}

# With lists of its own, so that it needs no root and changes nothing in the system.
unpack_debian() {
    local package=$1 apt="$DEBIAN_PREFIX/.apt"
    local options=(-qq -o "Dir::State::Lists=$apt" -o "Dir::Cache=$apt" -o "APT::Sandbox::User=$(id -un)")
    if [[ -d "$DEBIAN_PREFIX/$package" ]] || ! command -v apt-get >/dev/null; then
        return
    fi
    echo "Unpacking Debian's $package in $DEBIAN_PREFIX" >&2
    mkdir -p "$apt/partial" &&
        apt-get "${options[@]}" update >&2 &&
        (cd "$apt" && rm -f "$package"_*.deb && apt-get "${options[@]}" download "$package" >&2) &&
        dpkg-deb --extract "$apt/$package"_*.deb "$apt/$package" &&
        mv "$apt/$package" "$DEBIAN_PREFIX/$package"
}

# It needs too many libraries to be merely unpacked. Nobody is asked for a password: its test is skipped instead.
install_chromium() {
    if { command -v chromium && command -v chromedriver; } >/dev/null; then
        return
    elif ((EUID != 0)) || ! command -v apt-get >/dev/null; then
        echo "warning: the dashboard's test needs chromium and chromedriver on PATH." >&2
        return
    fi
    echo "Installing Debian's Chromium" >&2
    apt-get -qq update >&2 &&
        DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 install --no-install-recommends \
            chromium chromium-driver fonts-dejavu-core >/dev/null
}

# The server of Debian's mariadb-server, without its service. Where there is no apt, put a mariadbd on PATH.
install_mariadb() {
    local package=mariadb-server-core library
    local installed="$DEBIAN_PREFIX/$package/installed"
    if [[ -e "$installed" ]] || ! command -v apt-get >/dev/null; then
        return
    fi
    # Only its package, which is not kept, says what this release calls the libraries.
    rm -rf "${DEBIAN_PREFIX:?}/$package"
    unpack_debian "$package" || return
    for library in $(dpkg-deb --field "$DEBIAN_PREFIX/.apt/$package"_*.deb Depends | grep -oE 'lib(aio|numa|pmem|uring)\w*'); do
        unpack_debian "$library" || return
    done
    touch "$installed"
}

install_python() {
    local installed="$PYTHON_PREFIX/requirements.txt"
    if cmp -s "$PYTHON_REQUIREMENTS" "$installed"; then
        return
    fi
    echo "Installing Python packages in $PYTHON_PREFIX" >&2
    python3 -m venv "$PYTHON_PREFIX" &&
        "$PYTHON_PREFIX/bin/pip" install --quiet --disable-pip-version-check \
            --requirement "$PYTHON_REQUIREMENTS" >&2 &&
        cp "$PYTHON_REQUIREMENTS" "$installed"
}

install_javascript() {
    local source="$COMPAT_DIR/javascript" installed="$JAVASCRIPT_PREFIX/installed-lock.json"
    if cmp -s "$source/package-lock.json" "$installed"; then
        return
    fi
    if ! command -v npm >/dev/null; then
        echo "error: the JavaScript clients need Node.js 20 or later, and npm is not on PATH." >&2
        return 1
    fi
    echo "Installing JavaScript packages in $JAVASCRIPT_PREFIX" >&2
    mkdir -p "$JAVASCRIPT_PREFIX" &&
        cp "$source/package.json" "$source/package-lock.json" "$JAVASCRIPT_PREFIX" &&
        npm ci --prefix "$JAVASCRIPT_PREFIX" --omit=optional --ignore-scripts --loglevel=error >&2 &&
        cp "$source/package-lock.json" "$installed"
}
