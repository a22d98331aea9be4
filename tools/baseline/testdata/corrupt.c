/* Preloaded by a test: spoils the last byte of each large socket read, as a faulty link would. */
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LARGE = 1024 };

ssize_t recv(int fd, void *buffer, size_t length, int flags)
{
	ssize_t n = syscall(SYS_recvfrom, fd, buffer, length, flags, NULL, NULL);
	/* Only a read that fills its buffer is sure to end in payload. */
	if (n >= LARGE && (size_t)n == length)
		((char *)buffer)[n - 1] = 0;
	return n;
}
