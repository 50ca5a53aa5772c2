# shellcheck shell=bash
# Sourced by the checks: sets $root to the checkout, and moves to a scratch folder outside it.
# If FFCCRF_WORK names a folder, the scratch folder is kept in there, and a later run reuses it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
if [ -n "${FFCCRF_WORK:-}" ]; then
    mkdir -p "$FFCCRF_WORK/$(basename "$0")"
    cd "$FFCCRF_WORK/$(basename "$0")"
else
    cd "$(mktemp -d)"
    trap 'rm -rf "$scratch"' EXIT
fi
scratch=$PWD

# Given pairs of a program and the command that installs it, stop if any program is missing.
require() {
    local missing=0
    while [ $# -gt 0 ]; do
        command -v "$1" > /dev/null || { echo "$1 is missing. To install it: $2" >&2; missing=1; }
        shift 2
    done
    [ $missing = 0 ] || exit 2
}

# Make and activate a virtual environment that has uv. Arguments are the command that makes it.
enter_environment() {
    [ $# -gt 0 ] || set -- python3 -m venv
    [ -x venv/bin/uv ] || { "$@" venv; venv/bin/pip install --quiet uv; }
    # shellcheck disable=SC1091
    source venv/bin/activate
}

# Print the first Python block of the README.
first_example() {
    awk '/^```python$/ {inside = 1; next} inside && /^```$/ {exit} inside' "$root/README.md"
}

# Build a wheel into folder $1-wheel. The build folder $1 stays, so a later run compiles only what
# has changed. Further arguments go to pip. The environment must have the build's requirements.
build_wheel() {
    rm -rf "$1-wheel"
    pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$1-wheel" \
        -Cbuild-dir="$scratch/$1" "${@:2}" "$root"
}

# Print the requirements of the build, one to a line.
build_requirements() {
    python - "$root/pyproject.toml" <<'END'
import sys, tomllib
with open(sys.argv[1], "rb") as file:
    print(*tomllib.load(file)["build-system"]["requires"], "cmake>=3.21", "ninja>=1.11", sep="\n")
END
}
