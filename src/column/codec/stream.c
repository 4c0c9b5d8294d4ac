/*
 * stream.c
 *		Growing outputs, and varints.
 */
#include "compat.h"

#include "column/codec/stream.h"

#define MAX_VARINT_BYTES 10

char *
mt_output_reserve(MtBytesOut *out, Size size)
{
	if (unlikely(out->bytes == NULL || size > out->capacity - out->size))
	{
		out->capacity = Max(out->size + size + 64, out->capacity + out->capacity / 2);
		out->bytes =
			out->bytes == NULL
				? palloc_extended(out->capacity + MT_ARENA_SLACK, MCXT_ALLOC_HUGE)
				: repalloc_huge(out->bytes, out->capacity + MT_ARENA_SLACK);
	}
	return out->bytes + out->size;
}

void
mt_output_free(MtBytesOut *out)
{
	if (out->bytes != NULL)
		pfree(out->bytes);
	*out = (MtBytesOut){0};
}

void
mt_put_bytes(MtBytesOut *out, const void *bytes, Size size)
{
	if (size == 0)
		return;
	memcpy(mt_output_reserve(out, size), bytes, size);
	out->size += size;
}

void
mt_put_unsigned(MtBytesOut *out, uint64 value)
{
	uint8 *next = (uint8 *) mt_output_reserve(out, MAX_VARINT_BYTES);

	for (; value >= 0x80; value >>= 7)
		*next++ = (uint8) (value | 0x80);
	*next++ = (uint8) value;
	out->size = (char *) next - out->bytes;
}

void
mt_put_signed(MtBytesOut *out, int64 value)
{
	mt_put_unsigned(out, ((uint64) value << 1) ^ (uint64) (value >> 63));
}

void
mt_input_damaged(const MtBytesIn *in, const char *detail)
{
	in->origin->damaged(in->origin, detail);
	pg_unreachable();
}

uint64
mt_get_unsigned(MtBytesIn *in)
{
	Size available = Min(in->end - in->next, MAX_VARINT_BYTES);
	uint64 value = 0;

	mt_input_fetch(in, in->next, available);
	for (Size i = 0; i < available; i++)
	{
		uint8 byte = (uint8) *in->next++;

		value |= (uint64) (byte & 0x7F) << (7 * i);
		if (byte < 0x80)
			return value;
	}
	mt_input_damaged(in, "A number is cut short.");
}

int64
mt_get_signed(MtBytesIn *in)
{
	uint64 zigzag = mt_get_unsigned(in);

	return (int64) ((zigzag >> 1) ^ -(zigzag & 1));
}

int64
mt_get_bounded(MtBytesIn *in, int64 low, int64 high)
{
	int64 value = (int64) mt_get_unsigned(in);

	if (value < low || value > high)
		mt_input_damaged(in, "A count or code is out of range.");
	return value;
}
