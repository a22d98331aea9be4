/* The settings that the Go package puts in the environment, and the seeded choices made from them. */
#include "emu.h"

struct settings settings;
static uint64_t random_state;

_Noreturn void fatal(const char *what)
{
	fprintf(stderr, "efaemu: %s: %s\n", what, strerror(errno));
	abort();
}

void *allocate(size_t size)
{
	void *p = calloc(1, size ? size : 1);
	if (!p)
		fatal("allocate");
	return p;
}

static _Noreturn void refuse(const char *name)
{
	fprintf(stderr, "efaemu: %s is unset or out of range; start the program with the efaemu command or package\n", name);
	abort();
}

static const char *text(const char *name)
{
	const char *value = getenv(name);
	if (!value || !*value)
		refuse(name);
	return strcpy(allocate(strlen(value) + 1), value);
}

static uint64_t number(const char *name, uint64_t least, uint64_t most)
{
	const char *value = getenv(name);
	char *end;
	if (!value || !*value)
		refuse(name);
	uint64_t n = strtoull(value, &end, 10);
	if (*end || n < least || n > most)
		refuse(name);
	return n;
}

void settings_load(void)
{
	settings = (struct settings){
		.dir = text("WEFT_EFAEMU_DIR"),
		.sysfs = text("SYSFS_PATH"),
		.devices = number("WEFT_EFAEMU_DEVICES", 1, MAX_DEVICES),
		.seed = number("WEFT_EFAEMU_SEED", 0, UINT64_MAX),
		.max_rma_size = number("WEFT_EFAEMU_MAX_RMA_SIZE", 1, UINT32_MAX),
		.send_depth = number("WEFT_EFAEMU_SEND_DEPTH", 1, 1 << 16),
		.recv_depth = number("WEFT_EFAEMU_RECEIVE_DEPTH", 1, 1 << 16),
		.needs_rx_cq_data = number("WEFT_EFAEMU_NEEDS_RX_CQ_DATA", 0, 1),
		.no_channel = number("WEFT_EFAEMU_NO_CHANNEL", 0, 1),
		.limit_locked_memory = number("WEFT_EFAEMU_LIMIT_LOCKED_MEMORY", 0, 1),
		.no_rdma_read = number("WEFT_EFAEMU_NO_RDMA_READ", 0, 1),
		.no_rdma_write = number("WEFT_EFAEMU_NO_RDMA_WRITE", 0, 1),
		.widens_rights = number("WEFT_EFAEMU_WIDENS_RIGHTS", 0, 1),
		.zone = number("WEFT_EFAEMU_ZONE", 0, UINT8_MAX),
		.writable_pages = number("WEFT_EFAEMU_WRITABLE_PAGES", 1, UINT32_MAX),
		.device_pages = number("WEFT_EFAEMU_DEVICE_PAGES", 1, UINT32_MAX),
		.registration_cost = number("WEFT_EFAEMU_REGISTRATION_COST", 0, INT64_MAX),
		.unopenable = number("WEFT_EFAEMU_UNOPENABLE", 0, UINT32_MAX),
		.denied = number("WEFT_EFAEMU_DENIED", 0, UINT32_MAX),
		.max_delay = number("WEFT_EFAEMU_MAX_DELAY", 0, INT64_MAX),
		.write_lag = number("WEFT_EFAEMU_WRITE_LAG", 0, INT64_MAX),
		.peer_timeout = number("WEFT_EFAEMU_PEER_TIMEOUT", 0, INT64_MAX),
		.read_hold = number("WEFT_EFAEMU_READ_HOLD", 0, INT64_MAX),
	};
	random_state = settings.seed;
}

/* SplitMix64. The bias of the remainder does not matter here. */
uint64_t random_below(uint64_t bound)
{
	uint64_t z = random_state += 0x9e3779b97f4a7c15;
	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return bound ? (z ^ z >> 31) % bound : 0;
}

/* Mostly none or short, so that suites stay quick while a few stragglers are overtaken by many. */
uint64_t random_delay(void)
{
	uint64_t draw = random_below(16);
	if (draw < 8)
		return 0;
	return random_below(draw < 15 ? settings.max_delay / 16 : settings.max_delay);
}
