/*
 * page.h
 *		The pages of a blob; private to this stage.
 */
#ifndef MT_PAGE_H
#define MT_PAGE_H

#include "storage/blob.h"
#include "storage/bufpage.h"

/* MT_BLOB_PAGE_BYTES of payload follow, padded with zeros. */
typedef struct MtPageHead
{
	char standard[SizeOfPageHeaderData];
	uint32 checksum;
	uint32 index; /* of the page within its blob */
	uint64 blob_id;
} MtPageHead;

/* The index of a part file's first page, which describes the file. */
#define MT_PAGE_OF_LABEL PG_UINT32_MAX

static inline char *
mt_page_payload(Page page)
{
	return page + sizeof(MtPageHead);
}

static inline BlockNumber
mt_pages_for(uint64 size)
{
	return size == 0 ? 1 : (size - 1) / MT_BLOB_PAGE_BYTES + 1;
}

/* Complete a page whose first size bytes of payload are in place. */
extern void mt_page_seal(Page page, uint64 blob_id, uint32 index, Size size);

/* The payload need not follow the head in memory. */
extern bool mt_page_is_sound(const MtPageHead *head, const char *payload,
							 uint64 blob_id, uint32 index);

#endif
