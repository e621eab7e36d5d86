# shellcheck shell=bash
# Sourced by quickstart and check: installs the Debian or Ubuntu packages that are missing.

# shellcheck disable=SC2034 # The scripts that source this use it.
build_packages=(gcc libc6-dev cmake ninja-build libjansson-dev libgsl-dev libhwloc-dev libyaml-dev libcsv-dev
    libmsgpack-dev libxxhash-dev libudev-dev libopenblas0-pthread)

has_apt() {
    command -v apt-get >/dev/null && command -v dpkg-query >/dev/null
}

is_installed() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "There is no sudo here. As root, run: $*" >&2
        exit 3
    fi
}

update_package_lists() {
    [[ -n ${lists_are_fresh:-} ]] || as_root apt-get update -qq >&2
    lists_are_fresh=1
}

install_packages() {
    local package missing=()
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    update_package_lists
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

newest_offered_llvm() {
    apt-cache pkgnames clang- | sed -n 's/^clang-\([0-9][0-9]*\)$/\1/p' | sort -n | tail -n 1
}

# Sets `llvm` to the major version of the newest clang on offer. The plain `clang` is often too old for gfx942.
choose_llvm() {
    llvm=$(newest_offered_llvm)
    # With no package lists, apt knows only what is installed, which may be that old one.
    if [[ -z $llvm ]] || ! is_installed "lld-$llvm" || ((llvm < 18)); then
        echo "Looking for the newest clang" >&2
        update_package_lists
        llvm=$(newest_offered_llvm)
    fi
}
