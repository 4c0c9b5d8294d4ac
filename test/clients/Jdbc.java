import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

/* Prints what the JDBC driver sees of batches, prepared statements and fetch sizes. */
final class Jdbc
{
	private Jdbc()
	{
	}

	private static void print(ResultSet rows) throws SQLException
	{
		while (rows.next())
		{
			for (int i = 1; i <= rows.getMetaData().getColumnCount(); i++)
				System.out.print(rows.getString(i) + " ");
			System.out.println();
		}
	}

	private static void insertBatches(Connection connection) throws SQLException
	{
		String sql = "INSERT INTO sales (shop, price) VALUES (?, ?)";
		try (PreparedStatement insert = connection.prepareStatement(sql))
		{
			for (int i = 1; i <= 20000; i++)
			{
				insert.setInt(1, i % 20);
				insert.setBigDecimal(2, i % 9 == 0 ? null : BigDecimal.valueOf(i, 2));
				insert.addBatch();
				if (i % 1000 == 0)
					insert.executeBatch();
			}
		}
		connection.commit();
	}

	/* The driver prepares on the server at the fifth run; the plan may turn generic. */
	private static void repeatReport(Connection connection) throws SQLException
	{
		String sql = "SELECT count(*), sum(price) FROM sales WHERE shop = ? AND id > ?";
		try (PreparedStatement report = connection.prepareStatement(sql))
		{
			for (int shop = 0; shop < 20; shop++)
			{
				report.setInt(1, shop);
				report.setLong(2, shop * 900L);
				print(report.executeQuery());
			}
		}
	}

	/* A portal must keep its snapshot while its own connection changes the table. */
	private static void fetchWhileChanging(Connection connection) throws SQLException
	{
		try (Statement reader = connection.createStatement();
			 Statement writer = connection.createStatement())
		{
			reader.setFetchSize(100);
			ResultSet rows = reader.executeQuery("SELECT id FROM sales");
			long sum = 0;
			for (int n = 0; rows.next(); n++)
			{
				sum += rows.getLong(1);
				if (n == 150)
					writer.executeUpdate("DELETE FROM sales WHERE shop < 10");
			}
			System.out.println("fetched " + sum);
			print(writer.executeQuery("SELECT count(*), sum(price) FROM sales"));
		}
		connection.commit();
	}

	public static void main(String[] arguments) throws SQLException
	{
		try (Connection connection = DriverManager.getConnection(arguments[0]);
			 Statement statement = connection.createStatement())
		{
			connection.setAutoCommit(false);
			statement.execute("CREATE TABLE sales (id bigserial PRIMARY KEY, shop int,"
							  + " price numeric(10, 2))");
			insertBatches(connection);
			repeatReport(connection);
			fetchWhileChanging(connection);
			print(connection.getMetaData().getPrimaryKeys(null, "public", "sales"));
		}
	}
}
