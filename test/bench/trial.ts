/** What a trial of writes, lookups or upkeep needs to run alike on heap and on mergetree. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { options } from "./options.js";
import { settleMerges } from "./postgres.js";
import type { Server, Session } from "./server.js";
import { milliseconds } from "./util.js";

export const trialDatabase = "trial";

/** A longer run only grows heap's B-tree, so stopping here favours heap. */
const longestHeapRun = 60;

export class Trial {
	readonly figures = new Map<string, number>();

	constructor(
		readonly method: "heap" | "mergetree",
		readonly server: Server,
		readonly session: Session,
	) {}

	/** Heap gets a B-tree on `key`, where mergetree sorts by it. */
	async createTable(name: string, columns: string, key: string): Promise<void> {
		const create = `CREATE TABLE ${name} (${columns})`;
		await this.session.run(
			this.method === "heap"
				? `${create}; CREATE INDEX ON ${name} (${key})`
				: `${create} USING mergetree WITH (order_by = '${key}')`,
		);
	}

	async settle(): Promise<void> {
		await settleMerges(this.session);
		await this.session.run("VACUUM ANALYZE", "CHECKPOINT");
	}

	async time(label: string, sql: string): Promise<void> {
		this.figures.set(`${label}, ms`, await milliseconds(() => this.session.run(sql)));
	}

	async measure(label: string, sql: string): Promise<void> {
		this.figures.set(label, Number(await this.session.value(sql)));
	}

	async require(claim: string, sql: string): Promise<void> {
		if ((await this.session.value(sql)) !== "t") {
			throw new Error(`on ${this.method}, it is not true that ${claim}`);
		}
	}

	/** Transactions a second, for pgbench's own script unless one is given. */
	async rate(clients: number, script?: string): Promise<number> {
		const seconds = Math.min(options.seconds, this.method === "heap" ? longestHeapRun : Infinity);
		const flags = ["-n", "-Mprepared", `-c${clients}`, `-j${options.cores}`, `-T${seconds}`];
		if (script) {
			const file = join(this.server.directory, "script.sql");
			writeFileSync(file, script);
			flags.push(`-f${file}`);
		}
		const output = await this.server.client("pgbench", trialDatabase, flags);
		return Number(/^tps = ([\d.]+)/m.exec(output)?.[1]);
	}
}
