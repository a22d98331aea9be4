#!/usr/bin/env bash
# Unpacks Debian's etcd into the cache for this package's tests, unless it is there
# already, and prints its path. Installing the package would start a service.
set -euo pipefail

readonly folder=${WEFT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weft}/etcd

download() { apt-get -qq -o APT::Sandbox::User="$(id -un)" download etcd-server; }

if [[ ! -x $folder/etcd ]]; then
	mkdir -p "$folder"
	work=$(mktemp -d -p "$folder")
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	# The lists are empty in a fresh image and stale in an old one.
	if ! { download || { apt-get -qq update || true; download; }; } >&2; then
		echo "cannot download Debian's etcd-server; copy any etcd from 3.4 on to $folder/etcd" >&2
		exit 1
	fi
	dpkg-deb -x ./*.deb root
	mv root/usr/bin/etcd "$folder/etcd"
fi
echo "$folder/etcd"
