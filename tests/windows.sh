#!/usr/bin/env bash
# Compiles the kernel for Windows and tests it on Windows CPython, under Wine. `make test-windows`
# calls it. Needs micromamba, and Debian's wine, wine64 and g++-mingw-w64-x86-64-posix.
#
#   ONLY="core v2" NUMPY=1 tests/windows.sh [pytest's options]
#
# .venv-windows/run is that Python afterwards. OVERLAYS="v2 numpy1" chooses its fastai and numpy.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD/.venv-windows
python=$root/python
mingw=x86_64-w64-mingw32-g++-posix
export WINEPREFIX=$root/wine

for program in wine micromamba $mingw; do
    if ! command -v $program > /dev/null; then
        echo "$program is not installed. docs/development.md lists what this needs." >&2
        exit 1
    fi
done

write_launcher() {
    cat > "$root/run" <<'LAUNCHER'
#!/usr/bin/env bash
set -o pipefail
root=$(cd "$(dirname "$0")" && pwd)
export WINEPREFIX=$root/wine WINEDEBUG=-all LC_ALL=C.UTF-8 WINEPATH="Z:$root/python/Library/bin"
# numpy 2 needs functions that only Microsoft's C runtime has, and Python came with that. The
# second list is Wine's debugger and installers, which would wait for a click.
export WINEDLLOVERRIDES="$(cd "$root/python" && echo ucrtbase *140*.dll | tr ' ' ,)=n,b"
WINEDLLOVERRIDES+=";winedbg.exe,mscoree,mshtml=d"
# Every os.stat would ask this driver for the disk's serial number, which doubles an import's time.
WINEDLLOVERRIDES+=";mountmgr.sys=d"
# torch's OpenMP aborts if it asks Wine how the cores are arranged.
export KMP_AFFINITY=disabled OMP_NUM_THREADS=1
# Wine reports that it has made a symbolic link, but makes none.
export HF_HOME=Z:$root/models HF_HUB_DISABLE_SYMLINKS=1
# Windows' sockets refuse the very long timeouts that Linux's accept.
export HF_HUB_ETAG_TIMEOUT=300
export MPLBACKEND=agg PYTHONDONTWRITEBYTECODE= PYTHONPATH=Z:${root%/*}
for name in ${OVERLAYS-}; do PYTHONPATH+=";Z:$root/python/overlays/$name"; done
# Python can't always use a terminal or a file that Wine hands it, but it can use pipes.
true | wine "$root/python/python.exe" "$@" 2>&1 | cat
LAUNCHER
    chmod +x "$root/run"
}

install_wheels() {
    # pip would choose the dependencies by this system's markers.
    UV_NATIVE_TLS=true "$root/uv/bin/uv" pip install -q --python .venv/bin/python \
        --python-platform windows --python-version 3.11 --only-binary :all: --target "$@"
}

set_up() {
    echo "Installing Python and its packages for Windows into .venv-windows, once."
    rm -rf "$python" "$root/uv"
    micromamba create -qy -p "$python" --platform win-64 --override-channels -c conda-forge \
        python=3.11 > /dev/null
    # micromamba lays out packages of pure Python as for Linux, and Wine would take lib for Lib.
    rm -rf "${python:?}/lib"
    .venv/bin/pip install -q --target "$root/uv" uv
    install_wheels "$python/Lib/site-packages" -r requirements/base.txt -r requirements/development.txt
    install_wheels "$python/overlays/v1" --no-deps fastai==1.0.61
    install_wheels "$python/overlays/v2" --no-deps 'fastai>=2.8,<2.9'
    install_wheels "$python/overlays/numpy1" 'numpy<2' 'pandas<3' 'pyarrow<26' scipy

    # Rust's standard library gets its random numbers from a DLL that Wine 8 doesn't have.
    $mingw -x c++ -shared -static -o "$python/bcryptprimitives.dll" - -lbcrypt <<'SOURCE'
#include <windows.h>
#include <bcrypt.h>
extern "C" __declspec(dllexport) BOOL ProcessPrng(BYTE* buffer, SIZE_T size) {
    return BCRYPT_SUCCESS(BCryptGenRandom(nullptr, buffer, size, BCRYPT_USE_SYSTEM_PREFERRED_RNG));
}
SOURCE
    # A pool of processes wakes its thread with an empty message, which Wine 8 doesn't deliver.
    sed -i '/_writer.send_bytes/s/b""/b"wake"/' "$python"/Lib/concurrent/futures/process.py \
        "$python"/Lib/site-packages/joblib/externals/loky/process_executor.py
    # Dask waits for Windows' coarse clock to give the same time twice, which Wine's never does.
    sed -i 's/^if WINDOWS and/if False and/' "$python/Lib/site-packages/distributed/metrics.py"
}

mkdir -p "$root"
write_launcher
wanted=$(cat requirements/{base,development}.txt; declare -f set_up)
if [ "$wanted" != "$(cat "$root/ready" 2> /dev/null)" ]; then
    rm -f "$root/ready"
    set_up
    echo "$wanted" > "$root/ready"
fi

flags="-O2 -DMS_WIN64 -DNDEBUG -I$python/include"
link="$mingw -shared -static"
CC=${mingw/g++/gcc} CXX=$mingw CFLAGS=$flags CXXFLAGS=$flags LDSHARED=$link LDCXXSHARED=$link \
    SETUPTOOLS_EXT_SUFFIX=.cp311-win_amd64.pyd FASTTOK_REQUIRE_COMPILER=1 \
    .venv/bin/python setup.py -q build_ext --inplace --build-temp build/windows \
    --link-objects "$python/python311.dll"
"$root/run" -c 'import sys, fastai_fasttok.native.arrays as a; print(sys.platform, a.__file__)'

failed=
for numpy in ${NUMPY:-2 1}; do
    for suite in ${ONLY-core storage huggingface v1 v2}; do
        echo "The $suite suite, on numpy $numpy"
        folders=tests/$suite
        if [ "$suite" = core ]; then folders+=" tests/cubert"; fi
        # Only some of these overlays exist, and Python ignores the others.
        OVERLAYS="$suite numpy$numpy" "$root/run" -m pytest -q $folders "$@" ||
            failed+=" $suite (numpy $numpy)"
    done
done
if [ -n "$failed" ]; then
    echo "Failed:$failed" >&2
    exit 1
fi
