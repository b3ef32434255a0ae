#!/usr/bin/env bash
# Resolve the base install and the extras with uv, for each system and Python. Nothing is installed.
set -uo pipefail
cd "$(dirname "$0")/.."

failed=0

# Arguments: a platform, a Python, and any extras.
resolve() {
    local platform=$1 python=$2 said
    shift 2
    if ! said=$(.venv/bin/uv pip compile pyproject.toml --quiet --system-certs --python .venv/bin/python \
        --python-platform "$platform" --python-version "$python" "${@/#/--extra=}" 2>&1 >/dev/null); then
        printf 'kurabe[%s] does not resolve for %s on Python %s:\n%s\n' "$*" "$platform" "$python" "$said"
        failed=1
    fi
}

export MACOSX_DEPLOYMENT_TARGET=14.0
for python in 3.11 3.12 3.13 3.14; do
    for platform in x86_64-manylinux_2_35 aarch64-manylinux_2_35 aarch64-apple-darwin x86_64-pc-windows-msvc; do
        # What resolves together resolves alone too, and so does the base.
        resolve $platform $python torch vllm cluster otel math mcp alfworld
    done
    # OpenVINO has no wheel for these, so they get no embedded engine.
    resolve x86_64-apple-darwin $python
    resolve aarch64-pc-windows-msvc $python
done
resolve x86_64-manylinux_2_35 3.15

[ $failed = 0 ] && echo "Every install resolves."
exit $failed
