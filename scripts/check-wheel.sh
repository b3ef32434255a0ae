#!/usr/bin/env bash
# Build the sdist and, from it, the wheel. Install that in a clean environment outside the
# checkout, and run the guides on real models. Then do the same from a git URL.
set -euo pipefail

root="$(cd "$(dirname "$0")/.." && pwd)"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$root/.venv/bin/python" -m build --outdir dist "$root" >build.log 2>&1 || { cat build.log; exit 1; }
"$root/.venv/bin/python" -m venv env
env/bin/pip install --quiet --no-compile dist/*.whl
if env/bin/pip show --quiet torch 2>/dev/null; then
    echo "The default install must not bring torch." >&2
    exit 1
fi

# As the installed command, except that the viewer is asked for its page and then ended.
kurabe() {
    [ "$1" = view ] || { "$scratch/env/bin/kurabe" "$@"; return; }
    local address status=0
    exec 3< <(exec "$scratch/env/bin/kurabe" "$@" --port 0)
    local viewer=$!
    read -r address <&3
    "$scratch/env/bin/python" -c 'import sys, urllib.request as web
assert b"id=\"grid\"" in web.build_opener(web.ProxyHandler({})).open(sys.argv[1]).read()' "$address" || status=1
    kill "$viewer"
    return $status
}
export -f kurabe
export scratch KURABE_STORE="$scratch/store" # The second pass finds its calls stored.

run_guides() {
    mkdir "$1"
    cp -r "$root/examples" "$1"
    for guide in "$root"/docs/guides/*.md; do
        sed -n '/^```sh$/,/^```$/{/^```/!p}' "$guide" >guide.sh
        # Every question of `kurabe label` is answered yes.
        (cd "$1" && bash -e ../guide.sh < <(yes y)) >guide.log 2>&1 ||
            { cat guide.log; echo "$guide failed, installed from a $1." >&2; exit 1; }
    done
    echo "The guides run, installed from a $1."
}

env/bin/kurabe init
run_guides wheel

mkdir source
tar -xzf dist/*.tar.gz -C source --strip-components 1
git -C source init --quiet
git -C source add .
git -C source -c user.name=check -c user.email=check@example.com commit --quiet --message Source
env/bin/pip install --quiet --no-deps --force-reinstall "git+file://$scratch/source"
run_guides repository
