/** Writes, lookups and upkeep: the same statements on heap and on mergetree. */
import { setTimeout } from "node:timers/promises";
import { choices, options } from "./options.js";
import { settleMerges } from "./postgres.js";
import { figure, table } from "./report.js";
import { Server, settingsFor } from "./server.js";
import { Trial, trialDatabase } from "./trial.js";
import { bestTime, geometricMean, milliseconds, progress } from "./util.js";

const rows = options.rows ?? 4_000_000;

const columns = `id bigint, device int, taken_at timestamptz, kind text, level numeric(10, 2), n int`;

function readingsRow(id: string): string {
	return `${id}, ${id} % 1000, timestamptz '2026-01-01' + ${id} * interval '1 second',
		'kind ' || ${id} % 7, hashint8(${id}) % 100000 / 100.0, ${id} % 97`;
}

async function loadReadings(trial: Trial, name = "readings", count = rows): Promise<void> {
	await trial.createTable(name, columns, "device, id");
	await trial.session.run(
		`INSERT INTO ${name} SELECT ${readingsRow("i")} FROM generate_series(1::bigint, ${count}) i`,
	);
	await trial.settle();
}

const reports = [
	"SELECT kind, count(*), sum(level) FROM readings GROUP BY kind",
	"SELECT date_trunc('day', taken_at), avg(n) FROM readings GROUP BY 1",
	"SELECT count(*), max(level) FROM readings WHERE n < 10",
	"SELECT sum(level) FROM readings WHERE device BETWEEN 100 AND 199",
];

async function reportTime(trial: Trial): Promise<number> {
	const times: number[] = [];
	for (const sql of reports) {
		await trial.session.run(sql);
		times.push(await bestTime(() => trial.session.run(sql)));
	}
	return geometricMean(times);
}

