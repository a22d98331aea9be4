/* weft-foreign: an RMA peer that knows nothing of Weft's protocol. See ../README.md. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "../fabric/library.h"
#include "../fabric/program.h"
#include "../fabric/region.h"

enum { TARGET_SHIFT = 0, WRITER_SHIFT = 100, TRANSFER_TIMEOUT_S = 30 };

static const uint64_t max_length = 1ull << 32;

static const char usage[] = "usage: weft-foreign target SIZE\n"
			    "       weft-foreign read|write HEXADDR KEY RADDR LENGTH\n";

static void print_crc32c(const struct region *region)
{
	uint32_t table[256], crc = UINT32_MAX;
	for (uint32_t i = 0; i < 256; i++) {
		table[i] = i;
		for (int bit = 0; bit < 8; bit++)
			table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0x82f63b78 : 0);
	}
	for (size_t i = 0; i < region->length; i++)
		crc = crc >> 8 ^ table[(uint8_t)crc ^ region->bytes[i]];
	printf("%08" PRIx32 "\n", ~crc);
}

/* Serves RMA until a whole line has come on standard input. Returns false at its end. */
static bool serve_until_line(struct link *link, char *line, size_t capacity)
{
	/* A short nap between polls keeps an idle target off the processor. */
	const struct timespec nap = { .tv_nsec = 200000 };
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	for (size_t length = 0; length < capacity;) {
		link_poll(link);
		if (ppoll(&input, 1, &nap, NULL) <= 0)
			continue;
		if (read(STDIN_FILENO, line + length, 1) != 1)
			return false;
		if (line[length++] == '\n') {
			line[length - 1] = '\0';
			return true;
		}
	}
	quit(EXIT_USAGE, "the command is too long; the only one is crc");
}

static void target(size_t size)
{
	struct link link;
	library_load();
	struct address own = link_open(&link, "tcp", FI_EP_RDM);
	struct region region = region_open(&link, size);
	pattern_fill(region.bytes, size, TARGET_SHIFT);
	for (size_t i = 0; i < own.length; i++)
		printf("%02x", own.bytes[i]);
	printf(" %" PRIu64 " %" PRIu64 "\n", region.remote.key, region.remote.address);

	for (char line[64]; serve_until_line(&link, line, sizeof line);) {
		if (strcmp(line, "crc") != 0)
			quit(EXIT_USAGE, "unknown command \"%s\"; the only one is crc", line);
		print_crc32c(&region);
	}
	link_hang_up(&link);
	region_close(&region);
	link_close(&link);
}

static struct address parse_address(const char *hex)
{
	struct sockaddr_in in;
	struct address address = { .length = sizeof in };
	if (strlen(hex) != 2 * sizeof in || strspn(hex, "0123456789abcdefABCDEF") != 2 * sizeof in)
		quit(EXIT_USAGE, "HEXADDR is \"%s\"; give the %zu hex digits of a sockaddr_in", hex, 2 * sizeof in);
	for (size_t i = 0; i < sizeof in; i++)
		sscanf(hex + 2 * i, "%2hhx", &address.bytes[i]);
	memcpy(&in, address.bytes, sizeof in);
	if (in.sin_family != AF_INET || ntohl(in.sin_addr.s_addr) >> 24 != IN_LOOPBACKNET)
		quit(EXIT_USAGE, "HEXADDR is not an IPv4 loopback address, and this program talks to no other");
	return address;
}

static void on_timeout(int signal)
{
	(void)signal;
	static const char message[] = "weft-foreign: timed out; is the target running, and polling?\n";
	(void)!write(STDERR_FILENO, message, sizeof message - 1);
	_exit(1);
}

static void initiate(bool writing, char **args)
{
	struct address other = parse_address(args[0]);
	struct remote remote = {
		.key = parse_number("KEY", args[1], 0, UINT64_MAX),
		.address = parse_number("RADDR", args[2], 0, UINT64_MAX),
	};
	size_t length = parse_number("LENGTH", args[3], 1, max_length);

	struct link link;
	library_load();
	link_open(&link, "tcp", FI_EP_RDM);
	link_join(&link, &other, true);
	struct region region = region_open(&link, length);
	if (writing)
		pattern_fill(region.bytes, length, WRITER_SHIFT);

	/* To an absent peer, the provider says "try again" for ever. */
	signal(SIGALRM, on_timeout);
	alarm(TRANSFER_TIMEOUT_S);
	struct op op = { 0 };
	region_transfer(&link, &op, writing, &region, remote, 0, length);
	link_await(&link, &op);
	alarm(0);

	print_crc32c(&region);
	link_hang_up(&link);
	region_close(&region);
	link_close(&link);
}

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc == 3 && strcmp(argv[1], "target") == 0) {
		target(parse_number("SIZE", argv[2], 1, max_length));
	} else if (argc == 6 && (strcmp(argv[1], "read") == 0 || strcmp(argv[1], "write") == 0)) {
		initiate(strcmp(argv[1], "write") == 0, argv + 2);
	} else {
		fputs(usage, stderr);
		return EXIT_USAGE;
	}
	return 0;
}
