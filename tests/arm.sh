#!/usr/bin/env bash
# Compiles the kernel for 64-bit ARM and runs its tests under QEMU. `make test-arm` calls it.
# For Debian, with the packages qemu-user and g++-aarch64-linux-gnu. Needs no root.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD/.venv-arm
python=$root/python
export PYTHONPATH=$root/packages

if [ ! -e "$root/ready" ]; then
    echo "Unpacking Python and its packages for ARM into .venv-arm, once."
    mkdir -p "$root"/apt/{lists,archives}/partial
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
        -o Dir::State="$root/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$root/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libstdc++6
    for package in "$root"/apt/archives/*.deb; do dpkg -x "$package" "$root"; done
    # With -0, sys.executable is this script, so that workers are emulated too.
    printf '#!/bin/sh\nPYTHONHOME="%s/usr" exec qemu-aarch64 -L "%s" -0 "$0" "%s/usr/bin/python3" "$@"\n' \
        "$root" "$root" "$root" > "$python"
    chmod +x "$python"
    .venv/bin/pip install -q --upgrade --target "$PYTHONPATH" --only-binary :all: --no-compile --no-warn-conflicts \
        --platform manylinux2014_aarch64 --platform manylinux_2_28_aarch64 \
        --python-version "$("$python" -c 'import platform; print(platform.python_version())')" \
        hypothesis pandas pytest setuptools 'tokenizers<1' \
        cloudpickle filelock joblib msgspec platformdirs pyarrow spacy tqdm xopen xxhash
    # This machine's Cython, so that what it has generated is used again.
    ln -sf "$PWD"/.venv/lib/*/site-packages/{Cython,cython.py} "$PYTHONPATH"
    touch "$root/ready"
fi

CPPFLAGS="-I$root/usr/include" FASTTOK_REQUIRE_COMPILER=1 "$python" setup.py -q build_ext --inplace
"$python" -c 'import platform, fastai_fasttok.native.arrays as a; print(platform.machine(), a.__file__)'
# spaCy is very slow under emulation, so the random comparisons are limited by time.
"$python" -m tests.fuzz --built --seconds 30 --seed 0 --only core --only huggingface --only cubert
"$python" -m pytest -q tests/core/test_corpus.py tests/core/test_engines.py \
    -k 'test_corpus or every_character or every_width or categories or cache'
