/** Heap and mergetree. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import pg from "pg";
import { columnList, type Dataset, newestRows, type Table } from "./dataset.js";
import type { Answer, Engine } from "./engine.js";
import { type Mode, options } from "./options.js";
import { Server, type Session, settingsFor } from "./server.js";
import { literal, progress, run, settle } from "./util.js";

const floatTypes: number[] = [pg.types.builtins.FLOAT4, pg.types.builtins.FLOAT8];

export function databaseName(dataset: Dataset, mode: Mode): string {
	return `${dataset.id}${dataset.variant}${mode === "icu" ? "_icu" : ""}`;
}

export function settleMerges(session: Session): Promise<void> {
	const unsettled = `
		SELECT (SELECT count(*) FROM mergetree.partitions WHERE merge_state <> 'nothing_to_merge')
			 + (SELECT count(*) FROM mergetree.tables WHERE retired_bytes > 0)`;
	return settle(async () => ({
		merges: Number(await session.value(unsettled)),
		parts: Number(await session.value("SELECT count(*) FROM mergetree.parts WHERE active")),
	}));
}

export class Postgres implements Engine {
	private readonly server: Server;
	private readonly database: string;
	private connection?: Session;

	constructor(
		private readonly method: "heap" | "mergetree",
		private readonly dataset: Dataset,
		private readonly mode: Mode,
		settings: string[] = [],
	) {
		this.server = new Server(method, [...settingsFor(mode), ...settings]);
		this.database = databaseName(dataset, mode);
	}

	get path(): string {
		return this.server.data;
	}

	private async session(): Promise<Session> {
		if (!this.connection) {
			this.connection = await this.server.connect(this.database);
			await this.connection.run(`SET statement_timeout = '${options.timeout}s'`);
		}
		return this.connection;
	}

	async version(): Promise<string> {
		return (await (await this.session()).value("SHOW server_version")).split(" ")[0] ?? "";
	}

	async reset(): Promise<void> {
		const locale = this.mode === "icu" ? "LOCALE_PROVIDER icu ICU_LOCALE 'en-US'" : "";
		await this.connection?.close();
		this.connection = undefined;
		await this.server.administer(
			`DROP DATABASE IF EXISTS ${this.database}`,
			`CREATE DATABASE ${this.database} TEMPLATE template0 ${locale}`,
		);
		if (this.method === "mergetree") await this.query("CREATE EXTENSION mergetree");
	}

	private loadStatements(table: Table, method: Postgres["method"]): string[] {
		const { name, orderBy, versionColumn, partitionBy } = table;
		const columns = `(${columnList(table, (column) => column.type)})`;
		const copy = (target: string) =>
			`COPY ${target} FROM ${literal(this.dataset.file(name))} (FORMAT csv, NULL '\\N')`;

		if (!orderBy) {
			const key = table.primaryKey ? [`ALTER TABLE ${name} ADD ${table.primaryKey}`] : [];
			return [`CREATE TABLE ${name} ${columns}`, copy(name), ...key];
		}
		if (method === "mergetree") {
			const engine = versionColumn
				? `, engine = 'replacing', version_column = '${versionColumn}'`
				: "";
			const partition = partitionBy ? `, partition_by = '${partitionBy}'` : "";
			const clause = `USING mergetree WITH (order_by = '${orderBy}'${engine}${partition})`;
			return [`CREATE TABLE ${name} ${columns} ${clause}`, copy(name)];
		}
		const fill = versionColumn
			? [
					`CREATE TEMP TABLE versions ${columns}`,
					copy("versions"),
					`CREATE TABLE ${name} AS ${newestRows(table, "versions")}`,
					"DROP TABLE versions",
				]
			: [`CREATE TABLE ${name} ${columns}`, copy(name)];
		return [...fill, `CREATE INDEX ON ${name} (${orderBy})`];
	}

	async load(table: Table, method = this.method): Promise<void> {
		await this.server.withSession(this.database, (session) =>
			session.run(...this.loadStatements(table, method)),
		);
	}

	async settle(): Promise<void> {
		const session = await this.session();
		if (this.method === "mergetree") await settleMerges(session);
		await session.run(
			`VACUUM ANALYZE ${this.dataset.tables.map(({ name }) => name)}`,
			"CHECKPOINT",
		);
	}

	async bytes(table: Table): Promise<number> {
		const session = await this.session();
		return Number(await session.value(`SELECT pg_total_relation_size('${table.name}')`));
	}

	async query(sql: string): Promise<Answer> {
		const session = await this.session();
		const { rows, fields } = await session.result(sql).catch(async (error) => {
			// The server may have crashed, and the next query deserves its own verdict.
			this.connection = undefined;
			await session.close();
			await this.server.waitUntilReady();
			throw error;
		});
		const isFloat = fields.map((field) => floatTypes.includes(field.dataTypeID));
		return { rowCount: rows.length, values: { rows, isFloat } };
	}

	async granulesRead(sql: string): Promise<number> {
		const plan = await (await this.session()).value(`EXPLAIN (ANALYZE, FORMAT JSON) ${sql}`);
		return [...plan.matchAll(/"Granules Read": (\d+)/g)].reduce((sum, [, n]) => sum + Number(n), 0);
	}

	async inspect(sql: string): Promise<void> {
		const session = await this.session();
		if (options.explain) {
			const plan = await session.rows(`EXPLAIN (ANALYZE, VERBOSE) ${sql}`);
			for (const [line] of plan) console.log(line?.slice(0, 240));
		}
		if (options.profile) await this.profile(session, sql);
	}

	/** Samples the backend, and the workers that the postmaster forks for it. */
	private async profile(session: Session, sql: string): Promise<void> {
		const file = join(this.server.directory, "perf.data");
		const pids = `${this.server.pid},${await session.value("SELECT pg_backend_pid()")}`;
		const perf = spawn("perf", ["record", "-q", "-o", file, "-p", pids], { stdio: "inherit" });
		const exit = once(perf, "exit");
		const deadline = Date.now() + 2000;
		while (Date.now() < deadline) await session.run(sql);
		perf.kill("SIGINT");
		await exit;
		const flags = "-q --force --stdio --sort dso,symbol --percent-limit 1".split(" ");
		console.log(run("perf", "report", "-i", file, ...flags).replace(/ +$/gm, ""));
		progress(`samples are in ${file}`);
	}

	async close(): Promise<void> {
		await this.connection?.close();
		this.server.stop();
	}
}
