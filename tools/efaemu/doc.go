// Package efaemu runs libfabric 2.6's real efa provider, with its fabrics
// efa-direct and efa, on emulated devices. It is for tests only, and says nothing
// about speed. It touches its network's folder, the download cache and nothing else.
//
// The device is the C library in device/, which a process preloads in place of
// libibverbs and libefa. Each process is a host with devices of its own; the
// nodes of one process share them. Use [Rerun] to put a test on the emulation,
// [Start] or [Network.Env] for child processes, and the efaemu command for any
// program. [Host] injects faults and reads counters.
//
// It needs Linux, a C compiler, and conda-forge's libfabric 2.6 with rdma-core 65
// in $WEFT_CACHE/libfabric-2.6. [ErrUnavailable] comes with the command to run.
//
// # How unkind it is
//
// Operations start late and out of order, their 64 KiB pieces arrive out of order,
// and completions appear late and out of order. A source buffer is read, and its
// key checked, as each piece leaves, not when it is posted.
//
// A write may complete while its bytes are not yet in the target's memory. They
// are there once the same device has read a byte of that registration, has
// touched those bytes again, or has deregistered them. A send, an empty read and
// anything on another device overtake them. A write with immediate data is whole
// by its completion at the target, which vouches for no other write.
//
// A killed process, a lost endpoint and a failed or disconnected device are
// silent. Reads to them are held for [Options.ReadHold], and once a device holds
// 60 MiB of those it starts nothing for any endpoint. Closing the endpoint that
// posted them frees it. A new process takes the lowest free GIDs, and a new
// endpoint the lowest free queue pair, so the first 18 bytes of addresses recur.
//
// Unlike hardware, a suspended process answers nothing until it resumes, and
// nothing times out meanwhile. Datagram endpoints, device memory, hardware
// counters and the provider's direct access to the device's rings are not emulated.
//
// # What the provider demands
//
// Hints that work on both fabrics: provider "efa", the fabric's name, FI_EP_RDM,
// FI_MSG|FI_RMA, mode FI_CONTEXT2, and mr_mode LOCAL|VIRT_ADDR|ALLOCATED|PROV_KEY.
//
//   - On the older device, efa-direct also needs mode FI_RX_CQ_DATA, or fi_getinfo
//     gives FI_ENODATA. Where that mode is offered, on either device, a write with
//     immediate data consumes a receive, which may be empty.
//   - Plain efa uses shm, and not the device, within a process, unless it is asked for FI_REMOTE_COMM.
//   - Never offer FI_MSG_PREFIX. Plain efa accepts it, then misplaces the payload.
//   - Without the fabric name and endpoint type, each device is listed three times:
//     NAME-rdm in efa-direct, NAME-rdm in efa, and NAME-dgrm in efa.
//   - One device that cannot be opened at all hides every device ([Options.Denied]).
//     One that fails later gives FI_ENOMEM from fi_domain, whatever the cause.
//   - A device without a completion channel gives FI_ENOSYS from fi_cq_open for
//     FI_WAIT_FD. Otherwise fi_trywait arms the descriptor for one event, and drains it.
//   - Plain efa hands RMA to the same device, so its writes lag too. It posts its
//     own receives when first polled, so missing receives are normal there.
//   - A queue's slot is taken until its completion is read. If the last post of an
//     FI_MORE batch gives FI_EAGAIN, the earlier ones are dropped without a word.
//   - efa-direct checks no size: an oversized post succeeds, and then completes with
//     an error. It retries a missing receive for ever. Closing an endpoint completes nothing.
//   - The target's domain must hold an address with the initiator's GID before RMA,
//     but not before a message. An empty read or write needs a valid key and address.
//   - Registering gives FI_ENOMEM over the locked-memory limit, FI_EFAULT for write
//     access to a read-only mapping, and FI_EIO on a failed device.
//
// Error completions on efa-direct, as err and prov_errno:
//
//	own device failed                                   FI_EINVAL         2
//	local key, range or right                           FI_EINVAL         5
//	over the size limit; receive too short (receiver)   FI_EMSGSIZE       6
//	remote key, range or right                          FI_EINVAL         7
//	endpoint closed, or its address reused              FI_ENOTCONN       9
//	receive too short (sender)                          FI_EMSGSIZE      11
//	silent peer that has answered before                FI_ECONNABORTED  13
//	initiator not inserted at the target                FI_ENOTCONN      14
//	silent peer that never answered                     FI_EHOSTUNREACH  15
//	immediate data, FI_RX_CQ_DATA on one side only      FI_EINVAL        18
//
// The provider maps each code to its error. Which code a fault raises is this
// emulation's reading of the codes' names, and has not been compared with hardware.
//
// It promises nothing to other programs: any release may change or remove it.
package efaemu
