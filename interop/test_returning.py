"""A file that comes back changes only what was edited in it, by every route.

Each case exports a table with random options, has another program edit the file while the office
edits the database, and brings the file back several times. A plain dictionary says what the table
must be afterwards.
"""

import itertools
import os
import random
import shutil
import zipfile

import pyogrio
import pyproj
import pytest
import shapely

from editors import EDITORS
from harness import counts
from server import serve

SEEDS = range(int(os.environ.get("STRATA_RETURNING_SEEDS", "2")))
COLUMNS = {
    "name": "text",
    "material": "text",
    "diameter": "integer",
    "length_in_metres": "number",
    "laid": "date",
    "geom": "geometry",
}
WEST = "499000,5700000,500500,5800000"
TO_DEGREES = pyproj.Transformer.from_crs(32631, 4326, always_xy=True)


def random_value(dice, column):
    if column == "geom":
        x, y = dice.uniform(500_000, 501_000), dice.uniform(5_750_000, 5_751_000)
        return f"LINESTRING ({x!r} {y!r}, {x + dice.random()!r} {y + 9 * dice.random()!r})"
    if dice.random() < 0.1:
        return None
    return {
        "material": f"{dice.choice(['iron', 'PVC', 'béton'])} {dice.randrange(10**6)}",
        "diameter": dice.randrange(10**6),
        "length_in_metres": dice.randrange(10**7) / 100 + 0.25,
        "laid": f"{dice.randrange(1971, 2020)}-0{dice.randrange(1, 10)}-1{dice.randrange(10)}",
    }[column]


def literal(value):
    return "NULL" if value is None else f"'{value}'" if isinstance(value, str) else repr(value)


class Utility:
    """A database of mains and their valves, and the model of it: each main's cells by its name."""

    def __init__(self, strata, dice):
        self.strata, self.dice = strata, dice
        self.key = dice.choice(["fid", "name"])
        self.names = (f"M{number}" for number in itertools.count())
        self.model, self.ids, self.inexact = {}, {}, set()
        columns = [f"--column={name}:{type}" for name, type in COLUMNS.items()]
        key = ["--key", "name"] if self.key == "name" else []
        strata("table", "create", "mains", *columns, *key, "--crs", "EPSG:32631")
        main = f"--column=main:{'text' if key else 'integer'}"
        strata("table", "create", "valves", main, "--references", "main:mains:cascade")
        self.insert(40)
        self.check()
        strata("sql", f"INSERT INTO valves (main) SELECT {self.key} FROM mains")
        self.with_valve = set(self.model)
        # The ids get gaps, and the highest one is that of a deleted row.
        self.delete([*dice.sample(sorted(self.model)[:-9], 4), "M39"])

    def new_row(self, columns=COLUMNS):
        row = dict.fromkeys(COLUMNS) | {"name": next(self.names)}
        return row | {it: random_value(self.dice, it) for it in columns if it != "name"}

    def insert(self, count):
        # These lengths have more digits than a spreadsheet keeps.
        rows = [self.new_row() | {"length_in_metres": self.dice.random()} for _ in range(count)]
        self.model |= {row["name"]: row for row in rows}
        values = ", ".join(f"({', '.join(map(literal, row.values()))})" for row in rows)
        self.strata("sql", f"INSERT INTO mains ({', '.join(COLUMNS)}) VALUES {values}")

    def update(self, name, column):
        value = self.model[name][column] = random_value(self.dice, column)
        self.strata("sql", f"UPDATE mains SET {column} = {literal(value)} WHERE name = '{name}'")

    def delete(self, names):
        self.model = {name: row for name, row in self.model.items() if name not in names}
        self.strata("sql", f"DELETE FROM mains WHERE name IN ({', '.join(map(literal, names))})")

    def check(self):
        columns = ", ".join(column for column in COLUMNS if column != "geom")
        query = f"SELECT {self.key} AS id, {columns}, ST_AsText(geom) AS geom FROM mains"
        rows = self.strata("sql", query)["rows"]
        assert sorted(row["name"] for row in rows) == sorted(self.model)
        for row in rows:
            name, id = row["name"], row.pop("id")
            # A row keeps its id for life, and no other row ever has it.
            assert self.ids.setdefault(name, id) == id
            assert list(self.ids.values()).count(id) == 1
            expected = dict(self.model[name])
            shapes = [shapely.from_wkt(it.pop("geom")) for it in (row, expected)]
            tolerance = 0.01 if name in self.inexact else 0
            assert shapes == [None, None] or shapely.equals_exact(*shapes, tolerance), name
            assert row == expected

    def check_valves(self):
        query = f"SELECT m.name FROM valves v LEFT JOIN mains m ON m.{self.key} = v.main"
        names = [row["name"] for row in self.strata("sql", query)["rows"]]
        assert sorted(names) == sorted(self.with_valve & set(self.model))


