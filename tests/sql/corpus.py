"""Queries over `t(k, g, x, f, s)` and `u(k, g, y)`, both split by `k`, and `dim(id, label, rate)`, sent whole."""

# SQL defines these results up to row order, so plain DuckDB must agree with them.
DEFINED = """
FROM t
SELECT * FROM t WHERE x > $limit OR s = $word OR f < 100;  -- a comment
SELECT * FROM t WHERE x IN (0, 1, 2, 4, 5, 7, 8, 11)
SELECT * EXCLUDE (f) REPLACE (x + 1 AS x) FROM t WHERE s LIKE 'b%' AND NOT g BETWEEN 1 AND 1
SELECT k, COLUMNS('x|g') * 2 FROM t
SELECT a AS k, c FROM t AS renamed(a, b, c)
SELECT K, -x ** 2 AS a, 'it''s' AS b, 1.10 AS c, 1e3 AS d, DATE '2024-01-31' + INTERVAL (x) MONTH AS e FROM T
SELECT k, CASE WHEN x > 2 THEN [x, g][1:1] END AS a, {'n': x}.n AS b, list_transform([x], lambda v: v + g) AS c FROM t
SELECT k, unnest(string_split(s, ' ')) AS word FROM t
SELECT k, word FROM t, unnest(string_split(s, ' ')) AS w(word)
SELECT k, word, count(*) AS n FROM t, unnest(string_split(s, ' ')) AS w(word) GROUP BY ALL
SELECT k, word, n FROM t CROSS JOIN unnest(string_split(s, ' ')) WITH ORDINALITY AS w(word, n)
SELECT k, i FROM u, range(y) AS r(i)
SELECT k, unnest({'a': x, 'b': s}) FROM t ORDER BY x
SELECT k, count(*) AS n, sum(x) AS total, avg(x) AS mean, min(s) AS low, max(f) AS high FROM t GROUP BY ALL
SELECT k, g, count(DISTINCT x) AS n, median(f) AS m FROM t GROUP BY 1, 2 HAVING n > 1 ORDER BY m DESC
SELECT k, g, sum(x) AS n FROM t GROUP BY k, ROLLUP (g)
SELECT k, max(n) AS most FROM (SELECT k, s, count(*) AS n FROM t GROUP BY ALL) GROUP BY k
SELECT DISTINCT k, s FROM t
SELECT k, x, rank() OVER (PARTITION BY k ORDER BY x) AS r, sum(x) OVER (PARTITION BY k, g) AS n FROM t
SELECT * FROM t QUALIFY f = max(f) OVER (PARTITION BY k)
WITH t AS (SELECT k, x + 1 AS x FROM t) SELECT k, sum(x) AS n FROM t GROUP BY k
WITH a AS MATERIALIZED (FROM t WHERE x > 2) SELECT k, s FROM a WHERE g = 1
WITH a AS (SELECT k, avg(x) AS mean FROM t GROUP BY k) SELECT t.* FROM t JOIN a USING (k) WHERE x > mean
WITH a AS (FROM u WHERE y > 2) SELECT l.k, r.y FROM a AS l JOIN a AS r ON l.k = r.k AND l.y < r.y
SELECT k, x, label FROM t JOIN dim ON x = id
SELECT k, x, label FROM t LEFT JOIN dim ON x < id AND id < 3
SELECT k, x, label FROM dim RIGHT JOIN t ON x = id
SELECT k, label, count(*) AS n FROM (SELECT id AS k, label FROM dim) JOIN t USING (k) GROUP BY ALL
SELECT k, x FROM t ANTI JOIN dim ON x = id
SELECT k, x FROM t WHERE x NOT IN (SELECT id FROM dim WHERE id < 4)
SELECT k, x - (SELECT max(id) FROM dim) AS d FROM t
SELECT k, (SELECT count(*) FROM dim WHERE id < t.x) AS below FROM t
SELECT k, (SELECT label FROM dim WHERE id <= y ORDER BY id DESC, label LIMIT 1) AS l FROM u
SELECT k, x FROM t WHERE x = (SELECT max(y) FROM u WHERE u.k = t.k)
SELECT k, x, (SELECT count(*) FROM u WHERE u.k = t.k AND y > x) AS n FROM t
SELECT k, x FROM t AS a WHERE x > (SELECT avg(x) FROM t AS b WHERE a.k = b.k)
SELECT k, x FROM t WHERE EXISTS (FROM u WHERE u.k = t.k AND y > x)
SELECT k, x FROM t WHERE NOT EXISTS (FROM u WHERE u.k = t.k)
SELECT k, x FROM t WHERE k IN (SELECT k FROM u WHERE y > 5)
SELECT k, x, x IN (SELECT y FROM u WHERE u.k = t.k) AS found FROM t
SELECT k, x, y FROM t JOIN u USING (k, g)
SELECT k, x, y FROM t NATURAL JOIN u
SELECT t.k, x, y FROM t, u WHERE t.k = u.k AND x = y
SELECT t.k, y, label FROM t, dim, u WHERE u.k = t.k AND x = id AND y = id
SELECT t.k, x, y FROM t LEFT JOIN u ON t.k IS NOT DISTINCT FROM u.k AND x = y
SELECT k, count(x) AS xs, count(y) AS ys FROM t FULL JOIN u USING (k) GROUP BY k
SELECT coalesce(u.k, t.k) AS k, x, y FROM t FULL JOIN u ON t.k = u.k AND x = y
SELECT k, count(*) AS n FROM u AS a FULL JOIN u AS b USING (k) FULL JOIN t USING (k) GROUP BY k
SELECT k, x, y FROM t RIGHT JOIN u USING (k, g)
SELECT k, x FROM t SEMI JOIN u USING (k)
SELECT k, x FROM t UNION ALL SELECT k, y FROM u
SELECT k, x FROM t UNION ALL BY NAME SELECT y, k FROM u ORDER BY x
SELECT k, x FROM t UNION SELECT k, y FROM u
SELECT k, x FROM t EXCEPT ALL SELECT k, y FROM u
SELECT k, x FROM t INTERSECT SELECT k, y FROM u
PIVOT t ON s IN ('a', 'b') USING sum(x) GROUP BY k
WITH a AS (FROM t WHERE g = 1) SELECT k, w FROM a, unnest(string_split(s, ' ')) AS words(w)
UNPIVOT (SELECT k, x, g FROM t) ON x, g
"""

