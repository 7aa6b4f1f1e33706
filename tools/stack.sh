#!/usr/bin/env bash
# Build one of the Python environments ("stacks") that the tests and the demo run in, and print its python.
# Usage: tools/stack.sh NAME. Exit status 3 means that this machine lacks the tool to build that stack.
set -euo pipefail

name=${1:?usage: tools/stack.sh mmseg1|mmseg0|onedl|mmseg021|mmseg011|bare37|bare313|numpy1|lint}
repo=$(cd "$(dirname "$0")/.." && pwd)
prefix=${MMSEG_GUARD_STACKS:-$repo/.stacks}/$name
python=$prefix/bin/python
ours=(Pillow rich click Jinja2 'tifffile<2027' platformdirs wrapt PyYAML mslex pycocotools 'landlock>=1.0.0.dev4,<2' pytest)

conda_env() {
    local tool
    for tool in micromamba mamba conda; do
        if command -v "$tool" >/dev/null; then
            "$tool" create -q -y -p "$prefix" --override-channels -c conda-forge "$@" pip
            return
        fi
    done
    echo "stack $name needs conda, mamba or micromamba on PATH" >&2
    exit 3
}

venv() { "${PYTHON:-python3}" -m venv "$prefix"; }

# Compiling every module would take a third of the build. Python compiles the few that are imported.
install() { "$python" -m pip install -q --disable-pip-version-check --root-user-action=ignore --no-compile "$@"; }

stack_mmseg1() {
    conda_env python=3.10 mmcv=2.1.0 'pytorch=2.1.2=cpu*'
    install mmsegmentation==1.2.2 mmdet==3.3.0 albumentations==1.3.1 ftfy regex 'numpy<2' \
        'opencv-python-headless<4.12' 'setuptools<70' "${ours[@]}"
}

stack_mmseg0() {
    conda_env python=3.10 mmcv-full=1.7.1 torchvision
    install mmsegmentation==0.30.0 'numpy<2' 'setuptools<70' yapf==0.40.1 scipy "${ours[@]}"
}

stack_onedl() {
    venv
    install torch==2.13.0 onedl-mmsegmentation==1.4.2 onedl-mmcv==2.3.6 onedl-mmengine==0.10.12 lightning "${ours[@]}"
    # mmcv asks for opencv-python, which needs libGL. A bare server has none.
    if ! "$python" -c 'import cv2' 2>/dev/null; then
        "$python" -m pip uninstall -q -y opencv-python opencv-python-headless
        install opencv-python-headless
    fi
}

stack_mmseg021() {
    conda_env python=3.8
    install torch==1.9.0 torchvision==0.10.0 ninja wheel 'numpy<1.24' 'opencv-python-headless<4.6' 'setuptools<60' \
        yapf==0.40.1 addict pyyaml scipy mmsegmentation==0.21.1 "${ours[@]}"
    PATH=$prefix/bin:$PATH install --no-build-isolation --no-deps mmcv-full==1.4.5
}

# The mmseg and mmcv that the SegFormer fork is built on.
stack_mmseg011() {
    conda_env python=3.8
    install torch==1.9.0 torchvision==0.10.0 ninja wheel 'numpy<1.24' 'opencv-python-headless<4.6' 'setuptools<60' \
        yapf==0.40.1 addict pyyaml pytest-runner matplotlib terminaltables "${ours[@]}"
    PATH=$prefix/bin:$PATH install --no-build-isolation --no-deps mmcv-full==1.2.7 mmsegmentation==0.11.0
}

stack_bare37() {
    conda_env python=3.7
    install numpy "${ours[@]}"
}

stack_bare313() {
    conda_env python=3.13
    install numpy "${ours[@]}"
}

# The newest Python that numpy 1 supports, with none of our dependencies.
stack_numpy1() {
    conda_env python=3.12
    install 'numpy<2'
}

stack_lint() {
    venv
    install 'ruff==0.14.*' 'mypy==1.18.*' types-setuptools types-PyYAML numpy "${ours[@]}"
}

declare -F "stack_$name" >/dev/null || { echo "unknown stack: $name" >&2; exit 2; }
recipe="$(declare -f "stack_$name") ${ours[*]}"
if [ "$(cat "$prefix/.recipe" 2>/dev/null)" != "$recipe" ]; then
    echo "building stack $name in $prefix" >&2
    rm -rf "$prefix"
    "stack_$name" >&2
    echo "$recipe" >"$prefix/.recipe"
fi
echo "$python"
