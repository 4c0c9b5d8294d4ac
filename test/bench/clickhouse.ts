import { rmSync } from "node:fs";
import { join } from "node:path";
import { Session } from "chdb";
import { type Column, columnList, type Dataset, type Table } from "./dataset.js";
import type { Answer, Engine } from "./engine.js";
import { options } from "./options.js";
import { literal, run, settle } from "./util.js";

const plainTypes: Record<string, string> = {
	boolean: "Bool",
	smallint: "Int16",
	integer: "Int32",
	bigint: "Int64",
	real: "Float32",
	"double precision": "Float64",
	date: "Date",
	uuid: "UUID",
	jsonb: "JSON",
};

function baseType({ type, scale }: Column): string {
	if (type === "numeric") return `Decimal(18, ${scale})`;
	if (type.startsWith("numeric")) return type.replace("numeric", "Decimal");
	if (type.startsWith("timestamp")) {
		return scale > 0 ? `DateTime64(${scale}, 'UTC')` : "DateTime('UTC')";
	}
	return plainTypes[type] ?? "String";
}

function typeName(column: Column): string {
	const type = column.hasNulls ? `Nullable(${baseType(column)})` : baseType(column);
	return column.fewValues ? `LowCardinality(${type})` : type;
}

export class ClickHouse implements Engine {
	readonly path: string;
	private session?: Session;

	constructor(private readonly dataset: Dataset) {
		this.path = join(dataset.directory, `clickhouse${dataset.variant}`);
	}

	private text(sql: string): string {
		if (!this.session) {
			this.session = new Session(this.path);
			const settings = [
				`max_threads = ${options.cores}`,
				`max_insert_threads = ${options.cores}`,
				"final = 1",
				"max_partitions_per_insert_block = 1000",
				"use_query_condition_cache = 0",
				"input_format_csv_empty_as_default = 0",
				...(this.dataset.workload.clickhouse_settings ?? []),
			];
			this.session.query("CREATE DATABASE IF NOT EXISTS bench");
			this.session.query("USE bench");
			this.session.query(`SET ${settings}`);
		}
		return this.session.query(sql, "TabSeparated");
	}

	async version(): Promise<string> {
		return this.text("SELECT version()").trim();
	}

	async reset(): Promise<void> {
		rmSync(this.path, { recursive: true, force: true });
		await this.version();
	}

	async load(table: Table): Promise<void> {
		const { name, orderBy, versionColumn, partitionBy } = table;
		const engine = versionColumn ? `ReplacingMergeTree(${versionColumn})` : "MergeTree";
		const key = orderBy ? `(${orderBy})` : table.primaryKey.replace("PRIMARY KEY", "") || "()";
		this.text(`CREATE TABLE ${name} (${columnList(table, typeName)}) ENGINE = ${engine}
			${partitionBy ? `PARTITION BY ${partitionBy}` : ""} ORDER BY ${key}`);
		this.text(`INSERT INTO ${name} FROM INFILE ${literal(this.dataset.file(name))} FORMAT CSV`);
		run("sync", "--file-system", this.path);
	}

	settle(): Promise<void> {
		return settle(async () => ({
			merges: Number(this.text("SELECT count() FROM system.merges")),
			parts: Number(this.text("SELECT count() FROM system.parts WHERE active")),
		}));
	}

	async bytes({ name }: Table): Promise<number> {
		return Number(
			this.text(`SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = '${name}'`),
		);
	}

	async query(sql: string): Promise<Answer> {
		return { rowCount: this.text(sql).split("\n").length - 1 };
	}

	async granulesRead(sql: string): Promise<number> {
		const { table } = this.dataset.workload;
		return Number(
			this.text(`SELECT marks FROM (EXPLAIN ESTIMATE ${sql}) WHERE table = '${table}'`),
		);
	}

	async close(): Promise<void> {
		this.session?.close();
	}
}
