import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout } from "node:timers/promises";

export function run(program: string, ...args: string[]): string {
	return execFileSync(program, args, {
		cwd: "/",
		encoding: "utf8",
		stdio: ["ignore", "pipe", "inherit"],
	}).trim();
}

export function readJson<T>(path: string): T | undefined {
	return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : undefined;
}

export function writeJson(path: string, value: unknown): void {
	mkdirSync(dirname(path), { recursive: true });
	writeFileSync(path, JSON.stringify(value));
}

export function literal(text: string): string {
	return `'${text.replaceAll("'", "''")}'`;
}

export function progress(message: string): void {
	console.error(message);
}

export async function milliseconds(work: () => Promise<unknown>): Promise<number> {
	const start = performance.now();
	await work();
	return performance.now() - start;
}

/** The best of three runs, or one if it takes over a second; the caller warms up. */
export async function bestTime(work: () => Promise<unknown>): Promise<number> {
	const first = await milliseconds(work);
	return first > 1000 ? first : Math.min(first, await milliseconds(work), await milliseconds(work));
}

export function geometricMean(values: number[]): number {
	return Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);
}

/** Waits until no merge has run and the part count has stood for three seconds. */
export async function settle(
	look: () => Promise<{ merges: number; parts: number }>,
): Promise<void> {
	const deadline = Date.now() + 180_000;
	let quietSince = Date.now();
	let before = 0;
	while (Date.now() - quietSince < 3000) {
		if (Date.now() > deadline) return progress("Measuring with merges unsettled after 3 minutes");
		const { merges, parts } = await look();
		if (merges > 0 || parts !== before) quietSince = Date.now();
		before = parts;
		await setTimeout(250);
	}
}
