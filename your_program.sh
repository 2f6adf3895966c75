#!/bin/sh
# Runs the broker from any directory, building it first if it is missing or stale.
set -eu

root=$(CDPATH='' cd -- "$(dirname -- "$(readlink -f -- "$0")")" && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
binary=$target/release/klamm
# Cargo leaves the binary alone when a change does not affect it, so its own age would not do.
stamp=$target/release/klamm.checked

changed() {
  find "$root/src" "$root/config" "$root/Cargo.toml" "$root/Cargo.lock" -newer "$stamp" | head -n 1
}

if [ ! -x "$binary" ] || [ ! -e "$stamp" ] || [ -n "$(changed)" ]; then
  command -v cargo >/dev/null || PATH=$PATH:$HOME/.cargo/bin
  command -v cargo >/dev/null || {
    echo "your_program.sh: cargo is needed to build Klamm; install Rust first" >&2
    exit 1
  }
  mkdir -p "$target/release"
  touch "$stamp.$$"
  trap 'rm -f "$stamp.$$"' EXIT
  cargo build --release --locked --manifest-path "$root/Cargo.toml" --target-dir "$target" >&2
  mv "$stamp.$$" "$stamp"
fi
exec "$binary" "$@"
