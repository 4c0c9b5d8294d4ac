/** Prints what an ORM sees as it migrates a schema up and down, with rows in it. */
import pg from "pg";
import { DataTypes, Sequelize } from "sequelize";

const { PGHOST: host, PGPORT: port, PGDATABASE: database, PGUSER: username } = process.env;
const orm = new Sequelize({
	dialect: "postgres",
	dialectModule: pg,
	logging: false,
	host,
	port: Number(port),
	database,
	username,
});
const schema = orm.getQueryInterface();

const Author = orm.define("author", { name: { type: DataTypes.STRING, unique: true } });
const Post = orm.define("post", { title: DataTypes.STRING(40), views: DataTypes.INTEGER });
Author.hasMany(Post, { onDelete: "CASCADE" });

const migrations: (() => Promise<unknown>)[] = [
	() =>
		schema.addColumn("posts", "state", {
			type: DataTypes.ENUM("draft", "live"),
			defaultValue: "live",
		}),
	() => schema.changeColumn("posts", "views", { type: DataTypes.BIGINT, allowNull: false }),
	() => schema.changeColumn("posts", "id", { type: DataTypes.BIGINT, allowNull: false }),
	() => schema.renameColumn("posts", "title", "headline"),
	() => schema.addIndex("posts", ["authorId", "views"], { concurrently: true }),
	() => schema.addConstraint("posts", { type: "unique", fields: ["headline"] }),
	() => Author.destroy({ where: { name: "author 3" } }),
	() => schema.removeIndex("posts", ["authorId", "views"]),
	() => schema.renameColumn("posts", "headline", "title"),
	() => schema.removeColumn("posts", "state"),
];

async function main(): Promise<void> {
	await orm.sync();
	await Author.bulkCreate(Array.from({ length: 10 }, (_, i) => ({ name: `author ${i}` })));
	await Post.bulkCreate(
		Array.from({ length: 5000 }, (_, i) => ({
			title: `post ${i}`,
			views: i,
			authorId: 1 + (i % 10),
		})),
	);
	const contents = `SELECT count(*), md5(string_agg(
		(to_jsonb(p) - 'createdAt' - 'updatedAt')::text, '' ORDER BY id)) FROM posts p`;
	for (const migrate of migrations) {
		await migrate();
		console.log(JSON.stringify(await schema.describeTable("posts")));
		console.log(await orm.query(contents, { plain: true }));
	}
	await Post.increment("views", { where: { authorId: 2 } });
	console.log(
		await Post.count({ group: "views", where: { views: [1, 2, 3, 12] } }).then(
			(groups) => groups.length,
		),
	);
	console.log(await Post.sum("views"), await Author.count({ include: Post }));
	await orm.close();
}

void main();
