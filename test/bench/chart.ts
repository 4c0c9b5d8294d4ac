/** The scores as a bar chart in SVG. */
import type { Dataset } from "./dataset.js";
import type { EngineName, Mode } from "./options.js";
import { figure, titles } from "./report.js";
import { chosenQueries, Results } from "./results.js";

const colours: [EngineName, string][] = [
	["mergetree", "#1f6feb"],
	["duckdb", "#8c959f"],
	["clickhouse", "#8c959f"],
	["heap", "#c4cad1"],
];

const width = 720;
const barsLeft = 210;
const longestBar = 430;
const rowHeight = 20;
const groupHeight = colours.length * rowHeight + 16;
const headingHeight = 62;

function text(x: number, y: number, content: string, attributes = ""): string {
	return `<text x="${x}" y="${y}" ${attributes}>${content}</text>`;
}

/** A bar too long for the scale is drawn to the edge, with a break in it. */
function bar(y: number, engine: EngineName, colour: string, score: number, scale: number): string {
	const length = Math.min(Math.round((score / scale) * longestBar), longestBar);
	const weight = engine === "mergetree" ? 'font-weight="600"' : "";
	const gap = `<path d="M${barsLeft + length - 24} ${y + 16}l6 -17" stroke="#fff" stroke-width="5"/>`;
	return [
		text(barsLeft - 8, y + 12, titles[engine], `text-anchor="end" ${weight}`),
		`<rect x="${barsLeft}" y="${y}" width="${length}" height="15" rx="2" fill="${colour}"/>`,
		score > scale ? gap : "",
		text(barsLeft + length + 6, y + 12, `${figure(score)}×`, weight),
	].join("");
}

export function chart(datasets: Dataset[], mode: Mode): string {
	const score = (dataset: Dataset, engine: EngineName) =>
		new Results(dataset, engine, mode).score(
			new Results(dataset, "clickhouse", mode),
			chosenQueries(dataset),
		);
	const columnStores = colours.filter(([engine]) => engine !== "heap");
	const scale =
		1.25 * Math.max(1, ...datasets.flatMap((d) => columnStores.map(([e]) => score(d, e) ?? 0)));

	const groups = datasets.flatMap((dataset, group) => {
		const top = headingHeight + group * groupHeight;
		return [
			text(16, top + 12, dataset.name, 'font-weight="600"'),
			text(16, top + 30, `${dataset.rows / 1e6}M rows`, 'fill="#59636e"'),
			text(16, top + 46, `${chosenQueries(dataset).length} queries`, 'fill="#59636e"'),
			...colours.flatMap(([engine, colour], row) => {
				const value = score(dataset, engine);
				return value ? [bar(top + row * rowHeight, engine, colour, value, scale)] : [];
			}),
		];
	});
	const height = headingHeight + datasets.length * groupHeight;
	return [
		`<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="13" fill="#1f2328">`,
		`<rect width="${width}" height="${height}" rx="6" fill="#fff"/>`,
		text(16, 26, "Query time relative to ClickHouse", 'font-size="16" font-weight="600"'),
		text(16, 44, "Geometric mean over each workload. Shorter is faster.", 'fill="#59636e"'),
		...groups,
		"</svg>\n",
	].join("\n");
}
