/*
 * compress.c
 *		Call lz4 and zstd.
 */
#include "compat.h"

#include <lz4.h>
#include <lz4hc.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "column/codec/compress.h"

#define DEFAULT_ZSTD_LEVEL 1

/* No input to either method expands by more than these. */
#define MAX_LZ4_RATIO 256
#define MAX_ZSTD_RATIO 32768

/* They last as long as the process. */
static ZSTD_CCtx *zstd_compressor;
static ZSTD_DCtx *zstd_decompressor;

pg_noreturn static void
zstd_out_of_memory(void)
{
	ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
					errdetail("Failed while allocating a zstd context.")));
}

static Size
compress_zstd(int level, const char *bytes, Size size, char *dest, Size capacity)
{
	if (zstd_compressor == NULL && (zstd_compressor = ZSTD_createCCtx()) == NULL)
		zstd_out_of_memory();

	Size result = ZSTD_compressCCtx(zstd_compressor, dest, capacity, bytes, size,
									level == 0 ? DEFAULT_ZSTD_LEVEL : level);

	if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
		zstd_out_of_memory();
	return ZSTD_isError(result) ? 0 : result;
}

Size
mt_compress(MtCompression method, int level, const char *bytes, Size size, char *dest,
			Size capacity)
{
	if (method == MT_COMPRESS_ZSTD)
		return compress_zstd(level, bytes, size, dest, capacity);
	if (size > LZ4_MAX_INPUT_SIZE)
		return 0;
	if (level >= LZ4HC_CLEVEL_MIN)
		return LZ4_compress_HC(bytes, dest, (int) size, (int) capacity, level);
	return LZ4_compress_default(bytes, dest, (int) size, (int) capacity);
}

Size
mt_get_expanded_size(MtBytesIn *in, MtCompression method)
{
	Size size = mt_get_unsigned(in);
	Size stored = in->end - in->next;

	if (size > PG_INT32_MAX || stored > size ||
		size > stored * (method == MT_COMPRESS_LZ4 ? MAX_LZ4_RATIO : MAX_ZSTD_RATIO))
		mt_input_damaged(in, "A compressed block has an impossible size.");
	return size;
}

void
mt_decompress(MtBytesIn *in, MtCompression method, char *dest, Size size)
{
	Size stored = in->end - in->next;
	const char *bytes = mt_get_bytes(in, stored);
	Size result;

	if (method == MT_COMPRESS_LZ4)
		result = LZ4_decompress_safe(bytes, dest, (int) stored, (int) size);
	else
	{
		if (zstd_decompressor == NULL &&
			(zstd_decompressor = ZSTD_createDCtx()) == NULL)
			zstd_out_of_memory();
		result = ZSTD_decompressDCtx(zstd_decompressor, dest, size, bytes, stored);
	}
	if (result != size)
		mt_input_damaged(in, "A block does not decompress.");
}
