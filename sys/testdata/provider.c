// Operations that the tests put into tables of their own.
#include <errno.h>
#include <stdint.h>

// Reads 64 bytes of members that the caller does not know, and wants their defaults.
// The test passes the size of its own fi_mr_attr as the flags.
int regattr_of_a_later_release(void *domain, const unsigned char *attr, uint64_t known, void **mr) {
	for (int i = 0; i < 64; i++)
		if (attr[known + i] != 0)
			return -EINVAL;
	return 0;
}

long try_again(void) {
	return -EAGAIN;
}
