/*
 * layers.c
 *		Group a scan's sources, and cut the groups at evenly spaced marks.
 */
#include "compat.h"

#include "table/read/layers.h"

/* Each source may have a granule on a cut, which both sides must decode. */
#define GRANULES_PER_SOURCE 6
#define MIN_LAYER_GRANULES 16
#define WANTED_LAYERS 16

struct MtLayers
{
	MtScan *scan;
	MemoryContext context;
	MtSource **sources; /* group after group */
	int nsources;
	SortSupportData partition_order;
	uint64 next_unit; /* of a serial scan */

	/* The current group, whose layers are numbered from first_unit. */
	int begin;
	int end;
	uint64 first_unit;
	int nlayers;
	int stride;
	bool has_candidates;
	MtKeyRef *cuts; /* nlayers + 1; made on first use */
};

static int
compare_partitions(const MtSource *a, const MtSource *b, MtLayers *layers)
{
	if (!layers->scan->by_partition)
		return 0;
	return ApplySortComparator(a->partition, a->partition_is_null, b->partition,
							   b->partition_is_null, &layers->partition_order);
}

static int
compare_sources(const void *a, const void *b, void *layers)
{
	const MtSource *x = *(MtSource *const *) a;
	const MtSource *y = *(MtSource *const *) b;
	int result = compare_partitions(x, y, layers);

	return result != 0 ? result : (x > y) - (x < y);
}

MtLayers *
mt_layers_create(MtScan *scan)
{
	MtLayers *layers = palloc0(sizeof(MtLayers));

	layers->scan = scan;
	layers->context = CurrentMemoryContext;
	layers->sources = (MtSource **) palloc(sizeof(MtSource *) * scan->nsources);
	for (int i = 0; i < scan->nsources; i++)
		if (scan->shared != NULL || scan->sources[i].search.nruns > 0)
			layers->sources[layers->nsources++] = &scan->sources[i];
	if (scan->by_partition && layers->nsources > 1)
	{
		mt_key_sort_support(scan->schema->partition, &layers->partition_order, false);
		qsort_arg((void *) layers->sources, layers->nsources, sizeof(MtSource *),
				  compare_sources, layers);
	}
	return layers;
}

static bool
next_group(MtLayers *layers)
{
	MtSource **sources = layers->sources;
	int64 ngranules = 0;

	if (layers->end == layers->nsources)
		return false;
	layers->first_unit += layers->nlayers;
	layers->begin = layers->end;
	layers->has_candidates = false;
	layers->cuts = NULL;
	do
	{
		ngranules += sources[layers->end]->ngranules;
		layers->has_candidates |= sources[layers->end]->search.nruns > 0;
	} while (++layers->end < layers->nsources &&
			 compare_partitions(sources[layers->begin], sources[layers->end], layers) ==
				 0);

	int64 stride = Min((int64) GRANULES_PER_SOURCE * (layers->end - layers->begin),
					   ngranules / WANTED_LAYERS);

	layers->stride = (int) Max(stride, MIN_LAYER_GRANULES);
	layers->nlayers = 1;
	if (layers->scan->shared != NULL && ngranules > 0)
		layers->nlayers += (int) ((ngranules - 1) / layers->stride);
	return true;
}

static int
compare_cuts(const void *a, const void *b, void *order)
{
	const MtKeyRef *x = a;
	const MtKeyRef *y = b;

	return mt_key_compare(order, x->keys, x->row, y->keys, y->row);
}

static MtKeyRef *
make_cuts(const MtLayers *layers)
{
	MtKeyRef *cuts = MemoryContextAllocZero(layers->context,
											sizeof(MtKeyRef) * (layers->nlayers + 1));
	int ncuts = 1;
	int granule = layers->stride;

	for (int s = layers->begin; s < layers->end && ncuts < layers->nlayers; s++)
	{
		MtSource *source = layers->sources[s];

		for (; granule < source->ngranules; granule += layers->stride)
			cuts[ncuts++] =
				(MtKeyRef){mt_source_marks(layers->scan, source), 2 * granule};
		granule -= source->ngranules;
	}
	qsort_arg(cuts + 1, ncuts - 1, sizeof(MtKeyRef), compare_cuts, layers->scan->order);
	return cuts;
}

bool
mt_layers_next(MtLayers *layers, MtLayer *layer)
{
	MtReaderShared *shared = layers->scan->shared;
	uint64 unit;

	do
	{
		unit = shared != NULL ? pg_atomic_fetch_add_u64(&shared->next_unit, 1)
							  : layers->next_unit++;
		while (unit >= layers->first_unit + layers->nlayers)
			if (!next_group(layers))
				return false;
	} while (!layers->has_candidates);

	int index = (int) (unit - layers->first_unit);

	if (layers->scan->backward)
		index = layers->nlayers - 1 - index;
	if (layers->cuts == NULL)
		layers->cuts = make_cuts(layers);
	*layer = (MtLayer){layers->sources + layers->begin, layers->end - layers->begin,
					   layers->cuts[index], layers->cuts[index + 1]};
	return true;
}
