/** Results as Markdown tables, which read well on a terminal too. */
import type { Dataset } from "./dataset.js";
import { type EngineName, engineNames, type Mode } from "./options.js";
import { chosenQueries, Results } from "./results.js";

export const titles: Record<EngineName, string> = {
	heap: "heap",
	mergetree: "mergetree",
	clickhouse: "ClickHouse",
	duckdb: "DuckDB",
};

export function figure(value: number | undefined): string {
	if (value === undefined || Number.isNaN(value)) return "-";
	return value.toFixed(value >= 100 ? 0 : value >= 10 ? 1 : 2);
}

/** The first row is the heading, and the first column holds labels. */
export function table(rows: string[][]): string {
	const [heading = [], ...body] = rows;
	const widths = heading.map((_, i) => Math.max(3, ...rows.map((row) => row[i]?.length ?? 0)));
	const rule = widths.map((width, i) => "-".repeat(width - 1) + (i > 0 ? ":" : "-"));
	const pad = (cell: string, i: number) =>
		i > 0 ? cell.padStart(widths[i] ?? 0) : cell.padEnd(widths[i] ?? 0);
	return [heading, rule, ...body].map((row) => `| ${row.map(pad).join(" | ")} |`).join("\n");
}

export function workloadTable(dataset: Dataset, mode: Mode): string {
	const queries = chosenQueries(dataset);
	const all = engineNames.map((engine) => new Results(dataset, engine, mode));
	const ours = new Results(dataset, "mergetree", mode);
	const clickhouse = new Results(dataset, "clickhouse", mode);
	const peers = [clickhouse, new Results(dataset, "duckdb", mode)];
	const row = (label: string, measure: (results: Results) => number | undefined) => [
		label,
		...all.map((results) => figure(measure(results))),
		...peers.map((peer) => figure((measure(ours) ?? Number.NaN) / (measure(peer) ?? Number.NaN))),
	];
	return table([
		[
			dataset.name,
			...engineNames.map((engine) => titles[engine]),
			...peers.map((peer) => `÷ ${titles[peer.engine]}`),
		],
		...queries.map((n) => row(`query ${n}, ms`, (r) => r.timings.read()?.[n]?.milliseconds)),
		row("score", (r) => r.score(clickhouse, queries)),
		row("load, s", (r) => r.load.read()?.seconds),
		row("size, MB", (r) => (r.load.read()?.bytes ?? Number.NaN) / 1e6),
	]);
}

export function problems(dataset: Dataset, engine: EngineName, mode: Mode): string[] {
	const timings = new Results(dataset, engine, mode).timings.read();
	return chosenQueries(dataset).flatMap((n) => {
		const problem = timings?.[n]?.problem;
		return problem ? [`${titles[engine]}, ${dataset.name} ${n}: ${problem}`] : [];
	});
}

export function uncheckedQueries(dataset: Dataset, mode: Mode): number[] {
	const timings = new Results(dataset, "mergetree", mode).timings.read();
	return chosenQueries(dataset).filter((n) => timings?.[n]?.checked === false);
}
