/** A private PostgreSQL cluster in the benchmark's directory, reached by socket. */
import { execFile, spawnSync } from "node:child_process";
import { chownSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import pg from "pg";
import { inBenchDirectory, type Mode, options, top } from "./options.js";
import { run } from "./util.js";

export type Row = (string | null)[];

const asRoot = process.getuid?.() === 0;

/** Makes a directory that the server may write to. */
export function makeServerDirectory(path: string, mode = 0o755): void {
	mkdirSync(options.directory, { recursive: true });
	mkdirSync(path, { recursive: true, mode });
	if (asRoot) {
		chownSync(path, Number(run("id", "-u", "nobody")), Number(run("id", "-g", "nobody")));
	}
}

export function settingsFor(mode: Mode): string[] {
	const tuned = [
		"shared_buffers=4GB",
		"work_mem=256MB",
		"jit=off",
		`max_parallel_workers_per_gather=${options.cores - 1}`,
		`max_parallel_workers=${options.cores + 8}`,
		`max_worker_processes=${options.cores + 16}`,
	];
	return [...(mode === "default" ? [] : tuned), ...options.settings];
}

/** A session whose values arrive as PostgreSQL's own text. */
export class Session {
	constructor(private readonly client: pg.Client) {}

	result(sql: string): Promise<pg.QueryArrayResult<Row>> {
		return this.client.query({ text: sql, rowMode: "array" });
	}

	async rows(sql: string): Promise<Row[]> {
		return (await this.result(sql)).rows;
	}

	async value(sql: string): Promise<string> {
		return (await this.rows(sql))[0]?.[0] ?? "";
	}

	async run(...statements: string[]): Promise<void> {
		for (const sql of statements) await this.client.query(sql);
	}

	close(): Promise<void> {
		return this.client.end();
	}
}

export class Server {
	readonly directory: string;
	readonly data: string;
	private readonly bin: string;
	private readonly kill = () => this.stop("immediate");

	/** Starts the cluster. Heap's runs without the extension. */
	constructor(kind: "heap" | "mergetree", settings: string[]) {
		const name = kind === "heap" ? kind : `mergetree-${options.checkout}`;
		this.directory = inBenchDirectory(name);
		this.data = join(this.directory, "data");
		makeServerDirectory(this.directory, 0o700);
		if (this.isRunning()) throw new Error(`the server in ${this.directory} is in use`);

		this.bin =
			kind === "heap"
				? run(process.env.PG_CONFIG || "pg_config", "--bindir")
				: run(join(top, "test/harness/stage"), join(this.directory, "install"));
		if (!existsSync(this.data)) {
			const flags = "-N -U postgres -A trust -E UTF8 --locale=C".split(" ");
			this.control("initdb", ...flags);
		}
		const all = [
			"listen_addresses=",
			`unix_socket_directories='${this.directory}'`,
			"port=5432",
			"timezone=UTC",
			...(kind === "heap" ? [] : ["shared_preload_libraries=mergetree"]),
			...settings,
		];
		const flags = all.map((setting) => `-c ${setting}`).join(" ");
		const log = join(this.directory, "log");
		this.control("pg_ctl", "-swt", "600", "-l", log, "-o", flags, "start");
		process.once("exit", this.kill);
	}

	get pid(): string {
		return readFileSync(join(this.data, "postmaster.pid"), "utf8").split("\n")[0] ?? "";
	}

	private isRunning(): boolean {
		return existsSync(join(this.data, "postmaster.pid")) && existsSync(`/proc/${this.pid}`);
	}

	private control(program: string, ...args: string[]): void {
		const wrapper = '. "$0" && unprivileged "$@"';
		const common = join(top, "test/harness/common.sh");
		run("bash", "-c", wrapper, common, join(this.bin, program), "-D", this.data, ...args);
	}

	stop(mode: "fast" | "immediate" = "fast"): void {
		process.off("exit", this.kill);
		if (this.isRunning()) this.control("pg_ctl", "-swt", "600", "-m", mode, "stop");
	}

	async connect(database: string): Promise<Session> {
		const client = new pg.Client({
			host: this.directory,
			port: 5432,
			user: "postgres",
			database,
			types: { getTypeParser: () => (text: string) => text },
		});
		// A lost connection also fails the running query, which reports it.
		client.on("error", () => {});
		await client.connect();
		return new Session(client);
	}

	async withSession<T>(database: string, work: (session: Session) => Promise<T>): Promise<T> {
		const session = await this.connect(database);
		try {
			return await work(session);
		} finally {
			await session.close();
		}
	}

	hasDatabase(name: string): Promise<boolean> {
		return this.withSession("postgres", async (session) =>
			Boolean(await session.value(`SELECT 1 FROM pg_database WHERE datname = '${name}'`)),
		);
	}

	administer(...statements: string[]): Promise<void> {
		return this.withSession("postgres", (session) => session.run(...statements));
	}

	/** Waits out the recovery that follows a crash. */
	async waitUntilReady(): Promise<void> {
		for (let tries = 0; tries < 120; tries++) {
			await setTimeout(500);
			const ready = await this.administer().then(
				() => true,
				() => false,
			);
			if (ready) return;
		}
	}

	/** Runs one of PostgreSQL's clients. Returns its output, unless it is given the terminal. */
	async client(
		program: string,
		database: string,
		args: string[],
		terminal = false,
	): Promise<string> {
		const path = join(this.bin, program);
		const all = [...args, "-h", this.directory, "-p", "5432", "-U", "postgres", database];
		if (!terminal) return (await promisify(execFile)(path, all)).stdout;
		spawnSync(path, all, { stdio: "inherit" });
		return "";
	}
}
