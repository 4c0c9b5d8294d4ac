/** Loads a dataset into one engine and times its queries. */
import type { Dataset } from "./dataset.js";
import { type Answer, difference, type Engine } from "./engine.js";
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

interface Run {
	answer: Answer;
	milliseconds: number;
}

async function warmRun(engine: Engine, sql: string): Promise<Run> {
	const answer = await engine.query(sql);
	return { answer, milliseconds: await bestTime(() => engine.query(sql)) };
}

/** One run in an engine that has just started, with none of its data in memory. */
async function coldRun(engine: Engine, sql: string): Promise<Run> {
	try {
		await engine.query("SELECT 1");
		run("vmtouch", "-eq", engine.path);
		const start = performance.now();
		const answer = await engine.query(sql);
		return { answer, milliseconds: performance.now() - start };
	} finally {
		await engine.close();
	}
}

async function timeQueries(
	dataset: Dataset,
	results: Results,
	measure: (sql: string, n: number) => Promise<Run>,
): Promise<void> {
	const queries = dataset.statements("queries.sql", results.engine);
	const timings = results.timings.read() ?? {};
	const answers = results.heapAnswers.read() ?? {};
	progress(`${dataset.id}: timing ${results.engine}`);
	for (const n of chosenQueries(dataset)) {
		try {
			const { answer, milliseconds } = await measure(queries[n - 1] ?? "", n);
			if (results.engine === "heap") {
				answers[n] = answer;
				results.heapAnswers.write(answers);
			}
			const expected = answers[n];
			timings[n] = {
				milliseconds,
				problem: expected && difference(expected, answer),
				checked: Boolean(expected),
			};
		} catch (error) {
			timings[n] = { problem: String(error).slice(0, 300) };
		}
		results.timings.write(timings);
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
		if (mode !== "cold") {
			await timeQueries(dataset, results, async (sql, n) => {
				const result = await warmRun(engine, sql);
				if (options.explain || options.profile) {
					console.log(`\n-- ${dataset.name} ${n}: ${sql.slice(0, 400)}`);
					await engine.inspect?.(sql);
				}
				return result;
			});
		}
	} finally {
		await engine.close();
	}
	if (mode === "cold") {
		await timeQueries(dataset, results, async (sql) =>
			coldRun(await open(name, dataset, mode), sql),
		);
	}
}
