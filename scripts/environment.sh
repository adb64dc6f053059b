# shellcheck shell=bash
# Sourced by the other scripts. Brings .venv up to date, and sets $root (the checkout) and $venv.

root=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
source "$root/scripts/bootstrap.sh"
venv=$root/.venv
unset PYTHONDONTWRITEBYTECODE # uv installs no bytecode, and without it every start takes seconds

has_required_python() {
    [[ $("$venv/bin/python" --version 2>/dev/null) == "Python $python_version."* ]]
}

# uv searches PATH for the interpreter, and downloads it if there is none.
create_venv() {
    "$uv" venv --quiet --clear --seed --python "$python_version" "$venv" || {
        echo "Could not create $venv with Python $python_version. Put python$python_version on PATH, and run this again."
        exit 1
    }
}

install_locked() {
    # These two options split their values at spaces, so the path is relative to $root.
    "$uv" pip install --python "$venv/bin/python" --constraints "$lock_file" --build-constraints "$lock_file" "$@"
}

# Without a GPU this picks PyTorch's CPU build, which saves gigabytes.
install_torch() {
    UV_HTTP_RETRIES=1 install_locked --torch-backend "${UV_TORCH_BACKEND:-auto}" torch ||
        echo "PyTorch's own index did not serve torch, so the default build will be installed."
}

install_project() (
    echo "Installing pcompanion into $venv"
    cd "$root"
    install_uv
    has_required_python || create_venv
    install_torch
    unset UV_TORCH_BACKEND
    install_locked --editable '.[dev]'
)

# An editable install points at one checkout, so its path is part of the fingerprint.
fingerprint="$root $(cd "$root" && cat pyproject.toml "$lock_file" scripts/environment.sh | cksum)"
if ! has_required_python || [[ ! -f $venv/installed || $(<"$venv/installed") != "$fingerprint" ]]; then
    install_project >&2
    echo "$fingerprint" >"$venv/installed"
fi
