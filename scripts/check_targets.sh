#!/usr/bin/env bash
# Type-checks the whole workspace for Windows and macOS, from Linux. It needs micromamba, which fetches Windows's
# standard library and the sources that macOS's is built from.
set -euo pipefail
cd "$(dirname "$0")/.."

cache=${UOPSD_CI_CACHE:-$HOME/.cache/uopsd-ci}
toolchain=$cache/cross-toolchain
version=1.95.0
[ -x "$toolchain/bin/cargo" ] || micromamba create --yes --quiet --prefix "$toolchain" --channel conda-forge \
  "rust=$version" "rust-src=$version" "rust-std-x86_64-pc-windows-msvc=$version"
export PATH=$toolchain/bin:$PATH CARGO_TARGET_DIR=$cache/cross-target

# zstd is C, which a check need not compile.
check() {
  cargo check --locked --workspace --all-targets --config "target.$1.zstd.root='.'" --target "$@"
}

check x86_64-pc-windows-msvc
RUSTC_BOOTSTRAP=1 check aarch64-apple-darwin -Zbuild-std
