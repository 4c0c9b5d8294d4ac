/** A workload's rows at one size and seed, as the CSV files that every engine loads. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { choices, type EngineName, inBenchDirectory, options, top } from "./options.js";
import { makeServerDirectory, Server, type Session } from "./server.js";
import { literal, progress, readJson, writeJson } from "./util.js";

interface Workload {
	table: string;
	rows: number;
	order_by: string;
	version_column?: string;
	/** More column tables, with their sort keys. */
	also?: Record<string, string>;
	/** Small tables, which stay on heap. */
	beside?: string[];
	/** What ClickHouse needs to give these queries their standard meaning. */
	clickhouse_settings?: string[];
}

export interface Column {
	name: string;
	type: string;
	hasNulls: boolean;
	fewValues: boolean;
	/** Digits after the point, of a number or of a timestamp's seconds. */
	scale: number;
}

export interface Table {
	name: string;
	columns: Column[];
	primaryKey: string;
	/** The sort key; a small table has none. */
	orderBy?: string;
	versionColumn?: string;
	partitionBy?: string;
}

const sources = join(top, "test/bench/workloads");
const workloads = readJson<Record<string, Workload>>(join(sources, "workloads.json")) ?? {};

async function describeColumn(
	session: Session,
	table: string,
	name: string,
	type: string,
): Promise<Column> {
	const any = async (condition: string) =>
		(await session.value(`SELECT EXISTS (SELECT FROM ${table} WHERE ${condition})`)) === "t";
	const fewValuesIn = async (rows: string) =>
		Number(await session.value(`SELECT count(*) FROM (SELECT DISTINCT ${name} FROM ${rows}) d`)) <=
		1000;

	let scale = 0;
	if (type.startsWith("numeric")) {
		scale = Number(await session.value(`SELECT max(scale(${name})) FROM ${table}`));
	} else if (type.startsWith("timestamp")) {
		scale = (await any(`${name} <> date_trunc('second', ${name})`)) ? 6 : 0;
	}
	const fewValues =
		/^(text|character)/.test(type) &&
		(await fewValuesIn(`(SELECT * FROM ${table} LIMIT 100000) head`)) &&
		(await fewValuesIn(table));
	return { name, type, hasNulls: await any(`${name} IS NULL`), fewValues, scale };
}

export class Dataset {
	readonly workload: Workload;
	readonly rows: number;
	readonly id: string;
	readonly directory: string;

	static chosen(variant = ""): Dataset[] {
		return choices("WORKLOAD", Object.keys(workloads)).map((name) => new Dataset(name, variant));
	}

	/** A `variant` loads the same files into databases of its own. */
	constructor(
		readonly name: string,
		readonly variant = "",
	) {
		const workload = workloads[name];
		if (!workload) throw new Error(`no workload is called ${name}`);
		this.workload = workload;
		this.rows = options.rows ?? workload.rows;
		this.id = `${name}_${this.rows}_${options.seed}`;
		this.directory = inBenchDirectory(this.id);
	}

	file(table: string): string {
		return join(this.directory, `${table}.csv`);
	}

	get tables(): Table[] {
		return readJson<Table[]>(join(this.directory, "tables.json")) ?? [];
	}

	get largeTables(): Table[] {
		return this.tables.filter((table) => table.orderBy);
	}

	/**
	 * One statement a line. A line "-- ENGINE: statement" is that engine's
	 * spelling of the statement before it.
	 */
	statements(file: "queries.sql" | "views.sql", engine: EngineName): string[] {
		const path = join(sources, this.name, file);
		if (!existsSync(path)) return [];
		const prefix = `-- ${engine}: `;
		const statements: string[] = [];
		for (const line of readFileSync(path, "utf8").split("\n")) {
			if (line.startsWith(prefix)) statements.splice(-1, 1, line.slice(prefix.length));
			else if (line && !line.startsWith("--")) statements.push(line);
		}
		return statements.map((sql) => sql.replace(/;$/, "").replace(":pairs", () => this.pairs()));
	}

	private pairs(): string {
		const lines = readFileSync(this.file("wanted"), "utf8").trim().split("\n");
		return lines.map((line) => `(${line})`).join(", ");
	}

	/** Writes the files, unless an earlier run has. */
	async generate(): Promise<void> {
		if (this.tables.length > 0) return;
		progress(`${this.id}: generating`);
		const server = new Server("heap", [
			"wal_level=minimal",
			"max_wal_senders=0",
			"fsync=off",
			"autovacuum=off",
			"work_mem=1GB",
			"jit=off",
		]);
		const source = `source_${this.id}`;
		if (!(await server.hasDatabase(source))) {
			await server.administer("DROP DATABASE IF EXISTS making", "CREATE DATABASE making");
			await server.client("psql", "making", [
				"-Xq",
				"-vON_ERROR_STOP=1",
				`-vrows=${this.rows}`,
				`-vseed=${options.seed}`,
				`-f${join(sources, "random.sql")}`,
				`-f${join(sources, this.name, "data.sql")}`,
			]);
			await server.administer(`ALTER DATABASE making RENAME TO ${source}`);
		}

		makeServerDirectory(this.directory);
		const { table, order_by, also, beside = [] } = this.workload;
		const keys: Record<string, string> = { [table]: order_by, ...also };
		const tables: Table[] = [];
		await server.withSession(source, async (session) => {
			for (const name of [...Object.keys(keys), ...beside]) {
				const versionColumn = name === table ? this.workload.version_column : undefined;
				tables.push({ ...(await this.export(session, name)), orderBy: keys[name], versionColumn });
			}
		});
		writeJson(join(this.directory, "tables.json"), tables);
		await server.administer(`DROP DATABASE ${source}`);
		server.stop();
	}

	private async export(session: Session, table: string): Promise<Table> {
		const attributes = await session.rows(`
			SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
			WHERE attrelid = '${table}'::regclass AND attnum > 0 ORDER BY attnum`);
		// Every engine runs in UTC, and reads a time without a zone fastest.
		const values = attributes.map(([name, type]) =>
			type === "timestamp with time zone" ? `${name}::timestamp` : name,
		);
		await session.run(
			"SET synchronize_seqscans = off",
			"SET max_parallel_workers_per_gather = 0",
			`COPY (SELECT ${values} FROM ${table}) TO ${literal(this.file(table))} (FORMAT csv, NULL '\\N')`,
			"RESET max_parallel_workers_per_gather",
		);
		const columns: Column[] = [];
		for (const [name, type] of attributes) {
			columns.push(await describeColumn(session, table, name ?? "", type ?? ""));
		}
		const primaryKey = await session.value(`
			SELECT pg_get_constraintdef(oid) FROM pg_constraint
			WHERE conrelid = '${table}'::regclass AND contype = 'p'`);
		return { name: table, columns, primaryKey };
	}
}

export function columnList(table: Table, typeName: (column: Column) => string): string {
	return table.columns.map((column) => `${column.name} ${typeName(column)}`).join(", ");
}

/** The newest version of each key, for engines that have no replacing table. */
export function newestRows(table: Table, source: string): string {
	return `SELECT DISTINCT ON (${table.orderBy}) * FROM ${source}
		ORDER BY ${table.orderBy}, ${table.versionColumn} DESC`;
}
