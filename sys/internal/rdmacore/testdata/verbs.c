// A stand-in for a libibverbs of the future, in which ibv_fork_init has a new
// default version with another meaning, and most functions are missing.
#include <errno.h>
#include <stddef.h>

void *ibv_get_device_list(int *count) {
	errno = ENODEV;
	return NULL;
}

int fork_init_as_known(void) {
	return 0;
}

int fork_init_as_changed(void) {
	return EPROTO;
}

__asm__(".symver fork_init_as_known, ibv_fork_init@IBVERBS_1.1");
__asm__(".symver fork_init_as_changed, ibv_fork_init@@IBVERBS_9.0");

// Like an emulated device's functions, these have no version.
void *ibv_reg_mr(void *pd, void *address, size_t length, int access) {
	errno = E2BIG;
	return NULL;
}

void *ibv_reg_mr_iova2(void *pd, void *address, size_t length, size_t iova, int access) {
	errno = iova == (size_t)address ? EXDEV : EINVAL;
	return NULL;
}