class Extract:
    """A file that has gone out, and the cells that the crew and the office have each touched."""

    def __init__(self, utility, extension, is_checkout):
        self.utility, self.extension = utility, extension
        dice, strata = utility.dice, utility.strata
        self.path = strata.folder / f"extract.{extension}"
        self.columns, self.is_in_degrees = list(COLUMNS), False
        options, conditions = [], ["true"]
        if dice.random() < 0.5:
            options += ["--bbox", WEST]
            conditions.append(f"ST_Intersects(geom, ST_MakeEnvelope({WEST}))")
        if is_checkout:
            strata("checkout", self.path, *options)
        else:
            # A whole table in text has no record, and is the whole truth.
            if dice.random() < 0.5 or (extension in ("csv", "tsv") and not options):
                conditions.append("name NOT LIKE '%3'")
                options += ["--where", conditions[-1]]
            if dice.random() < 0.5:
                self.columns = ["geom", "name", *dice.sample(list(COLUMNS)[1:-1], 2)]
                options += ["--columns", ",".join(self.columns)]
            if dice.random() < 0.4:
                self.is_in_degrees = True
                options += ["--crs", "EPSG:4326"]
            if dice.random() < 0.3 or extension in ("shp", "gdb"):
                options.append("--accept-loss")
            strata("export", "mains", self.path, *options)
        query = f"SELECT name FROM mains WHERE {' AND '.join(conditions)}"
        self.names = sorted(row["name"] for row in strata("sql", query)["rows"])
        self.highest = max(utility.ids[name] for name in self.names)
        self.by_crew, self.by_office = set(), set()

    def untouched(self, touched, names):
        return [name for name in names if not any(name == other for other, _ in touched)]

    def free_cell(self, touched, names, columns):
        cells = itertools.product(names, [column for column in columns if column != "name"])
        return self.utility.dice.choice([cell for cell in cells if cell not in touched])

    def office_works(self):
        """Edits what the crew has not. That includes other cells of the crew's rows."""
        utility = self.utility
        for _ in range(utility.dice.randrange(3)):
            cell = self.free_cell(self.by_crew, sorted(utility.model), COLUMNS)
            self.by_office.add(cell)
            utility.update(*cell)
        if utility.dice.random() < 0.5:
            utility.insert(2)
        if utility.dice.random() < 0.3:
            utility.delete(
                [utility.dice.choice(self.untouched(self.by_crew, sorted(utility.model)))]
            )

    def crew_works(self, most):
        """Edits the file where the office has not, and the model likewise."""
        utility, edits = self.utility, []
        for _ in range(utility.dice.randrange(most + 1)):
            names = [name for name in self.names if name in utility.model]
            action = utility.dice.choice(["insert", "delete", "update", "update"])
            if action == "insert":
                row = utility.new_row(self.columns)
                name, cells = row["name"], {column: row[column] for column in self.columns}
                utility.model[name] = row
                self.names.append(name)
                if utility.key == "fid" and utility.dice.random() < 0.7:
                    self.highest += 1
                    cells["fid"] = self.highest
            elif action == "delete":
                name, cells = utility.dice.choice(self.untouched(self.by_office, names)), {}
                del utility.model[name]
            else:
                name, column = self.free_cell(self.by_office, names, self.columns)
                cells = {column: random_value(utility.dice, column)}
                utility.model[name] |= cells
            self.by_crew |= {(name, column) for column in cells}
            if "geom" in cells and (self.is_in_degrees or self.extension == "gdb"):
                utility.inexact.add(name)
            if "geom" in cells and self.is_in_degrees:
                line = shapely.from_wkt(cells["geom"])
                cells["geom"] = shapely.LineString(TO_DEGREES.itransform(line.coords)).wkt
            edits.append((action, name, cells))
        EDITORS[self.extension](self.path, edits)

    def zipped(self):
        """The file with all that lies beside it, as somebody would send it."""
        archive = self.path.with_name("sent.zip")
        with zipfile.ZipFile(archive, "w") as sent:
            for pattern in ("extract.*", "extract.*/*"):
                for path in self.path.parent.glob(pattern):
                    sent.write(path, path.relative_to(self.path.parent))
        return archive


def upload(extract):
    with serve(extract.utility.strata, "--anonymous", "editor") as server:
        answer = server.call(
            "POST", "/api/packages?name=sent.zip", body=extract.zipped().read_bytes()
        )
    assert answer.json()["outcome"] == "committed", answer.body.decode()
    return answer.json()


