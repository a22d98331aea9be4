#!/usr/bin/env bash
# Installs what the Soft-RoCE guest is made of, unless it is there already, and
# prints the folder that holds its kernel, modules/ (in loading order) and bin/.
set -euo pipefail

readonly cache=${WEFT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weft}
readonly parts=$cache/verbsvm/parts-1 # count up when the contents change
readonly modules=(crc32_generic bridge veth rdma_rxe rdma_ucm)

die() { echo "verbsvm: $*" >&2; exit 1; }

download() {
	local kernel
	kernel=$(apt-cache depends linux-image-amd64 2>/dev/null | awk '/Depends: linux-image/ && !n++ { print $2 }')
	[[ -n $kernel ]] && apt-get -qq -o APT::Sandbox::User="$(id -un)" download \
		"$kernel" busybox-static ibverbs-utils rdmacm-utils
}

# Adds a module after the modules that it depends on.
add_module() { # NAME
	local name=${1//-/_} file dependency
	! compgen -G "ready/modules/*-$name.ko" >/dev/null || return 0
	file=$(find root -name "${name//_/[-_]}.ko*" -print -quit)
	if [[ -z $file ]]; then
		# Later kernels have the checksum built in.
		[[ $name == crc32_generic ]] || die "the kernel package has no module $name"
		return 0
	fi
	if [[ $file == *.xz ]]; then
		ready/bin/busybox unxz "$file"
		file=${file%.xz}
	fi
	for dependency in $(grep -azo '^depends=.*' "$file" | cut -z -d= -f2 | tr ',\0' '  '); do
		add_module "$dependency"
	done
	cp "$file" "ready/modules/$((100 + $(find ready/modules -type f | wc -l)))-$name.ko"
}

unpack() {
	local deb name
	echo "verbsvm: installing into $parts"
	rm -rf "$parts.partial"
	mkdir -p "$parts.partial"/ready/{bin,modules}
	cd "$parts.partial"
	# The lists are empty in a fresh image and stale in an old one.
	download || { apt-get -qq update; download; } ||
		die "cannot download Debian's linux-image-amd64; the guest needs a Debian host, with fresh package lists"
	for deb in *.deb; do dpkg-deb -x "$deb" root; done
	find root -type f -path '*/bin/*' -exec cp {} ready/bin \;
	cp root/boot/vmlinuz-* ready/kernel
	for name in "${modules[@]}"; do add_module "$name"; done
	mv ready "$parts"
	rm -rf "$parts.partial"
}

[[ $(uname -sm) == "Linux x86_64" ]] || die "the guest runs this machine's libraries, so it must be Linux on x86-64"
bash "$(dirname "$0")/../setup/deps.sh" apt qemu-system-x86 iproute2 ibverbs-providers librdmacm1
mkdir -p "$cache/verbsvm"
(
	flock 9
	[[ -d $parts ]] || unpack >&2
) 9>"$parts.lock"
echo "$parts"
