-- Product analytics: funnels, retention, sessions, the latest row.
SELECT CAST(happened_at AS date) AS day, count(DISTINCT account_id) AS active FROM activity GROUP BY 1 ORDER BY 1;
SELECT count(DISTINCT CASE WHEN action = 'open' THEN session_id END), count(DISTINCT CASE WHEN action = 'add_to_basket' THEN session_id END), count(DISTINCT CASE WHEN action = 'pay' THEN session_id END) FROM activity WHERE happened_at >= '2026-04-01';
WITH steps AS (SELECT session_id, platform, min(CASE WHEN action = 'view_menu' THEN happened_at END) AS viewed, min(CASE WHEN action = 'checkout' THEN happened_at END) AS checked_out, min(CASE WHEN action = 'pay' THEN happened_at END) AS paid FROM activity GROUP BY session_id, platform) SELECT platform, count(viewed), count(*) FILTER (WHERE checked_out > viewed), count(*) FILTER (WHERE paid > checked_out) FROM steps GROUP BY platform ORDER BY platform;
WITH firsts AS (SELECT account_id, date_trunc('week', min(happened_at)) AS cohort FROM activity WHERE account_id IS NOT NULL GROUP BY account_id) SELECT cohort, date_trunc('week', a.happened_at) AS wk, count(DISTINCT a.account_id) FROM activity a JOIN firsts f ON f.account_id = a.account_id WHERE a.action = 'open' GROUP BY 1, 2 ORDER BY 1, 2;
SELECT count(*), count(later.account_id) FROM (SELECT DISTINCT account_id FROM activity WHERE happened_at >= '2026-03-02' AND happened_at < '2026-03-09') early LEFT JOIN (SELECT DISTINCT account_id FROM activity WHERE happened_at >= '2026-03-09' AND happened_at < '2026-03-16') later ON later.account_id = early.account_id;
SELECT app_version, count(*) AS devices FROM (SELECT DISTINCT ON (device_id) device_id, app_version FROM activity ORDER BY device_id, happened_at DESC, app_version) latest GROUP BY app_version ORDER BY devices DESC, app_version LIMIT 10;
SELECT device_id, happened_at, battery FROM (SELECT device_id, happened_at, battery, row_number() OVER (PARTITION BY device_id ORDER BY happened_at DESC, battery) AS rn FROM activity WHERE happened_at >= '2026-06-01') t WHERE rn = 1 AND battery < 6 ORDER BY happened_at, device_id LIMIT 50;
SELECT platform, avg(seconds), max(seconds) FROM (SELECT session_id, platform, extract(epoch FROM max(happened_at) - min(happened_at)) AS seconds FROM activity GROUP BY session_id, platform) s GROUP BY platform ORDER BY platform;
-- clickhouse: SELECT platform, avg(seconds), max(seconds) FROM (SELECT session_id, platform, max(happened_at) - min(happened_at) AS seconds FROM activity GROUP BY session_id, platform) s GROUP BY platform ORDER BY platform;
SELECT previous, action, count(*) AS n FROM (SELECT action, lag(action) OVER (PARTITION BY session_id ORDER BY happened_at) AS previous FROM activity WHERE happened_at >= '2026-06-15') t GROUP BY previous, action ORDER BY n DESC, previous, action LIMIT 20;
SELECT happened_at, action, platform, latency_ms FROM activity WHERE account_id = 4242 ORDER BY happened_at DESC, action LIMIT 50;
-- Monitoring: percentiles, histograms, recent windows.
SELECT action, percentile_cont(0.5) WITHIN GROUP (ORDER BY latency_ms) AS p50, percentile_cont(0.99) WITHIN GROUP (ORDER BY latency_ms) AS p99 FROM activity GROUP BY action ORDER BY action;
-- clickhouse: SELECT action, quantileExactInclusive(0.5)(latency_ms) AS p50, quantileExactInclusive(0.99)(latency_ms) AS p99 FROM activity GROUP BY action ORDER BY action;
SELECT date_trunc('hour', happened_at) AS t, percentile_disc(0.95) WITHIN GROUP (ORDER BY latency_ms) FROM activity WHERE happened_at BETWEEN '2026-06-20' AND '2026-06-27' GROUP BY 1 ORDER BY 1;
-- clickhouse: SELECT date_trunc('hour', happened_at) AS t, quantileExact(0.95)(latency_ms) FROM activity WHERE happened_at BETWEEN '2026-06-20' AND '2026-06-27' GROUP BY 1 ORDER BY 1;
SELECT floor(extract(epoch FROM happened_at) / 300) * 300 AS "time", platform AS metric, avg(latency_ms) FROM activity WHERE happened_at BETWEEN '2026-06-25' AND '2026-06-28' GROUP BY 1, 2 ORDER BY 1, 2;
-- clickhouse: SELECT floor(toUnixTimestamp(happened_at) / 300) * 300 AS "time", platform AS metric, avg(latency_ms) FROM activity WHERE happened_at BETWEEN '2026-06-25' AND '2026-06-28' GROUP BY 1, 2 ORDER BY 1, 2;
SELECT floor(distance_km / 0.5) * 0.5 AS bucket, count(*), round(avg(total), 2) FROM orders GROUP BY 1 ORDER BY 1;
SELECT app_version, stddev_samp(latency_ms), corr(latency_ms, battery) FROM activity GROUP BY app_version ORDER BY app_version;
SELECT * FROM activity ORDER BY happened_at DESC, session_id LIMIT 100;
-- jsonb properties.
SELECT properties ->> 'screen' AS screen, count(*) AS n, avg(latency_ms) FROM activity GROUP BY 1 ORDER BY 1;
-- clickhouse: SELECT properties.screen.:String AS screen, count(*) AS n, avg(latency_ms) FROM activity GROUP BY 1 ORDER BY 1;
SELECT CAST(properties -> 'error' ->> 'code' AS int) AS code, count(*) AS n FROM activity WHERE properties ? 'error' GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10;
-- clickhouse: SELECT properties.error.code.:Int64 AS code, count(*) AS n FROM activity WHERE code IS NOT NULL GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10;
-- duckdb: SELECT CAST(properties ->> '$.error.code' AS int) AS code, count(*) AS n FROM activity WHERE json_exists(properties, 'error') GROUP BY 1 ORDER BY n DESC, 1 LIMIT 10;
SELECT properties ->> 'variant' AS arm, count(DISTINCT account_id) FROM activity WHERE properties @> '{"source": "push"}' GROUP BY 1 ORDER BY 1;
-- clickhouse: SELECT properties.variant.:String AS arm, count(DISTINCT account_id) FROM activity WHERE properties.source.:String = 'push' GROUP BY 1 ORDER BY 1;
-- duckdb: SELECT properties ->> 'variant' AS arm, count(DISTINCT account_id) FROM activity WHERE (properties ->> 'source') = 'push' GROUP BY 1 ORDER BY 1;
SELECT m.cuisine, count(*) AS views FROM activity a JOIN merchants m ON m.merchant_id = CAST(a.properties ->> 'merchant' AS int) WHERE a.action = 'view_menu' GROUP BY m.cuisine ORDER BY m.cuisine;
-- clickhouse: SELECT m.cuisine, count(*) AS views FROM activity a JOIN merchants m ON m.merchant_id = a.properties.merchant.:Int64 WHERE a.action = 'view_menu' GROUP BY m.cuisine ORDER BY m.cuisine;
-- Long text.
SELECT stars, count(*) FROM reviews WHERE body ILIKE '%refund%' GROUP BY stars ORDER BY stars;
SELECT stars, avg(length(body)), max(length(body)) FROM reviews GROUP BY stars ORDER BY stars;
SELECT m.merchant, count(*) AS complaints FROM reviews r JOIN merchants m ON m.merchant_id = r.merchant_id WHERE lower(r.body) LIKE '%cold%' OR lower(r.body) LIKE '%late%' GROUP BY m.merchant ORDER BY complaints DESC, m.merchant LIMIT 10;
SELECT review_id, written_at, left(body, 200) FROM reviews WHERE merchant_id = 17 AND stars <= 2 ORDER BY written_at DESC, review_id LIMIT 20;
-- TPC-H's shapes: several large tables, EXISTS, correlated subqueries.
SELECT o.order_id, o.placed_at, sum(i.price * i.quantity) AS worth FROM accounts a, orders o, items i WHERE a.plan = 'business' AND a.account_id = o.account_id AND i.order_id = o.order_id AND o.placed_at < '2026-03-15' GROUP BY o.order_id, o.placed_at ORDER BY worth DESC, o.order_id LIMIT 10;
SELECT status, count(*) FROM orders o WHERE placed_at >= '2026-04-01' AND placed_at < '2026-07-01' AND EXISTS (SELECT 1 FROM items i WHERE i.order_id = o.order_id AND i.quantity >= 5) GROUP BY status ORDER BY status;
-- clickhouse: SELECT status, count(*) FROM orders WHERE placed_at >= '2026-04-01' AND placed_at < '2026-07-01' AND order_id IN (SELECT order_id FROM items WHERE quantity >= 5) GROUP BY status ORDER BY status;
SELECT z.city, sum(i.price * i.quantity) AS revenue FROM items i JOIN orders o ON o.order_id = i.order_id JOIN accounts a ON a.account_id = o.account_id JOIN merchants m ON m.merchant_id = o.merchant_id JOIN zones z ON z.zone_id = m.zone_id WHERE a.zone_id = m.zone_id GROUP BY z.city ORDER BY revenue DESC, z.city;
SELECT placed, count(*) AS people FROM (SELECT a.account_id, count(o.order_id) AS placed FROM accounts a LEFT JOIN orders o ON o.account_id = a.account_id AND o.status <> 'cancelled' GROUP BY a.account_id) t GROUP BY placed ORDER BY people DESC, placed;
SELECT 100.0 * sum(CASE WHEN d.is_vegan THEN i.price * i.quantity ELSE 0 END) / sum(i.price * i.quantity) FROM items i JOIN dishes d ON d.dish_id = i.dish_id JOIN orders o ON o.order_id = i.order_id WHERE o.placed_at >= '2026-05-01' AND o.placed_at < '2026-06-01';
SELECT count(*), sum(o.total) FROM orders o WHERE o.merchant_id = 9 AND o.total < (SELECT sum(i.price * i.quantity) FROM items i WHERE i.order_id = o.order_id);
SELECT o.account_id, o.order_id, o.total FROM orders o WHERE o.order_id IN (SELECT order_id FROM items GROUP BY order_id HAVING sum(quantity) > 23) ORDER BY o.total DESC, o.order_id LIMIT 100;
SELECT sum(i.price * i.quantity) FROM items i JOIN dishes d ON d.dish_id = i.dish_id WHERE (d.course = 'drink' AND i.quantity >= 4 AND d.list_price < 5) OR (d.course = 'dessert' AND i.quantity BETWEEN 2 AND 3 AND d.is_vegan);
SELECT a.plan, count(*) FROM accounts a WHERE EXISTS (SELECT 1 FROM activity e WHERE e.account_id = a.account_id AND e.action = 'checkout') AND NOT EXISTS (SELECT 1 FROM orders o WHERE o.account_id = a.account_id AND o.placed_at >= '2026-06-01') GROUP BY a.plan ORDER BY a.plan;
-- clickhouse: SELECT plan, count(*) FROM accounts WHERE account_id IN (SELECT account_id FROM activity WHERE action = 'checkout') AND account_id NOT IN (SELECT account_id FROM orders WHERE placed_at >= '2026-06-01') GROUP BY plan ORDER BY plan;
SELECT merchant_id, sum(total) AS revenue FROM orders GROUP BY merchant_id HAVING sum(total) > (SELECT sum(total) * 0.002 FROM orders) ORDER BY revenue DESC, merchant_id;
SELECT r.stars, count(*), avg(o.distance_km), avg(o.tip) FROM reviews r JOIN orders o ON o.order_id = r.order_id GROUP BY r.stars ORDER BY r.stars;
SELECT x.dish_id, y.dish_id, count(*) AS together FROM items x JOIN items y ON y.order_id = x.order_id AND y.dish_id > x.dish_id WHERE x.order_id < 300000 GROUP BY x.dish_id, y.dish_id ORDER BY together DESC, x.dish_id, y.dish_id LIMIT 10;
-- BI tools: views over views, LEFT JOINs to dimensions, generated SQL.
SELECT cuisine, coalesce(vehicle, 'none') AS carried_by, count(*), sum(fee), sum(tipped) FROM order_facts GROUP BY 1, 2 ORDER BY 1, 2;
SELECT day, revenue, avg(revenue) OVER (ORDER BY day ROWS BETWEEN 6 PRECEDING AND CURRENT ROW) FROM daily_sales WHERE city = 'City B' ORDER BY day;
SELECT city, plan, sum(total) AS revenue, count(DISTINCT account_id) FROM order_facts WHERE placed_at >= '2026-04-01' GROUP BY CUBE (city, plan) ORDER BY revenue DESC, city, plan;
SELECT "source"."status" AS "status", CAST("source"."placed_at" AS date) AS "placed_on", COUNT(*) AS "count" FROM (SELECT "orders"."order_id" AS "order_id", "orders"."status" AS "status", "orders"."placed_at" AS "placed_at", "orders"."coupon" AS "coupon", "orders"."total" AS "total" FROM "orders") AS "source" WHERE ("source"."coupon" <> 'SAVE0' OR "source"."coupon" IS NULL) GROUP BY "source"."status", CAST("source"."placed_at" AS date) ORDER BY "source"."status" ASC, CAST("source"."placed_at" AS date) ASC;
SELECT to_char(placed_at, 'YYYY-MM') AS "orders.placed_month", COALESCE(SUM(CASE WHEN status = 'refunded' THEN total ELSE NULL END), 0) AS refunds, COALESCE(SUM(total), 0) / NULLIF(COUNT(DISTINCT account_id), 0) AS per_head FROM orders GROUP BY 1 ORDER BY 1 DESC LIMIT 500;
-- clickhouse: SELECT formatDateTime(placed_at, '%Y-%m') AS placed_month, COALESCE(SUM(CASE WHEN status = 'refunded' THEN total ELSE NULL END), 0) AS refunds, COALESCE(SUM(total), 0) / NULLIF(COUNT(DISTINCT account_id), 0) AS per_head FROM orders GROUP BY 1 ORDER BY 1 DESC LIMIT 500;
-- duckdb: SELECT strftime(placed_at, '%Y-%m') AS placed_month, COALESCE(SUM(CASE WHEN status = 'refunded' THEN total ELSE NULL END), 0) AS refunds, COALESCE(SUM(total), 0) / NULLIF(COUNT(DISTINCT account_id), 0) AS per_head FROM orders GROUP BY 1 ORDER BY 1 DESC LIMIT 500;
SELECT extract(isodow FROM placed_at AT TIME ZONE 'America/New_York') AS weekday, extract(hour FROM placed_at AT TIME ZONE 'America/New_York') AS hr, count(*) FROM orders GROUP BY 1, 2 ORDER BY 1, 2;
-- clickhouse: SELECT toDayOfWeek(placed_at, 0, 'America/New_York') AS weekday, toHour(placed_at, 'America/New_York') AS hr, count(*) FROM orders GROUP BY 1, 2 ORDER BY 1, 2;
-- duckdb: SELECT extract(isodow FROM placed_at AT TIME ZONE 'UTC' AT TIME ZONE 'America/New_York') AS weekday, extract(hour FROM placed_at AT TIME ZONE 'UTC' AT TIME ZONE 'America/New_York') AS hr, count(*) FROM orders GROUP BY 1, 2 ORDER BY 1, 2;
SELECT DISTINCT coupon FROM orders WHERE coupon IS NOT NULL ORDER BY coupon LIMIT 1000;
SELECT c.vehicle, count(*), avg(o.delivered_at - o.placed_at), sum(CASE WHEN o.delivered_at > o.placed_at + INTERVAL '45 minute' THEN 1 ELSE 0 END) AS late FROM orders o LEFT JOIN couriers c ON c.courier_id = o.courier_id GROUP BY c.vehicle ORDER BY c.vehicle;
SELECT o.order_id, o.placed_at, a.email, m.merchant, o.total FROM orders o LEFT JOIN accounts a ON a.account_id = o.account_id LEFT JOIN merchants m ON m.merchant_id = o.merchant_id WHERE o.status = 'refunded' ORDER BY o.total DESC, o.order_id LIMIT 50 OFFSET 200;
SELECT kind, date_trunc('month', happened) AS m, count(*) FROM (SELECT 'order' AS kind, placed_at AS happened FROM orders UNION ALL SELECT 'review' AS kind, written_at AS happened FROM reviews) feed GROUP BY 1, 2 ORDER BY 1, 2;