def bring_back(route, extract):
    strata = extract.utility.strata
    if route == "upload":
        return upload(extract)
    if route == "load":
        return strata("load", extract.path)
    preview = strata(route, extract.path, "--dry-run")
    done = strata(route, extract.path, "--expect", preview["seen"])
    assert counts(done) == counts(preview)
    return done


ROUTES = [(extension, route) for extension in EDITORS for route in ("import", "load", "upload")]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("extension", "route"), [*ROUTES, ("gpkg", "checkin")])
def test_the_table_is_the_model_after_every_return(strata, extension, route, seed):
    dice = random.Random(f"{extension} {route} {seed}")
    utility = Utility(strata, dice)
    extract = Extract(utility, extension, is_checkout=route == "checkin")
    strata("marker", "create", "sent")
    for most_edits in (6, 2, 2):
        extract.office_works()
        extract.crew_works(most_edits)
        try:
            done = bring_back(route, extract)
        except AssertionError as failure:
            # Where little of the first edits is left, only the user can say that it is that copy.
            if "may be that copy or another" not in str(failure):
                raise
            done = strata("import", extract.path, "--copy", "same")
        utility.check()
        if route == "checkin":
            extract.names = sorted(pyogrio.read_dataframe(extract.path, layer="mains")["name"])
            continue
        if "state" in done and dice.random() < 0.3:
            strata("revert", done["state"])
            strata("import", extract.path, "--copy", "same")
            utility.check()
        if dice.random() < 0.3:
            strata("compress", "--prune-before", strata("log")["states"][0]["moment"])
    assert "state" not in strata("checkin" if route == "checkin" else "import", extract.path)
    utility.check_valves()


AWKWARD = """
    ('ring', 'POLYGON ((0 0, 9 0, 9 9, 0 0), (5 1, 8 1, 8 4, 5 1))'),
    ('other way round', 'POLYGON ((0 0, 9 9, 9 0, 0 0))'),
    ('one of many', 'MULTIPOLYGON (((0.123456789012345 0, 9 0, 9 9, 0.123456789012345 0)))'),
    ('curved', 'CURVEPOLYGON (CIRCULARSTRING (0 0, 4 0, 0 0))'),
    ('nowhere', NULL)
"""
WRITTEN = [*EDITORS, "sqlite", "geojsonl", "fgb", "zip", "gpkg.zip", "csv.zip", "gml", "kml", "ods"]


@pytest.mark.parametrize("options", [[], ["--crs", "EPSG:4326", "--where", "name <> 'ring'"]])
@pytest.mark.parametrize("extension", WRITTEN)
def test_what_an_export_lost_is_no_edit(strata, extension, options):
    cells = {
        "a rather long name:text": "repeat('é', 300)",
        "a rather long number:integer": "9007199254740993",
        "ratio:number": "1.0 / 3e20",
        "price:decimal(30,10)": "'12345678901234567890.0123456789'",
        "seen:instant": "'2020-02-03T04:05:06.789123Z'",
        "local:timestamp": "'1850-02-03T04:05:06.789123'",
        "day:date": "'1850-02-03'",
        "clock:time": "'04:05:06.789123'",
        "is_open:boolean": "true",
        "details:json": """'{"notes": "' || repeat('x', 300) || '"}'""",
        "blank:text": "''",
        "code:text": "'0042'",
    }
    columns = [f"--column={column}" for column in ["name:text", "geom:geometry", *cells]]
    strata("table", "create", "t", *columns, "--crs", "EPSG:3857")
    strata("sql", f"INSERT INTO t (name, geom) VALUES {AWKWARD}")
    if extension == "gdb":
        # A File Geodatabase holds one type of geometry.
        strata("sql", "DELETE FROM t WHERE name IN ('one of many', 'curved')")
    changes = ", ".join(f'"{column.split(":")[0]}" = {value}' for column, value in cells.items())
    strata("sql", f"UPDATE t SET {changes} WHERE name <> 'other way round'")
    path = strata.export("t", extension, "--accept-loss", *options)
    strata("sql", "UPDATE t SET name = upper(name)")
    assert "state" not in strata("import", path)
    assert counts(strata("load", path)) == (0, 0, 0)


def test_two_crews_copies_of_one_export_both_count(strata):
    utility = Utility(strata, random.Random(1))
    path = strata.export("mains", "gpkg")
    copies = [shutil.copy(path, strata.folder / f"{crew}.gpkg") for crew in ("north", "south")]
    for copy in copies:
        row = utility.new_row()
        utility.model[row["name"]] = row
        EDITORS["gpkg"](copy, [("insert", row["name"], row)])
    for copy in [*copies, *copies]:
        strata("import", copy)
    utility.check()
