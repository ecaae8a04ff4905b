# shellcheck shell=bash
# What the scripts share: where things are, and how the tree is built. Source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
build=$(realpath -m "${POSTERN_BUILD:-$root/build}")
# Compiler output, lint results and kernels: outside the checkout, so that a fresh clone starts warm.
cache=${POSTERN_CACHE:-${XDG_CACHE_HOME:-${HOME:-/root}/.cache}/postern}

export PATH=$PATH:/usr/sbin:/sbin
# With paths relative to the checkout, and its place left out of the hash, every checkout shares results.
export CCACHE_DIR=${CCACHE_DIR:-$cache/ccache} CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1

say() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
  say "$@"
  exit "${failure_status:-1}"
}

# Prints the comment at the top of the running script.
usage() {
  sed -n '2,/^\([^#]\|$\)/s/^# \?//p' "$0"
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
  local folder=$1
  shift
  cmake -S "$root" -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER_LAUNCHER=ccache "$@"
}

configure_tests() {
  configure "$build" -DPOSTERN_TESTS=ON
}

configure_sanitized() {
  configure "$build-sanitize" -DPOSTERN_TESTS=ON -DPOSTERN_SANITIZE=ON
}

# compile FOLDER [TARGET...]
compile() {
  ninja -j "$(nproc)" -C "$@"
}
