/** The benchmark's commands. docs/benchmarks.md has the method and the settings. */
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { advice } from "./advice.js";
import { chart } from "./chart.js";
import { Dataset } from "./dataset.js";
import { operations } from "./operations.js";
import { engineNames, type Mode, options } from "./options.js";
import { partitioning } from "./partitioning.js";
import { databaseName } from "./postgres.js";
import { race } from "./race.js";
import { problems, uncheckedQueries, workloadTable } from "./report.js";
import { isPostgres, modeOf } from "./results.js";
import { Server, settingsFor } from "./server.js";
import { progress } from "./util.js";

/** Prints what is stored, whichever run measured it. */
function printResults(dataset: Dataset, mode: Mode): void {
	console.log(`\n${dataset.rows} rows, seed ${options.seed}, ${mode} mode`);
	console.log(`${workloadTable(dataset, mode)}\n`);
	for (const engine of options.engines) {
		for (const problem of problems(dataset, engine, mode)) {
			console.log(problem);
			if (isPostgres(engine)) process.exitCode = 1;
		}
	}
	const unchecked = uncheckedQueries(dataset, mode);
	if (unchecked.length > 0) console.log(`Not checked, as heap has not run: ${unchecked}`);
}

function drawChart(): void {
	mkdirSync(dirname(options.chart), { recursive: true });
	writeFileSync(options.chart, chart(Dataset.chosen(), options.modes[0] ?? "tuned"));
	progress(`The chart is in ${options.chart}`);
}

async function reports(): Promise<void> {
	// Heap goes first, because the others are checked against it.
	const engines = engineNames.filter((engine) => options.engines.includes(engine));
	for (const dataset of Dataset.chosen()) {
		await dataset.generate();
		for (const mode of options.modes) {
			for (const engine of engines) {
				const first = options.modes.find((m) => modeOf(engine, m) === modeOf(engine, mode));
				if (mode === first) await race(engine, dataset, mode);
			}
			printResults(dataset, mode);
		}
	}
	drawChart();
}

async function results(): Promise<void> {
	for (const dataset of Dataset.chosen()) {
		for (const mode of options.modes) printResults(dataset, mode);
	}
	drawChart();
}

async function psql(): Promise<void> {
	const [dataset] = Dataset.chosen();
	const [mode] = options.modes;
	if (!dataset || !mode) return;
	const kind = options.engines.includes("mergetree") ? "mergetree" : "heap";
	const server = new Server(kind, settingsFor(mode));
	progress(`postmaster ${server.pid}, socket in ${server.directory}`);
	await server.client("psql", databaseName(dataset, mode), [], true);
	server.stop();
}

const commands: Record<string, () => Promise<void>> = {
	reports,
	results,
	operations,
	partitioning,
	advice,
	psql,
};

// The server must be able to read the files, and must be stopped on a signal.
process.umask(0o022);
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit(130));
for (const name of Object.keys(process.env)) if (/^PG[A-Z]/.test(name)) delete process.env[name];

const command = commands[process.argv[2] ?? ""];
if (!command) throw new Error(`usage: main.ts ${Object.keys(commands).join("|")}`);
await command();
