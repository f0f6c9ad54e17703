# shellcheck shell=bash
# Installs the project in each of the ways named, and uses it outside the checkout. With no names, that is all but
# `pip-git`, which compiles every crate again.
# Every build is of the dev profile and in one folder, so that dependencies are compiled once.
source .ci/main-job.sh
checkout="$PWD"
mkdir -p "${CARGO_TARGET_DIR:-target}"
CARGO_TARGET_DIR="$(realpath "${CARGO_TARGET_DIR:-target}")"
export CARGO_TARGET_DIR KERNSMITH_BUILD_PROFILE=dev
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT

# A repository of the files as they are, committed or not.
in_repository() {
    git -C "$checkout" --git-dir="$work/kernsmith.git" --work-tree=. -c user.name=CI -c user.email=ci@localhost "$@"
}
git init --quiet --bare --initial-branch=main "$work/kernsmith.git"
in_repository add --all
in_repository commit --quiet --message=Snapshot
url="file://$work/kernsmith.git"

with_cargo() {
    cargo install --quiet --locked --debug --root . "$@"
    tune_a_model bin/kernsmith
    # The command came without the libraries, and says how to get them.
    { as_stranger bin/kernsmith run -- true 2>&1 || true; } | grep 'pip install'
}

with_pip() {
    python3 -m venv venv
    venv/bin/pip install --quiet numpy "$@"
    tune_a_model venv/bin/kernsmith
    speed_up_a_program "$PWD/venv/bin"
}

cargo-path() {
    with_cargo --path "$checkout"
}

cargo-git() {
    with_cargo --git "$url" kernsmith
}

# The wheel is built from the source distribution, which proves that complete.
wheel() {
    "$PYTHON_TOOLS/bin/python" -m build --outdir dist "$checkout" >build.log 2>&1 || { cat build.log && false; }
    with_pip dist/*.whl
}

pip-git() {
    with_pip "git+$url"
}

[ $# -gt 0 ] || set -- cargo-path cargo-git wheel
for way; do
    echo "-- [${SECONDS}s] $way" >&2
    mkdir "$work/$way"
    cd "$work/$way" || exit
    "$way"
done
