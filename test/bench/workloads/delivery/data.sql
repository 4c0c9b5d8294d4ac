-- A food delivery service: four large tables that keep the keys an application would give them
-- (a time, a parent's id, a random uuid), which few of the reports can use, and five small ones.
CREATE TABLE zones AS
SELECT z AS zone_id, initcap(word) AS zone, 'City ' || chr(65 + z % 12) AS city
FROM generate_series(1, 120) z JOIN gen.words w ON w.id = z;

CREATE TABLE accounts AS
SELECT a AS account_id, word || a || '@' || (ARRAY['mail', 'post', 'inbox', 'work'])[1 + gen.zipf(a, 10, 4)] || '.example' AS email,
       (ARRAY['free', 'plus', 'family', 'business'])[1 + gen.zipf(a, 11, 4)] AS plan,
       CASE WHEN gen.chance(a, 12, 90) THEN 1 + gen.zipf(a, 13, 120) END AS zone_id,
       date '2025-12-01' + (a::bigint * 210 / (:rows / 40))::int AS signed_up_on
FROM generate_series(1, :rows / 40) a JOIN gen.words w ON w.id = a % 30000;

CREATE TABLE merchants AS
SELECT m AS merchant_id, initcap(mixed) || ' ' || m AS merchant, 1 + gen.zipf(m, 14, 120) AS zone_id,
       (ARRAY['pizza', 'burgers', 'sushi', 'curry', 'salads', 'bakery', 'noodles', 'grill'])[1 + gen.zipf(m, 15, 8)] AS cuisine,
       ((10 + gen.even(m, 16, 20)) / 100.0)::numeric(4, 2) AS commission
FROM generate_series(1, 4000) m JOIN gen.words w ON w.id = m + 200;

CREATE TABLE dishes AS
SELECT d AS dish_id, word || ' ' || d AS dish, gen.chance(d, 17, 25) AS is_vegan,
       (ARRAY['main', 'side', 'drink', 'dessert'])[1 + gen.zipf(d, 18, 4)] AS course,
       ((150 + gen.even(d, 19, 2400)) / 100.0)::numeric(8, 2) AS list_price
FROM generate_series(1, 40000) d JOIN gen.words w ON w.id = d % 30000;

CREATE TABLE couriers AS
SELECT c AS courier_id, initcap(word) || ' ' || c AS courier,
       (ARRAY['bicycle', 'scooter', 'car'])[1 + gen.zipf(c, 20, 3)] AS vehicle
FROM generate_series(1, 2500) c JOIN gen.words w ON w.id = c + 5000;

ALTER TABLE zones ADD PRIMARY KEY (zone_id);
ALTER TABLE accounts ADD PRIMARY KEY (account_id);
ALTER TABLE merchants ADD PRIMARY KEY (merchant_id);
ALTER TABLE dishes ADD PRIMARY KEY (dish_id);
ALTER TABLE couriers ADD PRIMARY KEY (courier_id);

-- Row i of n belongs to an account that has signed up by then.
CREATE FUNCTION gen.account(i bigint, stream int, n bigint) RETURNS int IMMUTABLE PARALLEL SAFE
    RETURN 1 + gen.even(i, stream, greatest(1, (:rows / 40) * (n + 6 * i) / (7 * n)));

-- Eight events to a session, which goes some way down the funnel. Phones report up to a minute late.
CREATE TABLE activity AS
SELECT timestamptz '2026-01-01 00:00+00' + (s * 8 * 15552000000 / :rows + step * 9000 + gen.even(i, 30, 9000)) * interval '1 millisecond' AS happened_at,
       CASE WHEN gen.chance(s, 31, 92) THEN account END AS account_id,
       md5((account * 2 + gen.chance(s, 32, 20)::int)::text)::uuid AS device_id,
       gen.bits(s, 33) AS session_id,
       action,
       (ARRAY['android', 'ios', 'web'])[1 + gen.zipf(account, 34, 3)] AS platform,
       '5.' || s * 8 * 20 / :rows + 3 - gen.zipf(account, 35, 4) || '.' || gen.zipf(account, 36, 5) AS app_version,
       20 + gen.zipf(i, 37, 4000) AS latency_ms,
       CASE WHEN gen.chance(account, 38, 80) THEN (100 - gen.even(s, 39, 90) - step)::smallint END AS battery,
       jsonb_strip_nulls(jsonb_build_object(
           'screen', (ARRAY['home', 'search', 'menu', 'basket', 'payment', 'tracking'])[1 + gen.zipf(i, 40, 6)],
           'variant', chr(97 + gen.even(account, 41, 3)),
           'source', CASE WHEN step = 0 THEN (ARRAY['direct', 'push', 'email', 'ad'])[1 + gen.zipf(s, 42, 4)] END,
           'merchant', CASE WHEN action IN ('view_menu', 'add_to_basket') THEN 1 + gen.zipf(s, 43, 4000) END,
           'error', CASE WHEN gen.chance(i, 44, 2) THEN jsonb_build_object('code', 400 + gen.zipf(i, 45, 104), 'retry', gen.chance(i, 46, 50)) END)) AS properties
FROM (SELECT i, i / 8 AS s, (i % 8)::int AS step, gen.account(i / 8, 47, :rows / 8) AS account,
             CASE WHEN i % 8 <= gen.zipf(i / 8, 48, 7) AND i % 8 < 5
                  THEN (ARRAY['open', 'view_menu', 'add_to_basket', 'checkout', 'pay'])[1 + i % 8]
                  ELSE (ARRAY['scroll', 'search', 'track'])[1 + gen.zipf(i, 49, 3)] END AS action
      FROM generate_series(0::bigint, :rows - 1) i) e;

CREATE TABLE orders AS
SELECT o AS order_id, placed_at, gen.account(o, 50, :rows / 4) AS account_id,
       1 + gen.zipf(o, 51, 4000) AS merchant_id,
       CASE WHEN fate < 88 THEN 1 + gen.even(o, 52, 2500) END AS courier_id,
       CASE WHEN fate < 85 THEN 'delivered' WHEN fate < 88 THEN 'refunded' WHEN fate < 95 THEN 'collected' ELSE 'cancelled' END::varchar(16) AS status,
       CASE WHEN fate < 88 THEN placed_at + (900 + gen.zipf(o, 53, 5000)) * interval '1 second' END AS delivered_at,
       ((600 + gen.zipf(o, 54, 20000)) / 100.0)::numeric(10, 2) AS total,
       (CASE WHEN gen.chance(o, 55, 35) THEN gen.even(o, 56, 12) / 2.0 END)::numeric(6, 2) AS tip,
       CASE WHEN gen.chance(o, 57, 15) THEN 'SAVE' || gen.zipf(o, 58, 300) END AS coupon,
       gen.even(o, 59, 1000000007) / 83333333::float8 AS distance_km
FROM (SELECT o, gen.even(o, 60, 100) AS fate,
             timestamptz '2026-01-01 00:00+00' + (o * 4 * 15552000 / :rows) * interval '1 second' AS placed_at
      FROM generate_series(0::bigint, :rows / 4 - 1) o) placed;

CREATE TABLE items AS
SELECT o AS order_id, line::smallint, dish_id, (1 + gen.zipf(o * 8 + line, 61, 6))::smallint AS quantity,
       (list_price * (100 - gen.zipf(o * 8 + line, 62, 30)) / 100)::numeric(8, 2) AS price
FROM (SELECT o, line, gen.zipf(o, 51, 4000) * 10 + 1 + gen.zipf(o * 8 + line, 63, 10) AS dish_id
      FROM generate_series(0::bigint, :rows / 4 - 1) o, generate_series(1, 1 + gen.even(o, 64, 5)) line) l
JOIN dishes USING (dish_id)
ORDER BY o, line;

CREATE TABLE reviews AS
WITH vocabulary AS MATERIALIZED (SELECT string_agg(rpad(word, 10), '' ORDER BY id)::bytea AS words FROM gen.words)
SELECT md5('review' || order_id)::uuid AS review_id, order_id, merchant_id,
       placed_at + gen.zipf(order_id, 70, 200000) * interval '1 second' AS written_at,
       (5 - gen.zipf(order_id, 71, 5))::smallint AS stars,
       (SELECT string_agg(CASE WHEN gen.even(order_id * 512 + n, 72, 300) = 0
                               THEN (ARRAY['cold', 'late', 'Refund', 'delicious'])[1 + gen.even(order_id * 512 + n, 73, 4)]
                               ELSE rtrim(encode(substr(words, 1 + 10 * gen.zipf(order_id * 512 + n, 74, 30000), 10), 'escape')) END, ' ' ORDER BY n)
        FROM generate_series(1, 10 + gen.zipf(order_id, 75, 400)) n) AS body
FROM orders, vocabulary
WHERE gen.chance(order_id, 76, 16);
