/*
 * The control file: faults that tests switch on, and counters that they read.
 * It is named for the process and outlives it. Either side may create it.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "emu.h"

static struct control {
	struct {
		_Atomic uint64_t condition, present, counters[30];
	} devices[MAX_DEVICES];
	_Atomic uint8_t lost[MAX_DEVICES][MAX_QPS];
} *control;

void control_open(int dir)
{
	char name[32];
	snprintf(name, sizeof name, "process-%d", getpid());
	int fd = openat(dir, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0 || ftruncate(fd, sizeof *control))
		fatal("create the control file");
	control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (control == MAP_FAILED)
		fatal("map the control file");
	close(fd);
	for (unsigned i = 0; i < settings.devices; i++)
		control->devices[i].present = 1;
}

void count(const struct device *d, enum counter c, uint64_t n)
{
	control->devices[d->index].counters[c] += n;
}

enum condition device_condition(const struct device *d)
{
	return control->devices[d->index].condition;
}

bool endpoint_cut_off(const struct device *d, unsigned qpn)
{
	return device_condition(d) != DEVICE_HEALTHY || (qpn < MAX_QPS && control->lost[d->index][qpn]);
}

void endpoint_reset(const struct device *d, unsigned qpn)
{
	control->lost[d->index][qpn] = 0;
}
