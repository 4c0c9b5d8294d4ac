/*
 * bitpack.c
 *		Pack and unpack bits, portably and with AVX2.
 *
 * Eight values fill a whole number of bytes, so one byte shuffle and one shift
 * per lane, both computed from the width, unpack every group of eight.
 */
#include "compat.h"

#include "column/codec/bitpack.h"
#include "column/simd.h"

/* Exact division is a shift and a multiplication modulo 2^64. */
typedef struct Divisor
{
	int shift;
	uint64 inverse;
	uint64 max_quotient;
} Divisor;

static Divisor
divisor_of(uint64 step)
{
	int shift = pg_rightmost_one_pos64(step);
	uint64 odd = step >> shift;
	uint64 inverse = odd;

	/* Newton's method: each round doubles the number of right bits. */
	for (int round = 0; round < 5; round++)
		inverse *= 2 - odd * inverse;
	return (Divisor){shift, inverse, PG_UINT64_MAX / step};
}

static inline bool
divides(Divisor divisor, uint64 value)
{
	uint64 product = value * divisor.inverse;

	return (product >> divisor.shift | product << (-divisor.shift & 63)) <=
		   divisor.max_quotient;
}

uint64
mt_common_step(const int64 *values, int n, int64 min)
{
	uint64 step = 0;
	Divisor divisor = {0, 1, 0}; /* divides only zero */

	for (int i = 0; i < n; i++)
	{
		uint64 offset = (uint64) values[i] - (uint64) min;

		if (likely(divides(divisor, offset)))
			continue;
		while (offset != 0)
		{
			uint64 rest = step % offset;

			step = offset;
			offset = rest;
		}
		if (step == 1)
			break;
		divisor = divisor_of(step);
	}
	return Max(step, 1);
}

void
mt_pack(char *packed, MtFrame frame, const int64 *values, int n)
{
	Divisor divisor = divisor_of(frame.step);
	uint64 pending = 0;
	int npending = 0;

	for (int i = 0; i < n; i++)
	{
		uint64 x = (((uint64) values[i] - (uint64) frame.base) >> divisor.shift) *
				   divisor.inverse;

		pending |= x << npending;
		npending += frame.width;
		mt_store64(packed, pending);
		packed += npending >> 3;
		pending = npending == 64 ? 0 : pending >> (npending & 56);
		npending &= 7;
	}
}

static inline uint64
extract(const char *packed, Size index, int width, uint64 mask)
{
	Size bit = index * width;

	return (mt_load64(packed + bit / 8) >> (bit % 8)) & mask;
}

#ifdef MT_HAVE_AVX2

static inline MT_AVX2 __m256i
load_halves(const char *low, const char *high)
{
	return _mm256_loadu2_m128i((const __m128i *) high, (const __m128i *) low);
}

/* How to move values first to first + 3 of a group into 64-bit lanes. */
typedef struct QuadPlan
{
	int low_byte;
	int high_byte;
	__m256i shuffle;
	__m256i shifts;
} QuadPlan;

static inline MT_AVX2 QuadPlan
plan_quad(int first, int width)
{
	const int64 eight_bytes = INT64CONST(0x0706050403020100);
	const int64 each_byte = INT64CONST(0x0101010101010101);
	int bit[4];

	for (int i = 0; i < 4; i++)
		bit[i] = (first + i) * width;
	return (QuadPlan){
		bit[0] / 8, bit[2] / 8,
		_mm256_setr_epi64x(
			eight_bytes, eight_bytes + each_byte * (bit[1] / 8 - bit[0] / 8),
			eight_bytes, eight_bytes + each_byte * (bit[3] / 8 - bit[2] / 8)),
		_mm256_setr_epi64x(bit[0] % 8, bit[1] % 8, bit[2] % 8, bit[3] % 8)};
}

