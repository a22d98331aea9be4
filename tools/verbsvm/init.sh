#!/bin/busybox sh
# The guest's first process. The console is ttyS0, the job's output goes to
# ttyS1, and its exit status to ttyS2. /settings and /job come from the host.
set -e
/bin/busybox --install -s /bin
export PATH=/usr/local/bin:/bin
. /settings
# The shell would prefer its own, lesser ip.
ip() { /usr/local/bin/ip "$@"; }

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/shm
mount -t tmpfs tmpfs /dev/shm
chmod 1777 /tmp
hostname guest

# Should the host's side be killed, the guest still ends.
(sleep "$lifetime" && poweroff -f) &

for module in /modules/*.ko; do insmod "$module"; done
ip link set lo up
# The devices hang on one bridge. To the kernel, a packet between two of them
# comes from one of its own addresses, which it would otherwise drop.
echo 1 >/proc/sys/net/ipv4/conf/all/accept_local
echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
ip link add switch up type bridge
index=0
for address in $addresses; do
	ip link add "port$index" up master switch type veth peer name "eth$index"
	ip address add "$address/16" dev "eth$index"
	ip link set "eth$index" up
	rdma link add "rxe$index" type rxe netdev "eth$index"
	index=$((index + 1))
done
chmod 666 /dev/infiniband/*

ulimit -l "$locked_kib"
ulimit -n 65536
stty -F /dev/ttyS1 raw -echo
status=0
su "$user" -c 'exec sh /job' </dev/null >/dev/ttyS1 2>&1 || status=$?
echo "$status" >/dev/ttyS2
# Changing a line's settings waits until its output has drained.
stty -F /dev/ttyS1 raw
stty -F /dev/ttyS2 raw
poweroff -f
