/** Measurements, kept on disk so that one engine can run against the others' times. */
import { join } from "node:path";
import type { Dataset } from "./dataset.js";
import type { Answer } from "./engine.js";
import { type EngineName, inBenchDirectory, type Mode, options } from "./options.js";
import { databaseName } from "./postgres.js";
import { geometricMean, readJson, writeJson } from "./util.js";

export interface Load {
	version: string;
	seconds: number;
	bytes: number;
}

export interface Timing {
	milliseconds?: number;
	/** An error, or how the answer differs from heap's. */
	problem?: string;
	/** Whether there was an answer of heap's to compare with. */
	checked?: boolean;
}

/** One JSON file. */
export class Stored<T> {
	constructor(private readonly path: string) {}

	read(): T | undefined {
		return readJson<T>(this.path);
	}

	write(value: T | undefined): void {
		writeJson(this.path, value ?? null);
	}
}

export function isPostgres(engine: EngineName): engine is "heap" | "mergetree" {
	return engine === "heap" || engine === "mergetree";
}

/** Settings and collations are PostgreSQL's: the peers always have the same. */
export function modeOf(engine: EngineName, mode: Mode): Mode {
	return isPostgres(engine) || mode === "cold" ? mode : "tuned";
}

export class Results {
	readonly load: Stored<Load>;
	readonly timings: Stored<Record<number, Timing>>;
	readonly heapAnswers: Stored<Record<number, Answer>>;

	constructor(
		dataset: Dataset,
		readonly engine: EngineName,
		wantedMode: Mode,
	) {
		const mode = modeOf(engine, wantedMode);
		const database = databaseName(dataset, mode);
		// Results lie beside the data that they describe, and are deleted with it.
		const home = {
			heap: inBenchDirectory("heap"),
			mergetree: inBenchDirectory(`mergetree-${options.checkout}`),
			clickhouse: dataset.directory,
			duckdb: dataset.directory,
		}[engine];
		const stem = join(home, "results", `${engine}-${database}`);
		this.load = new Stored(`${stem}-load.json`);
		this.timings = new Stored(`${stem}-${mode}-${options.cores}-cores.json`);
		this.heapAnswers = new Stored(join(dataset.directory, "results", `${database}-answers.json`));
	}

	/** The geometric mean of time ÷ `base`'s time, if both ran all of `queries`. */
	score(base: Results, queries: number[]): number | undefined {
		const [mine, theirs] = [this.timings.read(), base.timings.read()];
		const ratios = queries.map(
			(n) => (mine?.[n]?.milliseconds ?? Number.NaN) / (theirs?.[n]?.milliseconds ?? Number.NaN),
		);
		return geometricMean(ratios) || undefined;
	}
}

/** The numbers, from 1, of the queries that QUERY picks. */
export function chosenQueries(dataset: Dataset): number[] {
	const all = dataset.statements("queries.sql", "heap").map((_, i) => i + 1);
	return options.queries.length > 0 ? all.filter((n) => options.queries.includes(n)) : all;
}
