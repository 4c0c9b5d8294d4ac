/** What the race needs from each contestant. */
import type { Table } from "./dataset.js";
import type { Row } from "./server.js";

export interface Answer {
	rowCount: number;
	/** Only PostgreSQL's answers are compared value by value. */
	values?: { rows: Row[]; isFloat: boolean[] };
}

export interface Engine {
	/** The file or directory that holds its data. */
	readonly path: string;
	version(): Promise<string>;
	/** Discards whatever an earlier run loaded. */
	reset(): Promise<void>;
	/** Creates and fills a table, and returns once it is durable. */
	load(table: Table): Promise<void>;
	/** Untimed work after loading: statistics and background merges. */
	settle(): Promise<void>;
	bytes(table: Table): Promise<number>;
	query(sql: string): Promise<Answer>;
	granulesRead?(sql: string): Promise<number>;
	/** Prints what EXPLAIN=1 and PROFILE=1 ask for. */
	inspect?(sql: string): Promise<void>;
	close(): Promise<void>;
}

/** How `actual` differs from heap's answer. A floating-point sum's last digits may. */
export function difference(expected: Answer, actual: Answer): string | undefined {
	if (expected.rowCount !== actual.rowCount) {
		return `${actual.rowCount} rows, heap has ${expected.rowCount}`;
	}
	if (!expected.values || !actual.values) return undefined;
	const { rows, isFloat } = expected.values;
	for (const [i, wanted] of rows.entries()) {
		const found = actual.values.rows[i] ?? [];
		const same = wanted.every((value, column) => {
			const other = found[column];
			if (value === other) return true;
			if (!isFloat[column] || !value || !other) return false;
			return Math.abs(Number(value) - Number(other)) <= 1e-9 * Math.abs(Number(value));
		});
		if (!same) return `row ${i + 1} is (${found}), heap has (${wanted})`;
	}
	return undefined;
}
