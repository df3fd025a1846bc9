#!/usr/bin/env bash
# Builds the release archive for this computer's platform into FOLDER (dist by default), and prints its path.
#
#     scripts/package.sh [FOLDER]
set -euo pipefail
mkdir -p "${1:-dist}"
out=$(cd "${1:-dist}" && pwd)
cd "$(dirname "$0")/.."

target=$(rustc -vV | sed -n 's/^host: //p')
case $target in
  *windows*) binary=uopsd.exe features=static-dxc ;;
  *) binary=uopsd features= ;;
esac
cargo build --locked --release --features "$features"
built=${CARGO_TARGET_DIR:-target}/release/$binary

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
name=$("$built" --version | tr ' ' -)-$target
root=$staging/$name
mkdir -p "$root"/{bin,share/{applications,bash-completion/completions,fish/vendor_completions.d,icons/hicolor/scalable/apps,uopsd,zsh/site-functions}}
cp "$built" "$root/bin/"
[ "$binary" = uopsd.exe ] || strip "$root/bin/$binary"
cp -r README.md LICENSE-APACHE LICENSE-MIT docs examples "$root/"
cargo tree --locked --features "$features" --edges normal --prefix none --format '{p}: {l}' |
  sed 's/ (.*):/:/; s/ (\*)$//' | sort -u >"$root/DEPENDENCY-LICENSES.txt"
cp packaging/uopsd.desktop "$root/share/applications/"
cp packaging/uopsd.svg "$root/share/icons/hicolor/scalable/apps/"
"$built" completions bash >"$root/share/bash-completion/completions/uopsd"
"$built" completions fish >"$root/share/fish/vendor_completions.d/uopsd.fish"
"$built" completions zsh >"$root/share/zsh/site-functions/_uopsd"
"$built" completions powershell >"$root/share/uopsd/completions.ps1"

tar -C "$staging" -czf - "$name" >"$out/$name.tar.gz"
echo "$out/$name.tar.gz"
