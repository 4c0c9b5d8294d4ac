/*
 * layers.c
 *		Group a scan's inputs, and cut the groups at evenly spaced marks.
 */
#include "compat.h"

#include "table/read/layers.h"

/* Each input may have a granule on a cut, which both sides must decode. */
#define GRANULES_PER_INPUT 4
#define MIN_LAYER_GRANULES 16
struct MtLayers
{
	MtScan *scan;
	MemoryContext context;
	MtScanInput **inputs; /* group after group */
	int ninputs;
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
compare_partitions(const MtScanInput *a, const MtScanInput *b, MtLayers *layers)
{
	if (!layers->scan->by_partition)
		return 0;
	return ApplySortComparator(a->partition, a->partition_is_null, b->partition,
							   b->partition_is_null, &layers->partition_order);
}

static int
compare_inputs(const void *a, const void *b, void *layers)
{
	const MtScanInput *x = *(MtScanInput *const *) a;
	const MtScanInput *y = *(MtScanInput *const *) b;
	int result = compare_partitions(x, y, layers);

	return result != 0 ? result : (x > y) - (x < y);
}

MtLayers *
mt_layers_create(MtScan *scan)
{
	MtLayers *layers = palloc0(sizeof(MtLayers));

	layers->scan = scan;
	layers->context = CurrentMemoryContext;
	layers->inputs = (MtScanInput **) palloc(sizeof(MtScanInput *) * scan->ninputs);
	for (int i = 0; i < scan->ninputs; i++)
		if (scan->shared != NULL || scan->inputs[i].search.nruns > 0)
			layers->inputs[layers->ninputs++] = &scan->inputs[i];
	if (scan->by_partition && layers->ninputs > 1)
	{
		mt_key_sort_support(scan->schema->partition, &layers->partition_order, false);
		qsort_arg((void *) layers->inputs, layers->ninputs, sizeof(MtScanInput *),
				  compare_inputs, layers);
	}
	return layers;
}

static bool
next_group(MtLayers *layers)
{
	MtScanInput **inputs = layers->inputs;
	int64 ngranules = 0;

	if (layers->end == layers->ninputs)
		return false;
	layers->first_unit += layers->nlayers;
	layers->begin = layers->end;
	layers->has_candidates = false;
	layers->cuts = NULL;
	do
	{
		ngranules += inputs[layers->end]->ngranules;
		layers->has_candidates |= inputs[layers->end]->search.nruns > 0;
	} while (++layers->end < layers->ninputs &&
			 compare_partitions(inputs[layers->begin], inputs[layers->end], layers) ==
				 0);

	layers->stride =
		Max(GRANULES_PER_INPUT * (layers->end - layers->begin), MIN_LAYER_GRANULES);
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
		MtScanInput *input = layers->inputs[s];

		for (; granule < input->ngranules; granule += layers->stride)
			cuts[ncuts++] =
				(MtKeyRef){mt_input_marks(layers->scan, input), 2 * granule};
		granule -= input->ngranules;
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
	*layer = (MtLayer){layers->inputs + layers->begin, layers->end - layers->begin,
					   layers->cuts[index], layers->cuts[index + 1]};
	return true;
}