function median(values: number[]): number {
	return [...values].sort((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
}

const insertScript = `\\set id random(1, 1000000000)
	INSERT INTO readings VALUES (${readingsRow(":id::bigint")});`;

/** Inserts beside a reader whose answer stays small, and returns the rate and its times. */
async function insertBesideReader(trial: Trial, clients: number) {
	const times: number[] = [];
	let running = true;
	const inserts = trial.rate(clients, insertScript).finally(() => {
		running = false;
	});
	const read = async () => {
		const sql = "SELECT count(*) FROM readings WHERE device = 7 AND id < 1000000";
		while (running) {
			times.push(await milliseconds(() => trial.session.run(sql)));
			await setTimeout(100);
		}
	};
	const [rate] = await Promise.all([inserts, read()]);
	const quarter = Math.ceil(times.length / 4);
	return { rate, first: median(times.slice(0, quarter)), last: median(times.slice(-quarter)) };
}

const activeParts = "SELECT count(*) FROM mergetree.parts WHERE active";
const megabytes = "SELECT pg_total_relation_size('readings') / 1e6";

const trials: Record<string, (trial: Trial) => Promise<void>> = {
	async inserts(trial) {
		for (const commit of ["on", "off"]) {
			await trial.session.run(`ALTER DATABASE ${trialDatabase} SET synchronous_commit = ${commit}`);
			for (const clients of [1, 8]) {
				const label = `${clients} writing, synchronous_commit ${commit}`;
				await trial.createTable("readings", columns, "device, id");
				const { rate, first, last } = await insertBesideReader(trial, clients);
				progress(
					`${label}: ${figure(rate)} rows/s; reader ${figure(first)} ms, then ${figure(last)}`,
				);
				trial.figures.set(`${label}: rows/s`, rate);
				trial.figures.set(`${label}: reader at first, ms`, first);
				trial.figures.set(`${label}: reader at last, ms`, last);
				const settling = await milliseconds(() => settleMerges(trial.session));
				trial.figures.set(`${label}: merges settle in, ms`, settling);
				await trial.measure(`${label}: active parts then`, activeParts);
				await trial.session.run("DROP TABLE readings");
			}
		}
	},

	async "small-statements"(trial) {
		const loop = (count: number, after: string) => `DO $$ BEGIN FOR i IN 1..${count} LOOP
			INSERT INTO readings VALUES (${readingsRow("i::bigint")}); ${after} END LOOP; END $$`;
		await trial.createTable("readings", columns, "device, id");
		await trial.time("5,000 one-row commits", loop(5000, "COMMIT;"));
		await trial.settle();
		await trial.measure("their size once settled, MB", megabytes);
		await trial.time(
			"5,000 inserts, each read back",
			loop(5000, "PERFORM FROM readings WHERE device = i % 1000 AND id = i; COMMIT;"),
		);
		await trial.time("1M one-row inserts in a transaction", loop(1_000_000, ""));
	},

	async "held-snapshot"(trial) {
		await loadReadings(trial, "readings", rows / 4);
		await trial.server.withSession(trialDatabase, async (holder) => {
			const answer = "SELECT (count(*), sum(level)) FROM readings";
			await holder.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
			const before = await holder.value(answer);
			const { rate, first, last } = await insertBesideReader(trial, 8);
			if ((await holder.value(answer)) !== before) throw new Error("the snapshot's answer changed");
			trial.figures.set("inserts under a held snapshot, rows/s", rate);
			trial.figures.set("a new reader at first, ms", first);
			trial.figures.set("a new reader at last, ms", last);
			await trial.measure("size while it is held, MB", megabytes);
		});
		await trial.settle();
		await trial.measure("size after it ends, MB", megabytes);
	},

	async "tpc-b"(trial) {
		await trial.session.run(
			`ALTER DATABASE ${trialDatabase} SET default_table_access_method = ${trial.method}`,
		);
		await trial.server.client("pgbench", trialDatabase, ["-iq", "-s10"]);
		await trial.settle();
		trial.figures.set("TPC-B, 8 clients, transactions/s", await trial.rate(8));
		await trial.require(
			"the balances are equal",
			`SELECT sum(delta) = ALL (SELECT sum(abalance) FROM pgbench_accounts
				UNION ALL SELECT sum(tbalance) FROM pgbench_tellers
				UNION ALL SELECT sum(bbalance) FROM pgbench_branches) FROM pgbench_history`,
		);
	},

	async lookups(trial) {
		const lookUp = async (label: string, name: string, count: number, condition: string) => {
			const script = `\\set id random(1, ${count})\n\\set device :id % 1000
				SELECT * FROM ${name} WHERE ${condition};`;
			trial.figures.set(`lookup by ${label}, µs`, 1e6 / (await trial.rate(1, script)));
		};
		const bySortKey = "device = :device AND id = :id";
		await loadReadings(trial, "few", rows / 10);
		await loadReadings(trial);
		await lookUp(`sort key in ${rows / 10} rows`, "few", rows / 10, bySortKey);
		await lookUp(`sort key in ${rows} rows`, "readings", rows, bySortKey);
		await trial.time("ADD PRIMARY KEY", "ALTER TABLE readings ADD PRIMARY KEY (id)");
		await lookUp("primary key", "readings", rows, "id = :id");
	},

	async changes(trial) {
		await loadReadings(trial);
		trial.figures.set("reports, ms", await reportTime(trial));
		await trial.time("UPDATE of a scattered 1%", "UPDATE readings SET level = 0 WHERE n = 50");
		trial.figures.set("reports straight after it, ms", await reportTime(trial));
		await trial.settle();
		trial.figures.set("reports once settled, ms", await reportTime(trial));
		await trial.time(`UPDATE of ${rows / 4} rows`, "UPDATE readings SET n = 0 WHERE id % 4 = 0");
		await trial.settle();
		await trial.time(`DELETE of ${rows / 4} rows`, "DELETE FROM readings WHERE id % 4 = 1");
	},

	async spilling(trial) {
		await loadReadings(trial);
		const queries = {
			join: "SELECT sum(a.level * b.n) FROM readings a JOIN readings b ON b.taken_at = a.taken_at",
			"GROUP BY":
				"SELECT max(s) FROM (SELECT sum(level) s FROM readings GROUP BY hashint8(id % 2000000)) g",
		};
		for (const [label, sql] of Object.entries(queries)) {
			const time = async (workMem: string) => {
				await trial.session.run(`SET work_mem = '${workMem}'`, sql);
				return bestTime(() => trial.session.run(sql));
			};
			const inMemory = await time("4GB");
			trial.figures.set(`${label}: in memory, ms`, inMemory);
			for (const workMem of ["4MB", "1MB"]) {
				trial.figures.set(`${label}: work_mem ${workMem} ÷ that`, (await time(workMem)) / inMemory);
			}
		}
	},

	async upkeep(trial) {
		await loadReadings(trial);
		const dashboard = `${reports.join(";\n")};`;
		for (const clients of [1, 8]) {
			const rate = await trial.rate(clients, dashboard);
			trial.figures.set(`prepared reports/s, ${clients} reading`, rate * reports.length);
		}
		await trial.time("ANALYZE", "ANALYZE readings");
		await trial.time("COPY TO", "COPY readings TO '/dev/null'");
		await trial.time(
			"a cursor over every row",
			"DO $$ DECLARE r record; BEGIN FOR r IN SELECT * FROM readings LOOP END LOOP; END $$",
		);
		const dump = () => trial.server.client("pg_dump", trialDatabase, ["-f/dev/null", "--no-sync"]);
		trial.figures.set("pg_dump, ms", await milliseconds(dump));
		await trial.time("CREATE INDEX", "CREATE INDEX ON readings (taken_at)");
		await trial.time("VACUUM FULL", "VACUUM FULL readings");
	},
};

async function runTrial(server: Server, name: string, method: Trial["method"]): Promise<Trial> {
	progress(`${name}: ${method}`);
	await server.administer(
		`DROP DATABASE IF EXISTS ${trialDatabase}`,
		`CREATE DATABASE ${trialDatabase}`,
	);
	const trial = await server.withSession(trialDatabase, async (session) => {
		const trial = new Trial(method, server, session);
		await session.run("CREATE EXTENSION mergetree");
		await trials[name]?.(trial);
		return trial;
	});
	await server.administer(`DROP DATABASE ${trialDatabase}`);
	return trial;
}

export async function operations(): Promise<void> {
	const server = new Server("mergetree", settingsFor(options.modes[0] ?? "tuned"));
	for (const name of choices("TRIAL", Object.keys(trials))) {
		const heap = await runTrial(server, name, "heap");
		const ours = await runTrial(server, name, "mergetree");
		const lines = [...ours.figures].map(([label, value]) => {
			const base = heap.figures.get(label) || Number.NaN;
			return [label, figure(base), figure(value), figure(value / base)];
		});
		console.log(`\n${table([[name, "heap", "mergetree", "÷ heap"], ...lines])}\n`);
	}
	server.stop();
}
