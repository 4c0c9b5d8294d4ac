/** Loads a dataset into one engine and times its queries. */
import type { Dataset } from "./dataset.js";
import { difference, type Engine } from "./engine.js";
import { type EngineName, type Mode, options } from "./options.js";
import { Postgres } from "./postgres.js";
import { chosenQueries, isPostgres, Results } from "./results.js";
import { bestTime, milliseconds, progress, run } from "./util.js";

export async function open(name: EngineName, dataset: Dataset, mode: Mode): Promise<Engine> {
	if (isPostgres(name)) return new Postgres(name, dataset, mode);
	// The peers' libraries are slow to load, so only a run that needs them does.
	return name === "clickhouse"
		? new (await import("./clickhouse.js")).ClickHouse(dataset)
		: new (await import("./duckdb.js")).DuckDB(dataset);
}

async function load(engine: Engine, dataset: Dataset, results: Results): Promise<void> {
	results.load.write(undefined);
	results.timings.write(undefined);
	await engine.reset();
	run("sync", "--file-system", dataset.directory);

	let seconds = 0;
	for (const table of dataset.tables) {
		const time = await milliseconds(() => engine.load(table));
		if (table.orderBy) seconds += time / 1000;
	}
	for (const view of dataset.statements("views.sql", results.engine)) await engine.query(view);
	await engine.settle();

	let bytes = 0;
	for (const table of dataset.largeTables) bytes += await engine.bytes(table);
	results.load.write({ version: await engine.version(), seconds, bytes });
}

async function timeQueries(engine: Engine, dataset: Dataset, results: Results): Promise<void> {
	const queries = dataset.statements("queries.sql", results.engine);
	const timings = results.timings.read() ?? {};
	const answers = results.heapAnswers.read() ?? {};
	for (const n of chosenQueries(dataset)) {
		const sql = queries[n - 1] ?? "";
		try {
			const answer = await engine.query(sql);
			if (results.engine === "heap") {
				answers[n] = answer;
				results.heapAnswers.write(answers);
			}
			const expected = answers[n];
			timings[n] = {
				milliseconds: await bestTime(() => engine.query(sql)),
				problem: expected && difference(expected, answer),
				checked: Boolean(expected),
			};
		} catch (error) {
			timings[n] = { problem: String(error).slice(0, 300) };
		}
		results.timings.write(timings);
		if ((options.explain || options.profile) && timings[n].milliseconds) {
			console.log(`\n-- ${dataset.name} ${n}: ${sql.slice(0, 400)}`);
			await engine.inspect?.(sql);
		}
	}
}

export async function race(name: EngineName, dataset: Dataset, mode: Mode): Promise<void> {
	const results = new Results(dataset, name, mode);
	const engine = await open(name, dataset, mode);
	try {
		if (options.reload || !results.load.read()) {
			progress(`${dataset.id}: loading ${name}`);
			await load(engine, dataset, results);
		}
		progress(`${dataset.id}: timing ${name}`);
		await timeQueries(engine, dataset, results);
	} finally {
		await engine.close();
	}
}