# SQL leaves ties, order or rounding open in these.
OPEN = """
SELECT *, _row FROM t
SELECT k, x, -_row AS _row FROM t
SELECT k, x, _row, lag(x) OVER (PARTITION BY k ORDER BY _row) AS before FROM t
WITH a AS (SELECT *, _row FROM t WHERE x > 1) SELECT *, lead(f) OVER (PARTITION BY k ORDER BY _row) AS next FROM a
SELECT * FROM t ORDER BY x DESC
SELECT k, sum(f), avg(f), stddev(f), first(s), last(x), list(x), string_agg(s), mode(x), arg_max(f, x) FROM t GROUP BY k
SELECT k, approx_quantile(f, 0.3), approx_count_distinct(f), approx_top_k(x, 2), entropy(x) FROM t GROUP BY k
SELECT k, sum(0.1::DOUBLE), sum(k * 0.1::DOUBLE), avg(k / 7), geomean(f) FROM t GROUP BY k
SELECT k, sum(CASE WHEN k = 2 THEN 0.1 ELSE f END), avg(coalesce(f, 0.1)), count(*) FROM t GROUP BY k
SELECT k, sum(c), sum(f) FROM (SELECT *, 0.1::DOUBLE AS c FROM t) GROUP BY k
SELECT k, sum(f), avg(f), count(w) FROM (SELECT k, f, unnest(range(x)) AS w FROM t) GROUP BY k
SELECT k, g, sum(f), list(f) FROM t WHERE x IN (0, 1, 2, 4, 5, 7, 8, 11) OR s = 'b' GROUP BY k, g
SELECT k, list(f ORDER BY x), first(f ORDER BY x), list(DISTINCT x), sum(DISTINCT f) FROM t GROUP BY k
SELECT k, sum(f * rate), list(label), first(f), arg_max(f, id), mode(label) FROM t JOIN dim ON x = id GROUP BY k
SELECT k, avg(f), stddev(f), fsum(f), product(f / 400), approx_quantile(f, 0.4) FROM t JOIN u USING (k) GROUP BY k
SELECT k, entropy(x), approx_top_k(x, 2), corr(f, y), regr_slope(f, y), skewness(f) FROM t JOIN u USING (k) GROUP BY k
SELECT k, geomean(f) FROM t JOIN u USING (k) GROUP BY k
SELECT k, sum(total), any_value(total) FROM (SELECT k, x, s, sum(f) AS total FROM t GROUP BY ALL) GROUP BY k
SELECT k, list(total) FROM (SELECT k, x, s, sum(f) AS total FROM t GROUP BY ALL) GROUP BY k
SELECT k, list(f) FROM (FROM t ORDER BY x) GROUP BY k
SELECT k, list(x), sum(x / 7) FROM (SELECT k, x FROM t UNION ALL SELECT k, y FROM u) GROUP BY k
SELECT k, list(x) FROM (SELECT k, x FROM t UNION SELECT k, y FROM u) GROUP BY k
SELECT k, sum(f), list(f) FROM t WHERE x IN (SELECT id FROM dim) GROUP BY k
SELECT k, min(s COLLATE nocase) FROM t JOIN u USING (k) GROUP BY k
SELECT k, s COLLATE nocase AS word, count(*) FROM t JOIN u USING (k) GROUP BY ALL
SELECT DISTINCT k, s COLLATE nocase AS word FROM t JOIN u USING (k)
SELECT k, s COLLATE nocase AS word FROM t JOIN u USING (k)
SELECT k, f, row_number() OVER (PARTITION BY k), ntile(3) OVER (PARTITION BY k ORDER BY x) FROM t
SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY k, g ORDER BY x DESC) <= 2
SELECT k, s, x, count(*) AS n FROM t GROUP BY k, s, x QUALIFY row_number() OVER (PARTITION BY k ORDER BY n) < 3
SELECT k, f, sum(x) OVER (PARTITION BY k ORDER BY g ROWS 3 PRECEDING) FROM t
SELECT k, f / sum(f) OVER (PARTITION BY k), first_value(f) OVER (PARTITION BY k ORDER BY x) FROM t
SELECT k, last_value(f) OVER (PARTITION BY k), first(f) OVER (PARTITION BY k, g) FROM t
SELECT k, last_value(f) OVER (PARTITION BY k ORDER BY x) FROM t
SELECT k, avg(f) OVER (PARTITION BY k ORDER BY x ROWS 40 PRECEDING), sum(f) OVER (PARTITION BY k ORDER BY g) FROM t
SELECT k, avg(f) OVER w, stddev(f) OVER w FROM t WINDOW w AS (PARTITION BY k ROWS BETWEEN 30 PRECEDING AND 2 FOLLOWING)
SELECT k, string_agg(s) OVER (PARTITION BY k ORDER BY x ROWS 2 PRECEDING) FROM t
SELECT k, lag(f) OVER (PARTITION BY k ORDER BY x) FROM (FROM t WHERE g > 0)
SELECT k, lag(x) OVER (PARTITION BY k ORDER BY g), lag(g) OVER (PARTITION BY k ORDER BY x) FROM (SELECT k, g, x FROM t)
SELECT k, to_json(t) AS whole, row_number() OVER (PARTITION BY k ORDER BY x) FROM t
SELECT DISTINCT ON (k) * FROM t
SELECT DISTINCT ON (k, g) * FROM t ORDER BY x
SELECT DISTINCT ON (k) k, f, y FROM t JOIN u USING (k)
SELECT t.k, x, u.g FROM t ASOF JOIN u ON t.k = u.k AND x >= y
SELECT k, x, label FROM t ASOF LEFT JOIN dim ON x >= id
"""

