#!/usr/bin/env bash
# Fetches pinned releases of the C headers and prints their include folders, colon-separated.
#
#   tools/setup/headers.sh libfabric-2.1 rdma-core-65
#
# Each release is unpacked once into $WEFT_CACHE/headers/NAME. Nothing is installed on the system.
# Beside include/ go a VERSION file and, where the package has them, lib/ and man/.
set -euo pipefail

cache=${WEFT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weft}/headers
releases="libfabric-1.17 libfabric-1.22 libfabric-2.1 rdma-core-44 rdma-core-65 libfabric-1.17-arm64 cuda-13.2"

die() {
	echo "headers.sh: $*" >&2
	exit 1
}

# from_debian SUITE VERSION PACKAGE...: unpacks into $work/root; VERSION is the first package's. It uses
# a private source list and list folder so that the system's apt state stays as it is.
from_debian() {
	local suite=$1 version=$2 mirror deb
	shift 2
	command -v apt-get >/dev/null || die "$name comes from Debian, and apt-get is missing; set WEFT_HEADERS to your own copy"
	# shellcheck disable=SC2016 # apt expands the field.
	mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$' || true)
	[ -n "$mirror" ] || die "apt knows no Debian mirror; set WEFT_HEADERS to your own copy of $name"
	mkdir -p "$work/apt/lists/partial" "$work/apt/cache" "$work/apt/none" "$work/debs"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$work/apt/sources.list"
	local apt=(apt-get -qq
		-o "Dir::Etc::SourceList=$work/apt/sources.list" -o "Dir::Etc::SourceParts=$work/apt/none"
		-o "Dir::State::Lists=$work/apt/lists" -o "Dir::Cache=$work/apt/cache" -o Dir::State::Status=/dev/null
		-o Acquire::Languages=none -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false
		-o "APT::Architecture=${architecture:-amd64}" -o "APT::Architectures=${architecture:-amd64}"
		-o Acquire::Retries=3 -o APT::Sandbox::User="$(id -un)")
	"${apt[@]}" update
	(cd "$work/debs" && "${apt[@]}" download "$@")
	compgen -G "$work/debs/$1_$version-*.deb" >/dev/null || die "Debian $suite no longer has $1 $version"
	for deb in "$work"/debs/*.deb; do
		dpkg-deb -x "$deb" "$work/deb"
	done
	mkdir "$work/root"
	mv "$work/deb/usr/include" "$work/root/include"
	[ ! -d "$work/deb/usr/share/man" ] || mv "$work/deb/usr/share/man" "$work/root/man"
	echo "$version" >"$work/root/VERSION"
}

# from_conda PACKAGE VERSION [FOLDER]: the same from conda-forge. FOLDER is where the package has include/.
from_conda() {
	local micromamba
	micromamba=$(bash "$(dirname "$0")/deps.sh" micromamba) || die "$name comes from conda-forge; or set WEFT_HEADERS to your own copy"
	"$micromamba" create -q -y --no-deps --always-copy --platform linux-64 --override-channels -c conda-forge \
		--root-prefix "$cache/../mamba" -p "$work/env" "$1==$2"
	mkdir "$work/root"
	mv "$work/env/${3:-}/include" "$work/env/${3:-}/lib" "$work/root/"
	[ ! -d "$work/env/share/man" ] || mv "$work/env/share/man" "$work/root/man"
	echo "$2" >"$work/root/VERSION"
}

# fetch NAME: the finished folder appears by one rename, under a lock, so concurrent runs are safe.
fetch() (
	name=$1
	exec 9>"$cache/.$name.lock"
	flock 9
	[ ! -d "$cache/$name" ] || exit 0
	work=$(mktemp -d "$cache/.$name.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	case $name in
	libfabric-1.17) from_debian bookworm 1.17.0 libfabric-dev ;;
	libfabric-1.17-arm64)
		# With the libraries that it needs, for the tests under qemu-user.
		architecture=arm64 from_debian bookworm 1.17.0 libfabric-dev libfabric1 \
			libibverbs1 ibverbs-providers librdmacm1 libnl-3-200 libnl-route-3-200
		mkdir "$work/root/lib"
		find "$work/deb" -path '*/aarch64-linux-gnu/lib*.so.*' -exec cp -a -t "$work/root/lib" {} +
		;;
	libfabric-1.22) from_conda libfabric 1.22.0 ;;
	libfabric-2.1) from_debian trixie 2.1.0 libfabric-dev ;;
	rdma-core-44) from_debian bookworm 44.0 libibverbs-dev librdmacm-dev ;;
	rdma-core-65) from_conda rdma-core 65.0 ;;
	cuda-13.2) from_conda cuda-cudart-dev_linux-64 13.2.75 targets/x86_64-linux ;;
	esac
	mv "$work/root" "$cache/$name"
)

[ $# -gt 0 ] || die "usage: headers.sh RELEASE..., from: $releases"
mkdir -p "$cache"
folders=()
for name in "$@"; do
	[[ " $releases " == *" $name "* ]] || die "unknown release $name; known: $releases"
	[ -d "$cache/$name" ] || fetch "$name" >&2
	folders+=("$cache/$name/include")
done
(IFS=: && echo "${folders[*]}")
