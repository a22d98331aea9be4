#include "program.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void quit(int status, const char *format, ...)
{
	char message[1024];
	va_list args;
	va_start(args, format);
	vsnprintf(message, sizeof message, format, args);
	va_end(args);
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
	exit(status);
}

uint64_t parse_number(const char *what, const char *text, uint64_t least, uint64_t most)
{
	char *end;
	errno = 0;
	uint64_t n = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)text[0]) || *end || errno || n < least || n > most)
		quit(EXIT_USAGE, "%s is \"%s\"; give a decimal number from %" PRIu64 " to %" PRIu64,
		     what, text, least, most);
	return n;
}
