#!/bin/sh
# Unpacks Debian's Wine, for both 64-bit and 32-bit programs, into .deps/wine. It needs no root. Installing wine32
# instead would add an architecture to the system, with hundreds of packages that the tests do not use.
set -eu

# Without its preloader, Wine fails to start whenever Linux happens to put the heap at one of Windows' fixed addresses.
packages="wine wine64 wine64-preloader libwine wine32:i386 wine32-preloader:i386 libwine:i386 libz-mingw-w64"
target=$(cd "$(dirname "$0")/.." && pwd)/.deps/wine
[ "$(cat "$target/installed" 2>/dev/null)" != "$packages" ] || exit 0

echo "install-wine: unpacking $packages into $target" >&2
staging=$target.partial
rm -rf "$staging" "$target"
mkdir -p "$staging/lists/partial" "$staging/root"
cd "$staging"
private_apt() {
  apt-get -qq -o APT::Architectures::=amd64 -o APT::Architectures::=i386 -o Dir::State::lists="$staging/lists" \
    -o Dir::Cache="$staging" -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)" "$@"
}
private_apt update
# shellcheck disable=SC2086
private_apt download $packages
for package in *.deb; do dpkg-deb -x "$package" root; done

# What the packages' own scripts would do.
cd root/usr
for pair in x86_64:x86_64 i686:i386; do
  folder=lib/${pair#*:}-linux-gnu/wine/${pair#*:}-windows
  cp "${pair%:*}-w64-mingw32/lib/zlib1.dll" "$folder"
  printf 'Wine builtin DLL' | dd of="$folder/zlib1.dll" bs=32 seek=2 conv=notrunc,sync status=none
done
cd ..
echo "$packages" >installed
mv "$staging/root" "$target"
rm -rf "$staging"
