#include "options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../fabric/program.h"

static const char usage[] =
	"usage: weft-baseline write|read|pingpong|rate [OPTION...]\n"
	"  --provider tcp|shm   default tcp\n"
	"  --endpoint msg|rdm   default msg on tcp; shm has only rdm\n"
	"  --size BYTES         8 or more; default 1048576 for write and read, otherwise 64\n"
	"  --depth N            operations in flight, up to 256; the default follows the size\n"
	"  --one-place          every read or write uses one buffer on each side\n"
	"  --seconds S          length of the timed run; default 2\n"
	"  --json               print one JSON object\n"
	"WEFT_LIBFABRIC names the library to load.\n";

static const size_t max_buffer = 4ull << 30;

/* Returns the index of text among choices, which ends with NULL. */
static int choose(const char *what, const char *text, const char *const choices[])
{
	for (int i = 0; choices[i]; i++)
		if (strcmp(text, choices[i]) == 0)
			return i;
	quit(EXIT_USAGE, "unknown %s \"%s\"; see --help", what, text);
}

static double parse_seconds(const char *text)
{
	char *end;
	double seconds = strtod(text, &end);
	if (*end || !(seconds > 0 && seconds <= 3600))
		quit(EXIT_USAGE, "--seconds is \"%s\"; give a number above 0, up to 3600", text);
	return seconds;
}

/* Enough in flight to keep both sides busy, and little enough to stay in the caches. */
static size_t default_depth(const struct options *o)
{
	if (o->work == WORK_PINGPONG)
		return 1;
	size_t depth = (2 << 20) / o->size, most = o->work == WORK_RATE ? MAX_DEPTH : 64;
	return depth < 1 ? 1 : depth > most ? most : depth;
}

struct options parse_options(int argc, char **argv)
{
	static const struct option flags[] = {
		{ "provider", required_argument, NULL, 'p' }, { "endpoint", required_argument, NULL, 'e' },
		{ "size", required_argument, NULL, 's' },     { "depth", required_argument, NULL, 'd' },
		{ "seconds", required_argument, NULL, 't' },  { "json", no_argument, NULL, 'j' },
		{ "one-place", no_argument, NULL, 'o' },      { "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct options o = { .provider = "tcp", .seconds = 2 };
	for (int flag; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1;) {
		switch (flag) {
		case 'p': o.provider = optarg; break;
		case 'e': o.endpoint = optarg; break;
		case 's': o.size = parse_number("--size", optarg, 8, 1 << 30); break;
		case 'd': o.depth = parse_number("--depth", optarg, 1, MAX_DEPTH); break;
		case 't': o.seconds = parse_seconds(optarg); break;
		case 'o': o.one_place = true; break;
		case 'j': o.json = true; break;
		case 'h': fputs(usage, stdout); exit(0);
		default: fputs(usage, stderr); exit(EXIT_USAGE);
		}
	}
	if (optind != argc - 1) {
		fputs(usage, stderr);
		exit(EXIT_USAGE);
	}

	o.work_name = argv[optind];
	o.work = choose("benchmark", o.work_name, (const char *[]){ "write", "read", "pingpong", "rate", NULL });
	bool shm = choose("provider", o.provider, (const char *[]){ "tcp", "shm", NULL }) == 1;
	if (!o.endpoint)
		o.endpoint = shm ? "rdm" : "msg";
	if (choose("endpoint", o.endpoint, (const char *[]){ "msg", "rdm", NULL }) == 0 && shm)
		quit(EXIT_USAGE, "shm has no msg endpoint; use --endpoint rdm");
	if (!o.size)
		o.size = o.work == WORK_WRITE || o.work == WORK_READ ? 1 << 20 : 64;
	if (!o.depth)
		o.depth = default_depth(&o);
	if (o.work == WORK_PINGPONG && o.depth != 1)
		quit(EXIT_USAGE, "pingpong has one message in flight; leave --depth out");
	if (o.one_place && o.work != WORK_WRITE && o.work != WORK_READ)
		quit(EXIT_USAGE, "--one-place is for write and read");
	if (o.size * o.depth > max_buffer)
		quit(EXIT_USAGE, "--size times --depth is over 4 GiB; lower one of them");
	return o;
}
