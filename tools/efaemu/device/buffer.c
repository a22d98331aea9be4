/* A growing queue of bytes. */
#include "emu.h"

uint8_t *buffer_reserve(struct buffer *b, size_t n)
{
	if (b->tail + n > b->capacity) {
		size_t length = buffer_length(b);
		if (length)
			memmove(b->data, buffer_front(b), length);
		b->head = 0;
		b->tail = length;
		/* Keeping half free bounds the moving to one byte for each byte queued. */
		if (2 * (length + n) > b->capacity) {
			b->capacity = 2 * (length + n);
			b->data = realloc(b->data, b->capacity);
			if (!b->data)
				fatal("grow a buffer");
		}
	}
	return b->data + b->tail;
}

void buffer_append(struct buffer *b, const void *from, size_t n)
{
	memcpy(buffer_reserve(b, n), from, n);
	b->tail += n;
}

void buffer_consume(struct buffer *b, size_t n)
{
	b->head += n;
	if (b->head == b->tail)
		b->head = b->tail = 0;
}
