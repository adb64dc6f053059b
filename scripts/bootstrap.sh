# shellcheck shell=bash
# Sourced with $root set to the checkout. Sets $python_version, $lock_file and $uv, and defines install_uv.

python_version=$(tr -d '[:space:]' <"$root/.python-version")
lock_file=requirements.lock
uv_requirement=$(grep '^uv==' "$root/$lock_file" | tr -d '[:space:]')
uv_directory=$root/.cache/uv-${uv_requirement#uv==}
uv=$uv_directory/bin/uv

# Any python3 can install uv. It is run from /, because inside the checkout pyenv's shim would select the version in
# .python-version, which may not be installed yet.
install_uv() {
    [[ -x $uv ]] && return
    (cd / && python3 -m venv --clear "$uv_directory")
    "$uv_directory/bin/python" -m pip install --quiet --disable-pip-version-check "$uv_requirement"
}
