#!/usr/bin/env bash
# Installs what building and testing Weft needs, unless it is already there.
# Standard output carries one path for each name and nothing else.
set -euo pipefail

readonly golangci_version=2.12.2
readonly govulncheck_version=1.11.0
readonly cache=${WEFT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weft}

usage() {
	cat <<USAGE
usage: tools/setup/deps.sh NAME... [apt PACKAGE...]

  libfabric        the system's libfabric runtime, or the file that WEFT_LIBFABRIC names
  libfabric-2.6    libfabric 2.6 from conda-forge; prints a value for WEFT_LIBFABRIC
  golangci-lint    golangci-lint $golangci_version
  govulncheck      govulncheck $govulncheck_version
  micromamba       the conda-forge client
  apt PACKAGE...   Debian packages; takes the rest of the line and prints nothing

Downloads go to \$WEFT_CACHE, now $cache.
USAGE
}

say() { echo "deps.sh: $*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif have sudo; then
		sudo "$@"
	else
		die "there is no sudo here; run this as root, then try again: $*"
	fi
}

apt_get() {
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >&2
}

install_apt() {
	have apt-get || die "there is no apt-get here; install your system's equivalent of: $*"
	local package missing=()
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	say "installing ${missing[*]}"
	# The lists are empty in a fresh image and stale in an old one. One unreachable
	# source fails the update, yet the packages may well come from another.
	apt_get update || say "apt-get update failed; trying with the lists at hand"
	apt_get install -y --no-install-recommends "${missing[@]}"
}

# Runs COMMAND... to fill the folder PREFIX, unless FILE is in it. Callers wait
# for each other, and an install that was interrupted is started afresh.
install_once() { # PREFIX FILE COMMAND...
	local prefix=$1 file=$2
	shift 2
	mkdir -p "$cache"
	{
		flock 9
		if [[ ! -e $prefix/$file || -e $prefix.partial ]]; then
			say "installing into $prefix"
			touch "$prefix.partial"
			rm -rf "$prefix"
			"$@" >&2 9>&-
			[[ -e $prefix/$file ]] || die "the install left no $prefix/$file"
			rm "$prefix.partial"
		fi
	} 9>"$prefix.lock"
	echo "$prefix/$file"
}

# A shell set up by `micromamba shell init` has it as a function, and MAMBA_EXE as its path.
find_micromamba() { command -v "${MAMBA_EXE:-micromamba}"; }

need_micromamba() {
	find_micromamba && return
	if have apt-cache && apt-cache show micromamba 2>/dev/null | grep '^Package:' >/dev/null; then
		install_apt micromamba
		find_micromamba && return
	fi
	die "micromamba is needed for conda-forge's packages, and this system does not package it.
It is one static program: follow \"Micromamba Installation\" in the Mamba manual, then put it
on PATH or name it in MAMBA_EXE."
}

conda_create() { # PREFIX SPEC...
	local prefix=$1 micromamba
	shift
	micromamba=$(need_micromamba)
	"$micromamba" create --yes --quiet --root-prefix "$cache/mamba" --prefix "$prefix" \
		--override-channels --channel conda-forge "$@"
}

find_libfabric() {
	PATH=$PATH:/sbin:/usr/sbin ldconfig -p | awk '$1 == "libfabric.so.1" && !n++ { print $NF } END { exit !n }' ||
		ls /opt/amazon/efa/lib*/libfabric.so.1 2>/dev/null | head -n 1
}

need_libfabric() {
	if [[ -n ${WEFT_LIBFABRIC:-} ]]; then
		[[ -f $WEFT_LIBFABRIC ]] || die "WEFT_LIBFABRIC names $WEFT_LIBFABRIC, which is not a file"
		echo "$WEFT_LIBFABRIC"
		return
	fi
	find_libfabric && return
	install_apt libfabric1
	find_libfabric || die "libfabric1 is installed, but the loader does not list libfabric.so.1; run ldconfig"
}

need_libfabric_2_6() {
	local prefix=$cache/libfabric-2.6
	install_once "$prefix" lib/libfabric.so.1 conda_create "$prefix" libfabric1=2.6.0 rdma-core=65.0
}

need_golangci_lint() {
	local prefix=$cache/golangci-lint-$golangci_version
	# The packaged program arrives in seconds; compiling it takes minutes.
	if find_micromamba >/dev/null; then
		install_once "$prefix" bin/golangci-lint conda_create "$prefix" "golangci-lint=$golangci_version"
	else
		install_once "$prefix" bin/golangci-lint env GOBIN="$prefix/bin" \
			go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_version"
	fi
}

need_govulncheck() {
	local prefix=$cache/govulncheck-$govulncheck_version
	install_once "$prefix" bin/govulncheck env GOBIN="$prefix/bin" \
		go install "golang.org/x/vuln/cmd/govulncheck@v$govulncheck_version"
}

(($#)) || { usage >&2; exit 2; }
while (($#)); do
	name=$1
	shift
	case $name in
	libfabric) need_libfabric ;;
	libfabric-2.6) need_libfabric_2_6 ;;
	golangci-lint) need_golangci_lint ;;
	govulncheck) need_govulncheck ;;
	micromamba) need_micromamba ;;
	apt)
		install_apt "$@"
		break
		;;
	-h | --help) usage ;;
	*)
		say "unknown name '$name'"
		usage >&2
		exit 2
		;;
	esac
done
