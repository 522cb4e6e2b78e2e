# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# What the scripts and their steps share. Source it.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
BUILD=$ROOT/build
STAMPS=$BUILD/stamps
JOBS=${JOBS:-$(nproc)}
export PATH=$BUILD/venv/bin:$PATH
# With relative paths, one compiler cache serves every checkout.
export CCACHE_BASEDIR=$ROOT CCACHE_NOHASHDIR=1

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# has PROGRAM...: whether all of them are installed
has() {
    hash "$@" 2>/dev/null
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        has sudo || die "this needs root, and there is no sudo: $*"
        sudo "$@"
    fi
}

pair_names() {
    grep -o '^[0-9.]\+' "$ROOT/scripts/pairs.txt"
}

# choose_pair QEMU-VERSION: for this script, and all that it runs. The default pair is built in
# build/, and any other in build/VERSION/.
# shellcheck disable=SC2034  # the scripts use these
choose_pair() {
    pair_names | grep -qxF -- "$1" || die "'$1' is not a pair; name one by its QEMU: $(pair_names | xargs)"
    read -r PAIR LIBVIRT_VERSION SOURCE_SUITE LIBVIRT_SHA256 < <(grep "^$1 " "$ROOT/scripts/pairs.txt")
    PAIR_BUILD=$BUILD/$PAIR
    [[ $PAIR != "$(pair_names | sed -n 1p)" ]] || PAIR_BUILD=$BUILD
    export VHP_PAIR=$PAIR
}
choose_pair "${VHP_PAIR:-$(pair_names | sed -n 1p)}"

# logged NAME COMMAND...: keep the output in a log, and show its end on failure.
logged() {
    local log=$BUILD/logs/$1.log
    shift
    mkdir -p "$BUILD/logs"
    "$@" >"$log" 2>&1 || {
        tail -n 40 "$log" >&2
        die "'$1' failed; all of its output is in $log"
    }
}

# digest PATH...: a hash of the contents of these files and folders.
digest() {
    find "$@" -type f -print0 | LC_ALL=C sort -z | xargs -0 cat | sha256sum | cut -d' ' -f1
}

# is_done NAME KEY: whether mark_done was last called for NAME with this KEY.
is_done() {
    [[ -f $STAMPS/$1 && $(<"$STAMPS/$1") == "$2" ]]
}

mark_done() {
    mkdir -p "$STAMPS"
    printf '%s\n' "$2" >"$STAMPS/$1"
}

# Prints 12 or 13, or nothing on any other system.
debian_release() {
    # shellcheck source=/dev/null
    (. /etc/os-release && [[ $ID == debian && ${VERSION_ID:-} =~ ^1[23]$ ]] && echo "$VERSION_ID") || true
}

# The Debian mirror in this machine's own apt settings
debian_mirror() {
    # shellcheck disable=SC2016  # apt expands this, not the shell
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p | grep . ||
        die "apt knows no Debian mirror; run 'apt-get update' as root"
}

# suite_apt SUITE COMMAND ARG...: run apt-get or apt-cache on a Debian suite, or on A+B,
# with a state of its own, so that the system's sources stay as they are.
suite_apt() {
    local suite=$1 command=$2 state=$BUILD/apt/$1 mirror part
    shift 2
    local options=(
        -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$state/lists" -o "Dir::State::Status=/dev/null"
        -o "Dir::Cache=$state" -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none
    )
    # Point releases replace files on the mirror, so old lists are of no use.
    if ! is_done "apt-$suite" "$(date +%F)"; then
        mirror=$(debian_mirror)
        mkdir -p "$state/lists/partial" "$state/archives/partial"
        for part in ${suite//+/ }; do
            printf '%s [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s %s main\n' \
                deb "$mirror" "$part" deb-src "$mirror" "$part"
        done >"$state/sources.list"
        logged "apt-$suite" apt-get "${options[@]}" --error-on=any update
        mark_done "apt-$suite" "$(date +%F)"
    fi
    "$command" "${options[@]}" "$@"
}

# debian_source PACKAGE: download Debian's source of it for the pair, and print the folder.
debian_source() {
    local folder=$PAIR_BUILD/downloads/$1 STAMPS=$PAIR_BUILD/stamps
    if ! is_done "source-$1" yes; then
        rm -rf "$folder"
        mkdir -p "$folder" "$BUILD/logs"
        # A mirror may lack the .dsc or a signature: only the tarball counts.
        (cd "$folder" && suite_apt "$SOURCE_SUITE" apt-get source --download-only "$1") \
            >"$BUILD/logs/source-$1.log" 2>&1 || true
        compgen -G "$folder/$1_*.orig.tar.?z" >/dev/null ||
            die "could not download the source of $1; see $BUILD/logs/source-$1.log"
        mark_done "source-$1" yes
    fi
    echo "$folder"
}

# Git, for the work trees under build/, whatever the user's own settings are
tree_git() {
    GIT_CONFIG_GLOBAL=/dev/null git -c user.name='The virtio-hugepage authors' \
        -c user.email=virtio-hugepage@example.org -c gc.auto=0 "$@"
}

# option NAME: the value that scripts/bootstrap was last given for --NAME
option() {
    [[ ! -f $(option_file "$1") ]] || cat "$(option_file "$1")"
}

option_file() {
    [[ $1 == qemu-source ]] && echo "$PAIR_BUILD/options/$1" || echo "$BUILD/options/$1"
}