static pg_attribute_always_inline MT_AVX2 void
unpack_groups(int64 *values, MtFrame frame, const char *packed, int n, bool scaled)
{
	const QuadPlan plans[2] = {plan_quad(0, frame.width), plan_quad(4, frame.width)};
	__m256i mask = _mm256_set1_epi64x((int64) mt_width_mask(frame.width));
	__m256i base = _mm256_set1_epi64x(frame.base);
	__m256i step = _mm256_set1_epi64x((int64) frame.step);

	for (int i = 0; i < n; i += 8, packed += frame.width, values += 8)
		for (Size half = 0; half < 2; half++)
		{
			const QuadPlan *plan = &plans[half];
			__m256i x = load_halves(packed + plan->low_byte, packed + plan->high_byte);

			x = _mm256_srlv_epi64(_mm256_shuffle_epi8(x, plan->shuffle), plan->shifts);
			x = _mm256_and_si256(x, mask);
			if (scaled)
				x = _mm256_mul_epu32(x, step);
			_mm256_storeu_si256((__m256i *) (values + 4 * half),
								_mm256_add_epi64(x, base));
		}
}

static MT_AVX2 void
unpack_avx2(int64 *values, MtFrame frame, const char *packed, int n)
{
	if (frame.step == 1)
		unpack_groups(values, frame, packed, n, false);
	else
		unpack_groups(values, frame, packed, n, true);
}

static MT_AVX2 void
unpack_codes_avx2(MtRow *codes, MtFrame frame, const char *packed, int n)
{
	__m256i bits = _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
									  _mm256_set1_epi32(frame.width));
	__m256i shifts = _mm256_and_si256(bits, _mm256_set1_epi32(7));
	__m256i shuffle = _mm256_add_epi32(
		_mm256_mullo_epi32(_mm256_srli_epi32(bits, 3), _mm256_set1_epi32(0x01010101)),
		_mm256_set1_epi32(0x03020100));
	__m256i mask = _mm256_set1_epi32((int) mt_width_mask(frame.width));
	__m256i base = _mm256_set1_epi16((int16) frame.base);

	for (int i = 0; i < n; i += 16)
	{
		__m256i groups[2];

		for (int g = 0; g < 2; g++, packed += frame.width)
		{
			__m256i x =
				_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *) packed));

			x = _mm256_srlv_epi32(_mm256_shuffle_epi8(x, shuffle), shifts);
			groups[g] = _mm256_and_si256(x, mask);
		}

		__m256i narrow =
			_mm256_permute4x64_epi64(_mm256_packus_epi32(groups[0], groups[1]), 0xD8);

		_mm256_storeu_si256((__m256i *) (codes + i), _mm256_add_epi16(narrow, base));
	}
}

#endif

void
mt_unpack(int64 *values, MtFrame frame, const char *packed, int n)
{
#ifdef MT_HAVE_AVX2
	if (mt_cpu_has_avx2() &&
		(frame.step == 1 || (frame.width <= 32 && frame.step <= PG_UINT32_MAX)))
	{
		unpack_avx2(values, frame, packed, n);
		return;
	}
#endif
	uint64 mask = mt_width_mask(frame.width);

	for (int i = 0; i < n; i++)
		values[i] = (int64) ((uint64) frame.base +
							 frame.step * extract(packed, i, frame.width, mask));
}

void
mt_unpack_codes(MtRow *codes, MtFrame frame, const char *packed, int n)
{
	Assert(frame.step == 1 && frame.width <= 16);
#ifdef MT_HAVE_AVX2
	if (mt_cpu_has_avx2())
	{
		unpack_codes_avx2(codes, frame, packed, n);
		return;
	}
#endif
	uint64 mask = mt_width_mask(frame.width);

	for (int i = 0; i < n; i++)
		codes[i] =
			(MtRow) ((uint64) frame.base + extract(packed, i, frame.width, mask));
}

void
mt_unpack_rows(int64 *values, MtFrame frame, const char *packed, const MtRow *rows,
			   int nrows)
{
	uint64 mask = mt_width_mask(frame.width);

	for (int i = 0; i < nrows; i++)
		values[i] = (int64) ((uint64) frame.base +
							 frame.step * extract(packed, rows[i], frame.width, mask));
}
