#!/usr/bin/env bash
# Installs what the tests need into .venv, then runs them. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"

apt_install() {
  if [ "$(id -u)" = 0 ]; then root=(env); else root=(sudo); fi
  "${root[@]}" apt-get update -qq
  "${root[@]}" apt-get install -y -qq "$@"
}

"python$(cat .python-version)" -m venv .venv
.venv/bin/pip install --quiet --no-compile --constraint constraints.txt --editable ".[test]"
.venv/bin/pip install --quiet --constraint constraints.txt --no-deps nuscenes-devkit
if ! .venv/bin/python -c "import open3d" 2>/dev/null; then
  echo "Open3D lacks system libraries; installing them with apt-get" >&2
  apt_install libusb-1.0-0 libgl1 libegl1 libx11-6 libidn2-0
fi
if ! command -v chromium >/dev/null; then
  echo "The report's test needs Chromium; installing it with apt-get" >&2
  apt_install chromium
fi
unset PYTHONDONTWRITEBYTECODE  # only what is imported gets compiled, and only once
OMP_NUM_THREADS=1 exec .venv/bin/pytest --numprocesses 2 --dist loadfile "$@"
