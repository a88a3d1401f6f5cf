# Shared by deploy/start, deploy/install and tests/run, which set $checkout before sourcing it.
# shellcheck shell=sh disable=SC2154

say() { echo "treadle: $*" >&2; }
fail() { say "$@"; exit 1; }

find_python() {
    for candidate in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11}; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    fail "Python 3.11 or later is needed. Install it, or name it with PYTHON=/path/to/python."
}

# create_venv FOLDER
create_venv() {
    python=$(find_python)
    "$python" -m venv --clear "$1" >&2 ||
        fail "$python could not create $1. On Debian and Ubuntu: sudo apt install python3-venv"
}

# install_pinned FOLDER PIP_ARGUMENT...
install_pinned() (
    venv=$1
    shift
    cd "$checkout" || exit
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --constraint constraints.txt "$@" >&2
)

# prepare_venv [EXTRA]: brings the checkout's .venv up to date. Costs little when it already is.
prepare_venv() (
    venv=$checkout/.venv
    extra=${1:-}
    # The path counts too, since a venv that was moved still runs the code at its old place.
    cd "$checkout" || exit
    wanted=$(pwd | cat - pyproject.toml constraints.txt | cksum)
    exec 9>"$venv.lock"
    flock 9
    if [ ! -x "$venv/bin/python" ] || [ ! -e "$venv/bin/pip" ]; then
        create_venv "$venv"
    fi
    if ! grep -qs "^$wanted $extra" "$venv/installed"; then
        say "installing dependencies into $venv"
        install_pinned "$venv" --editable ".${extra:+[$extra]}"
        echo "$wanted $extra" >"$venv/installed"
    fi
    # Where Python is told not to cache bytecode, every start would otherwise compile it all.
    "$venv/bin/python" -m compileall -q daemon nurseries config >&2 || true
)

# The daemon runs without bubblewrap, but refuses commands that have to be sandboxed.
provide_bubblewrap() {
    command -v bwrap >/dev/null && return
    if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
        say "installing bubblewrap"
        { apt-get update -qq && apt-get install -qq -y bubblewrap; } >&2 </dev/null && return
    fi
    say "sandboxed commands need bubblewrap: sudo apt install bubblewrap (or dnf, pacman, zypper)"
}
