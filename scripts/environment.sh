# Sourced by run and test. Makes .venv, and installs jaxreg there whenever pyproject.toml has changed.
root=$(cd "$(dirname "$0")/.." && pwd)
venv=$root/.venv

install_project() {  # $1: a name for the set of packages, $2: its extras
    cmp -s "$root/pyproject.toml" "$venv/installed-$1" && return
    python=${PYTHON:-python3}
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
        echo "jaxreg needs Python 3.11 or later. Set PYTHON to one." >&2
        exit 2
    }
    echo "Installing jaxreg into $venv" >&2
    [ -x "$venv/bin/pip" ] || "$python" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --editable "$root$2" >&2
    cp "$root/pyproject.toml" "$venv/installed-$1"
}
