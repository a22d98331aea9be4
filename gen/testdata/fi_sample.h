// C whose meaning is easy to lose in Go: promotions, signs, precedence, unions and
// pointer arithmetic. The test runs each fi_sampleN both ways and compares.
#include <rdma/fabric.h>
#include <string.h>

enum fi_shade { FI_SHADE_DARK = -2, FI_SHADE_LIGHT = 5 };

typedef struct {
	uint8_t first;
	uint32_t spaced __attribute__((aligned(8)));
	union {
		uint64_t whole;
		struct {
			uint32_t low, high;
		};
	};
	int16_t cells[4];
	enum fi_shade shade;
} fi_box_t;

static inline int8_t fi_narrow(int16_t type) {
	return type;
}

static inline uint64_t fi_sample0(uint64_t a, uint64_t b) {
	uint8_t x = a, y = b;
	return (x + y) * (x - y) + (~x >> 1) + -y;
}

static inline uint64_t fi_sample1(uint64_t a, uint64_t b) {
	int s = a;
	unsigned u = b;
	return (s < u) + 2 * (s < (long)u) + 4 * (s == -1) + 8 * (u == -1) + 16 * ((int8_t)a > 200) + 32 * !s + 64 * (s < 5u);
}

static inline uint64_t fi_sample2(uint64_t a, uint64_t b) {
	return a & 1 ? (int)b : (unsigned)a;
}

static inline uint64_t fi_sample3(uint64_t a, uint64_t b) {
	return (a | b & 0xf0 ^ a << 2 + 1) + (1 << (b & 31)) + (1ULL << (a & 63)) + (a > 1 || b > 1 && !a) + ((a || b) && b < 9);
}

static inline uint64_t fi_sample4(uint64_t a, uint64_t b) {
	int16_t x = a;
	x += b;
	x >>= 2;
	x /= 3;
	x %= -7;
	return x + fi_narrow(b) * (a ? -1 : 2);
}

static inline uint64_t fi_sample5(uint64_t a, uint64_t b) {
	fi_box_t box = {.first = a, .shade = FI_SHADE_DARK};
	int16_t *cell = box.cells;
	box.whole = b;
	box.high ^= a;
	cell[1] = a;
	*(cell + 3) = b;
	box.spaced = box.cells[1] - box.cells[3];
	return box.whole + box.low + box.first + box.spaced + box.shade + sizeof(box) + offsetof(fi_box_t, cells);
}

static inline uint64_t fi_sample6(uint64_t a, uint64_t b) {
	fi_box_t box = {0}, *found = a > b ? &box : NULL;
	_Bool flag = b & 0x100000000;
	box.first = 9;
	if (!found)
		goto out;
	if (flag)
		memset(found, 0, sizeof(*found));
	else if (b)
		found->first *= 31;
out:
	return box.first + flag + ({
		uint32_t a = b;
		a * 2;
	}) + a;
}
