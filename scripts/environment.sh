# Sourced by the other scripts. Makes .venv and installs whatever is missing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export ORT_DISABLE_TELEMETRY=1 OPENVINO_TELEMETRY_OPTOUT=1 NNCF_CI=1 PATH=$root/.venv/bin:$PATH

engine_packages=(libegl1 libgl1 libgl1-mesa-dri)
window_packages=(libdbus-1-3 libfontconfig1 libglib2.0-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0
  libxkbcommon-x11-0 fonts-dejavu-core)
test_packages=(xvfb xauth openbox xdotool libvulkan1)

installed() {
  # Newer releases renamed some libraries with a t64 suffix.
  [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$1" "${1}t64" 2>/dev/null || true) == *ii* ]]
}

# Installs Debian packages as root; otherwise prints the line to paste, and fails. Other systems are left alone.
need_packages() {
  command -v dpkg-query >/dev/null || return 0
  local package missing=()
  for package in "$@"; do installed "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0
  if ((EUID)); then
    echo "Some system packages are missing. Install them with:" >&2
    echo "  sudo apt-get install ${missing[*]}" >&2
    return 1
  fi
  apt-get update -qq >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Installs the project with the given extras, unless that was done since pyproject.toml last changed.
need_python() {
  local stamp=$root/.venv/installed-${1:-base}
  cmp -s "$root/pyproject.toml" "$stamp" && return 0
  if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "onnxscope needs Python 3.11 or newer as python3." >&2
    return 1
  fi
  python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
  [[ -x $root/.venv/bin/pip ]] || python3 -m venv "$root/.venv"
  echo "Installing onnxscope into .venv" >&2
  "$root/.venv/bin/pip" install --quiet --editable "$root${1:+[$1]}" >&2
  cp "$root/pyproject.toml" "$stamp"
}
