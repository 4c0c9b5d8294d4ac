/** How the options that `advise` picks for heap tables compare with the workload's own. */
import { Dataset } from "./dataset.js";
import { Postgres } from "./postgres.js";
import { figure, table } from "./report.js";
import { bestTime, geometricMean, literal, progress } from "./util.js";

/** Makes the workload's tables and views, as `method` stores them. */
async function load(engine: Postgres, dataset: Dataset, method: "heap" | "mergetree") {
	await engine.reset();
	for (const each of dataset.tables) await engine.load(each, method);
	for (const view of dataset.statements("views.sql", method)) await engine.query(view);
	await engine.settle();
}

async function values(engine: Postgres, sql: string): Promise<string[]> {
	return (await engine.query(sql)).values?.rows.map(([value]) => value ?? "") ?? [];
}

/** Converts a table as advised, and returns the options. */
async function convert(engine: Postgres, name: string): Promise<string> {
	// Heap's index is on the workload's sort key, which would give the answer away.
	const indexes = `SELECT indexrelid::regclass FROM pg_index WHERE indrelid = ${literal(name)}::regclass`;
	for (const index of await values(engine, indexes)) await engine.query(`DROP INDEX ${index}`);

	const [statement = ""] = await values(
		engine,
		`SELECT value FROM mergetree.advise(${literal(name)}) WHERE item = 'statement'`,
	);
	await engine.query(statement);
	return `${name} ${statement.slice(statement.indexOf("("), -1)}`;
}

async function timeQueries(engine: Postgres, queries: string[]): Promise<number[]> {
	const times: number[] = [];
	for (const sql of queries) {
		await engine.query(sql);
		times.push(await bestTime(() => engine.query(sql)));
	}
	return times;
}

export async function advice(): Promise<void> {
	const lines = [["workload", "own options, ms", "advised, ms", "advised ÷ own", "worst query"]];
	for (const dataset of Dataset.chosen("advised")) {
		await dataset.generate();
		const queries = dataset.statements("queries.sql", "mergetree");
		const preload = "shared_preload_libraries=mergetree,pg_stat_statements";
		const engine = new Postgres("mergetree", dataset, "tuned", [preload]);

		progress(`${dataset.id}: querying heap tables`);
		await load(engine, dataset, "heap");
		await engine.query("CREATE EXTENSION pg_stat_statements");
		for (const sql of queries) await engine.query(sql);
		for (const { name } of dataset.largeTables) console.log(await convert(engine, name));
		await engine.settle();
		const advised = await timeQueries(engine, queries);

		progress(`${dataset.id}: timing its own options`);
		await load(engine, dataset, "mergetree");
		const own = await timeQueries(engine, queries);
		await engine.reset();
		await engine.close();

		const ratios = advised.map((time, i) => time / (own[i] ?? Number.NaN));
		const worst = Math.max(...ratios);
		lines.push([
			dataset.name,
			...[own, advised, ratios].map((each) => figure(geometricMean(each))),
			`${ratios.indexOf(worst) + 1}: ${figure(worst)}`,
		]);
	}
	console.log(`\n${table(lines)}`);
}
