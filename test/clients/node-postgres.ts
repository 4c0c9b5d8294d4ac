/** Prints what node-postgres sees of a pool of writers and of named statements. */
import pg from "pg";

async function main(): Promise<void> {
	const pool = new pg.Pool({ max: 4 });
	await pool.query("CREATE TABLE clicks (id int PRIMARY KEY, page text, tags text[], hits int)");
	await pool.query(
		"INSERT INTO clicks SELECT id, 'page ' || id % 10, $2, 0 FROM unnest($1::int[]) id",
		[Array.from({ length: 20000 }, (_, id) => id), ["it's", "привет"]],
	);
	const hit = `INSERT INTO clicks (id, hits) VALUES ($1, 1)
		ON CONFLICT (id) DO UPDATE SET hits = clicks.hits + 1`;
	await Promise.all(
		Array.from({ length: 400 }, (_, i) =>
			pool.query({ name: "hit", text: hit, values: [19990 + (i % 20)] }),
		),
	);
	const report = `SELECT page, min(tags), count(*), sum(hits) FROM clicks
		WHERE id >= $1 GROUP BY page ORDER BY page`;
	for (let from = 0; from <= 20000; from += 2000) {
		const { rows } = await pool.query({ name: "report", text: report, values: [from] });
		console.log(JSON.stringify(rows));
	}
	await pool.end();
}

void main();
