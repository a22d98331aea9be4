# The SDK on arm64, under qemu-user. That shows the cgo calls, layouts and atomics'
# alignment, but not arm64's memory order: the host's stronger one applies.

.PHONY: arm64-deps test-sdk-arm64

ARM64_PKGS ?= ./sdk ./sdk/fabnet ./sdk/rpc ./sdk/folder $(shell $(GO) list ./sdk/internal/... | grep -v -e /suite/ -e /gpu/)
# These need a C program or an emulated device built for the host, seccomp, or limits that qemu keeps to itself.
ARM64_SKIP := CProgram|TheProviderItself|AForeignPeerTakes|AFailedSync|LockedMemory|UnderOnePercent|TestGPU|SyncPathReports|SyncMakesEach
# qemu-user has no process_vm_readv, mbind or robust futexes, and gives a SIGBUS no address.
ARM64_SKIP := $(ARM64_SKIP)|BytesMoveBothWays|ARefusedAccessTouches|TookOverThePeersId|AGateIsShut|AFileHasLost|Truncating|HasShrunk|ThatNodesPolicy

arm64-deps:
	@$(HEADERS) libfabric-1.17-arm64 >/dev/null
	@$(DEPS) apt gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user >/dev/null

test-sdk-arm64: arm64-deps ## Run the SDK's tests for arm64 under qemu-user, on its libfabric 1.17
	libraries=$$($(HEADERS) libfabric-1.17-arm64)/../lib; \
	WEFT_LIBFABRIC= WEFT_TEST_EMULATOR=qemu-aarch64 QEMU_LD_PREFIX=$(ARM64_ROOT) QEMU_SET_ENV=LD_LIBRARY_PATH=$$libraries \
	GOARCH=arm64 CGO_ENABLED=1 CC=aarch64-linux-gnu-gcc $(GOTEST) -timeout 30m -skip '$(ARM64_SKIP)' -exec qemu-aarch64 $(ARM64_PKGS)

test-full: test-sdk-arm64
