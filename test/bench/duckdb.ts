import { rmSync } from "node:fs";
import { join } from "node:path";
import { type DuckDBConnection, DuckDBInstance, version } from "@duckdb/node-api";
import { type Column, type Dataset, newestRows, type Table } from "./dataset.js";
import type { Answer, Engine } from "./engine.js";
import { options } from "./options.js";
import { literal } from "./util.js";

function typeName({ type, scale }: Column): string {
	if (type === "numeric") return `decimal(18, ${scale})`;
	// All times are UTC, and a zoned type would send date_trunc through ICU.
	if (type.startsWith("timestamp")) return "timestamp";
	return type === "jsonb" ? "json" : type;
}

export class DuckDB implements Engine {
	readonly path: string;
	private instance?: DuckDBInstance;
	private connection?: DuckDBConnection;

	constructor(private readonly dataset: Dataset) {
		this.path = join(dataset.directory, "duckdb.db");
	}

	private async read(sql: string) {
		this.instance ??= await DuckDBInstance.create(this.path, {
			threads: String(options.cores),
			autoinstall_known_extensions: "false",
		});
		this.connection ??= await this.instance.connect();
		return this.connection.runAndReadAll(sql);
	}

	async version(): Promise<string> {
		return version().replace(/^v/, "");
	}

	async reset(): Promise<void> {
		for (const suffix of ["", ".wal"]) rmSync(this.path + suffix, { force: true });
		await this.read("SELECT 1");
	}

	async load(table: Table): Promise<void> {
		const columns = table.columns.map((column) => `'${column.name}': '${typeName(column)}'`);
		const source = `read_csv(${literal(this.dataset.file(table.name))}, auto_detect = false,
			header = false, quote = '"', escape = '"', nullstr = '\\N', columns = {${columns}})`;
		const order = table.orderBy ? `ORDER BY ${table.orderBy}` : "";
		const rows = table.versionColumn
			? newestRows(table, source)
			: `SELECT * FROM ${source} ${order}`;
		await this.read(`CREATE TABLE ${table.name} AS ${rows}`);
		await this.read("CHECKPOINT");
	}

	async settle(): Promise<void> {}

	async bytes({ name }: Table): Promise<number> {
		const result = await this.read(`
			SELECT count(DISTINCT block) * (SELECT block_size FROM pragma_database_size())
			FROM (SELECT unnest(list_append(additional_block_ids, block_id)) AS block
				  FROM pragma_storage_info('${name}'))
			WHERE block >= 0`);
		return Number(result.getRows()[0]?.[0]);
	}

	async query(sql: string): Promise<Answer> {
		return { rowCount: (await this.read(sql)).currentRowCount };
	}

	async close(): Promise<void> {
		this.connection?.closeSync();
		this.instance?.closeSync();
	}
}
