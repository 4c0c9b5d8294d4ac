/*
 * page.c
 *		Checksums of blob pages.
 *
 * The CPU's CRC instruction can start every cycle but takes three, so the payload is
 * summed as three lanes side by side.  The page's checksum is the CRC-32C of those
 * three CRCs, the page's identity and the few bytes that are left.
 *
 * Carry-less multiplication runs beside that instruction, and computes the same CRC.
 * Where it is 256 bits wide, it takes over half of each lane.
 */
#include "compat.h"

#include "column/simd.h"
#include "port/pg_crc32c.h"
#include "storage/page.h"

#define LANES 3
#define LANE_BYTES ((Size) MT_BLOB_PAGE_BYTES / LANES / 8 * 8)

StaticAssertDecl(sizeof(MtPageHead) + MT_BLOB_PAGE_BYTES == BLCKSZ,
				 "head and payload must fill a page");

typedef struct Summary
{
	pg_crc32c lanes[LANES];
	uint32 index;
	uint64 blob_id;
	char rest[MT_BLOB_PAGE_BYTES - LANES * LANE_BYTES];
} Summary;

#ifdef MT_HAVE_AVX2
#define MT_CARRYLESS                                                                   \
	__attribute__((target("avx2,bmi,bmi2,popcnt,sse4.2,pclmul,vpclmulqdq")))

/* A lane's first bytes are folded, 32 at a time, while the rest are summed. */
#define FOLD_STEPS 41
#define FOLDED_BYTES ((Size) (FOLD_STEPS + 1) * sizeof(__m256i))

/* Powers of x modulo the polynomial, bits reflected: they move a remainder forward. */
#define X_287 0x3DA6D0CB
#define X_223 0xBA4FC28E
#define X_10911 0x79113270 /* past the unfolded bytes, less 33 bits */

StaticAssertDecl((LANE_BYTES - FOLDED_BYTES) * 8 - 33 == 10911 || BLCKSZ != 8192,
				 "the constants are for this page size");

MT_AVX2 static pg_attribute_always_inline void
sum_words(const char *payload, Size from, Size to, uint64 *sums)
{
#pragma GCC unroll 4
	for (Size i = from; i < to; i += sizeof(uint64))
#pragma GCC unroll 3
		for (int lane = 0; lane < LANES; lane++)
		{
			uint64 word;

			memcpy(&word, payload + lane * LANE_BYTES + i, sizeof(word));
			sums[lane] = _mm_crc32_u64(sums[lane], word);
		}
}

MT_AVX2 static void
sum_lanes_together(const char *payload, pg_crc32c *lanes)
{
	uint64 sums[LANES] = {lanes[0], lanes[1], lanes[2]};

	sum_words(payload, 0, LANE_BYTES, sums);
	for (int lane = 0; lane < LANES; lane++)
		lanes[lane] = sums[lane];
}

MT_CARRYLESS static void
fold_and_sum_lanes(const char *payload, pg_crc32c *lanes)
{
	const __m256i forward = _mm256_setr_epi64x(X_287, X_223, X_287, X_223);
	uint64 sums[LANES] = {0};
	__m256i folds[LANES];

	for (int lane = 0; lane < LANES; lane++)
		folds[lane] =
			_mm256_loadu_si256((const __m256i *) (payload + lane * LANE_BYTES)) ^
			_mm256_setr_epi64x(lanes[lane], 0, 0, 0);
	for (Size at = 0; at < FOLD_STEPS * sizeof(__m256i); at += sizeof(__m256i))
	{
#pragma GCC unroll 3
		for (int lane = 0; lane < LANES; lane++)
			folds[lane] = _mm256_clmulepi64_epi128(folds[lane], forward, 0x00) ^
						  _mm256_clmulepi64_epi128(folds[lane], forward, 0x11) ^
						  _mm256_loadu_si256(
							  (const __m256i *) (payload + lane * LANE_BYTES + at) + 1);
		sum_words(payload + FOLDED_BYTES + at, 0, sizeof(__m256i), sums);
	}
	sum_words(payload, FOLDED_BYTES + FOLD_STEPS * sizeof(__m256i), LANE_BYTES, sums);

#pragma GCC unroll 3
	for (int lane = 0; lane < LANES; lane++)
	{
		uint64 folded = 0;

		for (int i = 0; i < 4; i++)
			folded = _mm_crc32_u64(folded, folds[lane][i]);
		folded = _mm_cvtsi128_si64(_mm_clmulepi64_si128(
			_mm_cvtsi64_si128((int64) folded), _mm_cvtsi64_si128(X_10911), 0));
		lanes[lane] = _mm_crc32_u64(0, folded) ^ sums[lane];
	}
}
#endif

static void
sum_lanes(const char *payload, pg_crc32c *lanes)
{
	for (int i = 0; i < LANES; i++)
		INIT_CRC32C(lanes[i]);
#ifdef MT_HAVE_AVX2
	if (mt_cpu_has_avx2())
	{
		if (BLCKSZ == 8192 && __builtin_cpu_supports("vpclmulqdq"))
			fold_and_sum_lanes(payload, lanes);
		else
			sum_lanes_together(payload, lanes);
		return;
	}
#endif
	for (int i = 0; i < LANES; i++)
		COMP_CRC32C(lanes[i], payload + i * LANE_BYTES, LANE_BYTES);
}

static pg_crc32c
checksum(const char *payload, uint64 blob_id, uint32 index)
{
	Summary summary = {.index = index, .blob_id = blob_id};
	pg_crc32c crc;

	sum_lanes(payload, summary.lanes);
	memcpy(summary.rest, payload + LANES * LANE_BYTES, sizeof(summary.rest));
	INIT_CRC32C(crc);
	COMP_CRC32C(crc, &summary, sizeof(summary));
	FIN_CRC32C(crc);
	return crc;
}

void
mt_page_seal(Page page, uint64 blob_id, uint32 index, Size size)
{
	PageHeader standard = (PageHeader) page;
	MtPageHead *head = (MtPageHead *) page;

	memset(head, 0, sizeof(*head));
	memset(mt_page_payload(page) + size, 0, MT_BLOB_PAGE_BYTES - size);
	standard->pd_lower = sizeof(*head) + size;
	standard->pd_upper = standard->pd_special = BLCKSZ;
	PageSetPageSizeAndVersion(page, BLCKSZ, PG_PAGE_LAYOUT_VERSION);
	head->index = index;
	head->blob_id = blob_id;
	head->checksum = checksum(mt_page_payload(page), blob_id, index);
}

bool
mt_page_is_sound(const MtPageHead *head, const char *payload, uint64 blob_id,
				 uint32 index)
{
	return head->blob_id == blob_id && head->index == index &&
		   head->checksum == checksum(payload, blob_id, index);
}