# Each with words that its message must hold.
REFUSED = """
SELECT count(*) FROM t => GROUP BY
SELECT geomean(f) FROM t => GROUP BY
SELECT g, sum(x) FROM t GROUP BY g => add k
SELECT k % 2 AS k, sum(x) FROM t GROUP BY 1 => unchanged
SELECT k::TINYINT AS k, sum(x) FROM t GROUP BY 1 => unchanged
SELECT k::DOUBLE AS k FROM t => must be the key itself
SELECT x AS k FROM t => must be the key itself
SELECT k, sum(x) FROM t GROUP BY ROLLUP (k) => ROLLUP
SELECT k, g, sum(x) FROM t GROUP BY GROUPING SETS ((k), (g)) => ROLLUP
SELECT DISTINCT g FROM t => DISTINCT
SELECT DISTINCT ON (g) k FROM t => DISTINCT
SELECT k, row_number() OVER () FROM t => PARTITION BY
SELECT k, sum(x) OVER (PARTITION BY g) FROM t => PARTITION BY
SELECT k, lag(x) OVER (PARTITION BY k) FROM (FROM t WHERE g > 0) => ORDER BY _row
FROM t LIMIT 5 => QUALIFY
FROM t ORDER BY x LIMIT 10% => QUALIFY
FROM (FROM t OFFSET 5) => QUALIFY
FROM t USING SAMPLE 10% => hash
FROM t TABLESAMPLE 5 ROWS => hash
FROM t WHERE x > (SELECT avg(x) FROM t) => GROUP BY
FROM t WHERE x IN (SELECT y FROM u) => match both sides on k
FROM t WHERE k NOT IN (SELECT k FROM u) => NOT EXISTS
SELECT k, k IN (SELECT k FROM u) AS found FROM t => EXISTS
FROM t WHERE x = 1 OR k IN (SELECT k FROM u) => EXISTS
FROM t WHERE EXISTS (FROM u) => depend
FROM t WHERE EXISTS (FROM u WHERE y > x) => match both sides on k
SELECT k, (SELECT count(*) FROM u WHERE y < x) FROM t => depend
SELECT k, (SELECT count(*) FROM u WHERE u.k < t.k) FROM t => depend
SELECT a.k FROM t AS a JOIN t AS b USING (x) => match both sides on k
SELECT t.k FROM t JOIN u ON t.k = u.k OR x = y => match both sides on k
SELECT t.k FROM t JOIN u ON t.k = u.k + 1 => match both sides on k
SELECT t.k FROM t, u => match both sides on k
SELECT t.k FROM t LEFT JOIN u ON x = y WHERE t.k IS NOT DISTINCT FROM u.k => match both sides on k
SELECT t.k FROM t ASOF JOIN u ON x >= y WHERE t.k = u.k => match both sides on k
SELECT t.k FROM t ASOF JOIN u ON t.k >= u.k => match both sides on k
SELECT t.k FROM t POSITIONAL JOIN dim => POSITIONAL
SELECT u.k, count(*) FROM t LEFT JOIN u ON t.k = u.k GROUP BY ALL => outer join
SELECT t.k, y FROM t FULL JOIN u ON t.k = u.k => must be the key itself
SELECT t.k FROM t LEFT JOIN u ON t.k = u.k JOIN u AS v ON u.k IS NOT DISTINCT FROM v.k => match both sides on k
SELECT k FROM dim LEFT JOIN t ON x = id => sent whole
SELECT k FROM t FULL JOIN dim ON x = id => sent whole
SELECT id AS k FROM dim ANTI JOIN t ON k = id => sent whole
SELECT id AS k FROM dim WHERE id IN (SELECT x FROM t) => sent whole
SELECT k FROM dim ASOF JOIN t ON id >= x => sent whole
SELECT k FROM t UNION ALL SELECT id FROM dim => reduce.over
SELECT k FROM t UNION ALL VALUES (1) => reduce.over
SELECT id AS k FROM dim EXCEPT SELECT k FROM t => reduce.over
SELECT k, x FROM t UNION SELECT y, k FROM u => depend
SELECT k, x FROM t UNION ALL SELECT y, k FROM u => must be the key itself
SELECT x FROM (SELECT x FROM t) => lacks the key k
SELECT id AS k FROM dim => does not read t
WITH unused AS (FROM t) SELECT 1 AS k => does not read t
WITH RECURSIVE r AS (SELECT k, x FROM t UNION SELECT k, x + 1 FROM r WHERE x < 3) FROM r => recursive
WITH RECURSIVE r AS (SELECT 1::BIGINT AS k UNION SELECT t.k FROM r JOIN t ON r.k = x) FROM r => recursive
"""


def lines(text):
    return text.strip().splitlines()
