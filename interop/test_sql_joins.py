"""Joins by USING give what DuckDB gives."""

import itertools

import duckdb

from harness import REFUSED

TABLES = {
    "m": "k,g,vm\n1,1,a\n2,1,b\n5,2,c\n",
    "b": "k,vb\n2,d\n3,e\n5,f\n",
    "z": "k,vz\n1,g\n3,h\n4,i\n5,j\n",
    "a": "g,va\n1,k\n3,l\n",
}
KINDS = ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
QUERIES = [
    "SELECT * FROM {}",
    "SELECT k, m.k AS mine, k + 1 AS next FROM {} WHERE k > 1 ORDER BY k",
    "SELECT vm FROM {} WHERE m.k IS NULL OR k IN (SELECT k FROM z) ORDER BY k",
    "SELECT k, count(*) AS n FROM {} GROUP BY k HAVING k < 5",
]
SOURCES = [
    *(f"m {one} b USING (k)" for one in KINDS),
    *(f"m {one} b USING (k) {two} z USING (k)" for one, two in itertools.product(KINDS, KINDS)),
    "m FULL JOIN (SELECT * FROM b WHERE k > 2) USING (k) LEFT JOIN a USING (g)",
]


def test_shared_columns_of_joins(strata, tmp_path):
    peer = duckdb.connect()
    for name, text in TABLES.items():
        (path := tmp_path / f"{name}.csv").write_text(text)
        strata("import", path, "--key", text[0])
        peer.read_csv(str(path)).create(name)
    for source in SOURCES:
        for query in QUERIES if "(SELECT" not in source else QUERIES[:1]:
            theirs = peer.sql(query.format(source)).to_arrow_table().to_pylist()
            ours = strata("sql", query.format(source))["rows"]
            if "ORDER BY" not in query:
                ours, theirs = (sorted(rows, key=lambda row: row["k"]) for rows in (ours, theirs))
            assert ours == theirs, query.format(source)

    for source in [
        "m NATURAL FULL JOIN b",
        "m JOIN b USING (k) FULL JOIN a USING (g)",
        "m RIGHT JOIN b USING (k) NATURAL JOIN z",
        "m RIGHT JOIN b USING (k) LEFT ANTI JOIN z USING (k)",
        "m LEFT JOIN b USING (k) LEFT SEMI JOIN z ON z.k = m.k",
    ]:
        assert "ON" in strata("sql", f"SELECT * FROM {source}", status=REFUSED)["error"]["hint"]
