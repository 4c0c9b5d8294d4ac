/*
 * page.c
 *		Checksums of blob pages.
 *
 * The CPU's CRC instruction can start every cycle but takes three, so the payload is
 * summed as three lanes side by side.  The page's checksum is the CRC-32C of those
 * three CRCs, the page's identity and the few bytes that are left.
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
MT_AVX2 static void
sum_lanes_together(const char *payload, pg_crc32c *lanes)
{
	uint64 a = lanes[0];
	uint64 b = lanes[1];
	uint64 c = lanes[2];

#pragma GCC unroll 3
	for (Size i = 0; i < LANE_BYTES; i += sizeof(uint64))
	{
		uint64 words[LANES];

		memcpy(&words[0], payload + i, sizeof(uint64));
		memcpy(&words[1], payload + LANE_BYTES + i, sizeof(uint64));
		memcpy(&words[2], payload + 2 * LANE_BYTES + i, sizeof(uint64));
		a = _mm_crc32_u64(a, words[0]);
		b = _mm_crc32_u64(b, words[1]);
		c = _mm_crc32_u64(c, words[2]);
	}
	lanes[0] = a;
	lanes[1] = b;
	lanes[2] = c;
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
