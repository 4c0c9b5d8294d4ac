/** What a partition key costs the 1,000-pair queries of `stock`, here and in ClickHouse. */
import { Dataset } from "./dataset.js";
import { options } from "./options.js";
import { open } from "./race.js";
import { figure, table, titles } from "./report.js";
import { bestTime, progress } from "./util.js";

/** In mergetree's spelling and in ClickHouse's. */
const keys = [
	{},
	{ mergetree: "supplier_id % 100", clickhouse: "supplier_id % 100" },
	{ mergetree: "supplier_id / 2000", clickhouse: "intDiv(supplier_id, 2000)" },
];

export async function partitioning(): Promise<void> {
	const dataset = new Dataset("stock", "partitioned");
	await dataset.generate();
	const lines = [
		["engine, partition key", "query", "loaded, ms", "merged, ms", "granules read, merged"],
	];
	for (const name of ["mergetree", "clickhouse"] as const) {
		if (!options.engines.includes(name)) continue;
		const [literals = "", subquery = ""] = dataset.statements("queries.sql", name);
		for (const key of keys) {
			const label = `${titles[name]}, ${key[name] ?? "none"}`;
			progress(label);
			const engine = await open(name, dataset, "tuned");
			await engine.reset();
			for (const each of dataset.tables) {
				await engine.load({ ...each, partitionBy: each.orderBy && key[name] });
			}
			if (name === "mergetree") await engine.query("ANALYZE");
			const time = async (sql: string) => {
				await engine.query(sql);
				return figure(await bestTime(() => engine.query(sql)));
			};
			const loaded = { literals: await time(literals), subquery: await time(subquery) };
			await engine.query(
				name === "mergetree"
					? "SELECT mergetree.optimize('stock', final => true)"
					: "OPTIMIZE TABLE stock FINAL",
			);
			for (const [form, sql] of [
				["literals", literals],
				["subquery", subquery],
			] as const) {
				const granules = String(await engine.granulesRead?.(sql));
				lines.push([label, form, loaded[form], await time(sql), granules]);
			}
			await engine.close();
		}
	}
	console.log(table(lines));
}
