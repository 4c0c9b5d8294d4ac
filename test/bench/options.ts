/** The benchmark's settings, which `make bench NAME=value` passes as environment. */
import { availableParallelism } from "node:os";
import { basename, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const engineNames = ["heap", "mergetree", "clickhouse", "duckdb"] as const;
export type EngineName = (typeof engineNames)[number];

export const modes = ["tuned", "default", "icu", "cold"] as const;
export type Mode = (typeof modes)[number];

function words(name: string): string[] {
	return (process.env[name] ?? "").split(/[\s,]+/).filter(Boolean);
}

/** The values that setting `name` picks out of `allowed`, or else `fallback`. */
export function choices<T extends string>(
	name: string,
	allowed: readonly T[],
	fallback = allowed,
): readonly T[] {
	const chosen = words(name).map((word) => {
		const known = allowed.find((value) => value === word);
		if (!known) throw new Error(`${name}=${word}: choose from ${allowed.join(", ")}`);
		return known;
	});
	return chosen.length > 0 ? chosen : fallback;
}

function positive(name: string, text: string): number {
	if (!/^[1-9]\d*$/.test(text)) throw new Error(`${name}=${text}: not a positive integer`);
	return Number(text);
}

function optionalNumber(name: string): number | undefined {
	const text = process.env[name];
	return text ? positive(name, text) : undefined;
}

/** "1-3,7" is 1, 2, 3 and 7. */
function ranges(name: string): number[] {
	return words(name).flatMap((word) => {
		const [first = 0, last = first] = word.split("-").map((end) => positive(name, end));
		return Array.from({ length: last - first + 1 }, (_, i) => first + i);
	});
}

export const top = resolve(fileURLToPath(import.meta.url), "../../..");

export const options = {
	directory: resolve(process.env.BENCH_DIR || "/var/tmp/mergetree-bench"),
	/** Checkouts share data and peers, but each has its own mergetree server. */
	checkout: process.env.BENCH_NAME || basename(top),
	engines: choices("ENGINE", engineNames),
	modes: choices("MODE", modes, ["tuned"]),
	queries: ranges("QUERY"),
	rows: optionalNumber("ROWS"),
	seed: optionalNumber("SEED") ?? 1,
	/** How long each rate is measured for. */
	seconds: optionalNumber("DURATION") ?? 10,
	/** PostgreSQL gives up on a query after this many seconds. */
	timeout: optionalNumber("TIMEOUT") ?? 300,
	chart: resolve(top, process.env.CHART || "results/benchmark.svg"),
	reload: Boolean(process.env.RELOAD),
	explain: Boolean(process.env.EXPLAIN),
	profile: Boolean(process.env.PROFILE),
	settings: (process.env.SET ?? "").split(/\s+/).filter(Boolean),
	cores: availableParallelism(),
};

export function inBenchDirectory(...path: string[]): string {
	return join(options.directory, ...path);
}
