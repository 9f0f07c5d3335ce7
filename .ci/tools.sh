# shellcheck shell=bash
# What the steps need. All but Debian's packages goes into the user's cache folder.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/perfmark-ci
oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1.0/p' Cargo.toml)
cross=1.94.0
targets=(aarch64-unknown-linux-gnu aarch64-apple-darwin x86_64-pc-windows-msvc wasm32-unknown-unknown)

browsers=(chromium firefox-esr fonts-dejavu-core)
emulator=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user)
wine=(gcc-mingw-w64-x86-64-win32 wine wine64)

need_debian() {
  dpkg -s "$@" >/dev/null 2>&1 && return
  if [ "$(id -u)" != 0 ]; then
    echo "this step needs Debian's packages $*: install them, or run another step" >&2
    exit 1
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# The first argument names the folder.
need_conda() {
  local home=$cache/$1
  shift
  if [ "$(cat "$home/packages" 2>/dev/null)" != "$*" ]; then
    micromamba create -y -q -p "$home" -c conda-forge "$@"
    echo "$*" >"$home/packages"
  fi
}

need_cross_rust() {
  local libraries=("${targets[@]/#/rust-std-}")
  need_conda "rust-$cross" "rust=$cross" "rust-src=$cross" "${libraries[@]/%/=$cross}"
}

need_oldest_rust() { need_conda "rust-$oldest" "rust=$oldest"; }

need_node_modules() {
  [ -d perfmark-runtime/viewer/node_modules ] || npm install --silent --prefix perfmark-runtime/viewer
}

need_readers() {
  need_debian "${browsers[@]}"
  need_node_modules
  need_conda jaeger jaeger-all-in-one
  # Installing Debian's package would start a server.
  if [ ! -x "$cache/prometheus/usr/bin/promtool" ]; then
    [ "$(id -u)" != 0 ] || apt-get update -qq
    (cd "$(mktemp -d)" && apt-get download -qq prometheus && dpkg-deb -x prometheus_*.deb "$cache/prometheus" && rm -r "$PWD")
  fi
}

# Its own profile would optimise its dependencies, which takes four times as long.
need_semver_checks() {
  cargo install --debug --locked --root "$cache/semver" cargo-semver-checks@0.51.0 \
    --config 'profile.dev.package."*".opt-level=0' --config 'profile.dev.package."*".debug-assertions=false'
}

# Up front, since the two lanes must not install the same thing at once.
install_everything() {
  need_debian "${browsers[@]}" "${emulator[@]}" "${wine[@]}" shellcheck valgrind
  need_cross_rust
  need_node_modules
}

with_rust() {
  local home=$cache/rust-$1
  shift
  PATH=$home/bin:$home/lib/rustlib/x86_64-unknown-linux-gnu/bin:$PATH CARGO_TARGET_DIR=$PWD/target/${home##*/} "$@"
}
