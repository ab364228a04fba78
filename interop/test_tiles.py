"""Vector tiles, decoded by GDAL and compared with shapely and PROJ."""

import json
import math
import random

import pyogrio
import pyproj
import pytest
import shapely

from server import serve

WORLD = 2 * math.pi * 6378137
TO_MAP = pyproj.Transformer.from_crs(26910, 3857, always_xy=True).transform
X, Y = 490_000, 5_450_000


def on_map(shape):
    return shapely.transform(shape, TO_MAP, interleaved=False)


def tile_at(point, z):
    return z, int((point.x / WORLD + 0.5) * 2**z), int((0.5 - point.y / WORLD) * 2**z)


def square(z, x, y):
    side = WORLD / 2**z
    west, north = x * side - WORLD / 2, WORLD / 2 - y * side
    return shapely.box(west, north - side, west + side, north)


def load(strata, shapes, *options):
    path = strata.folder / "shapes.csv"
    lines = (f'{key},n{key},"{shape.wkt}"' for key, shape in shapes.items())
    path.write_text("id,name,wkt\n" + "\n".join(lines))
    return strata("import", path, "--key", "id", *options)


def features(server, user, path, tile, layer="rows", query=""):
    z, x, y = tile
    answer = server.get(f"/tiles/{path}/{z}/{x}/{y}.mvt{query}", user)
    assert answer.status == 200, answer.body
    file = server.strata.folder / f"{z}-{x}-{y}.pbf"
    file.write_bytes(answer.body)
    if not answer.body or layer not in pyogrio.list_layers(file)[:, 0]:
        return []
    meta, _, shapes, columns = pyogrio.raw.read(file, layer=layer)
    names = [*meta["fields"], "shape"]
    rows = zip(*columns, shapely.from_wkb(shapes), strict=True)
    return [dict(zip(names, row, strict=True)) for row in rows]


@pytest.mark.parametrize("z", [6, 11, 15])
def test_shapes_are_where_proj_puts_them_and_cut_to_the_tile(strata, z):
    rng, size = random.Random(z), WORLD / 2**z / 4

    def somewhere():
        return shapely.Point(X + rng.uniform(-size, size) * 2, Y + rng.uniform(-size, size) * 2)

    def ring():
        middle = somewhere()
        return middle.buffer(size) - middle.buffer(size / 2)

    def line():
        return shapely.LineString([somewhere() for _ in range(4)])

    shapes = {key: [somewhere, ring, line][key % 3]() for key in range(45)}
    load(strata, shapes, "--crs", "EPSG:26910")
    tile = tile_at(on_map(shapely.Point(X, Y)), z)
    with serve(strata) as server:
        user = server.user("viewer", "reader")
        drawn = features(server, user, "shapes", tile, query="?columns=name")
    cut = {key: on_map(shape) & square(*tile) for key, shape in shapes.items()}
    cut = {key: shape for key, shape in cut.items() if not shape.is_empty}
    assert len(cut) > 5
    assert sorted(int(row["key"]) for row in drawn) == sorted(cut)
    unit = WORLD / 2**z / 4096
    for row in drawn:
        assert row["name"] == f"n{row['key']}"
        inner = cut[int(row["key"])] & square(*tile).buffer(-2 * unit)
        assert inner.is_empty or row["shape"].buffer(2 * unit).covers(inner)
        assert on_map(shapes[int(row["key"])]).buffer(2 * unit).covers(row["shape"])


def test_a_crowded_tile_counts_the_rows_that_exist_and_that_the_account_sees(strata):
    points = {n: shapely.Point(X + n % 150, Y + n // 150) for n in range(15_000)}
    load(strata, points, "--crs", "EPSG:26910")
    load(strata, {key: point for key, point in points.items() if key % 10})
    with serve(strata) as server:
        user = server.user("viewer", "reader")
        for z in (0, 7, 12):
            tile = tile_at(on_map(points[0]), z)
            for query, rows in [("", 13_500), ("?at=default@1", 15_000)]:
                cells = features(server, user, "shapes", tile, "density", query)
                assert sum(cell["rows"] for cell in cells) == rows
                assert any(cell["shape"].intersects(on_map(points[7575])) for cell in cells)
        assert features(server, user, "shapes", (12, 0, 0), "density") == []
        assert server.get("/tiles/shapes/3/8/0.mvt", user).status == 404


def test_a_difference_has_old_and_new_shapes_even_with_no_known_system(strata):
    before = {key: shapely.Point(1000 + key * 10, 2000) for key in (1, 2, 3)}
    after = {1: before[1], 2: shapely.Point(1020, 2050), 4: shapely.Point(1040, 2000)}
    load(strata, before)
    load(strata, after)
    with serve(strata) as server:
        user, query = server.user("viewer", "reader"), "?from=default@1"
        drawn = features(server, user, "shapes/diff", tile_at(before[1], 14), query=query)
        document = json.loads(server.get(f"/tiles/shapes/diff{query}", user).body)
    found = {(row["key"], row["operation"], row["side"]): row["shape"] for row in drawn}
    wanted = {
        ("2", "UPDATE", "old"): before[2],
        ("2", "UPDATE", "new"): after[2],
        ("3", "DELETE", "old"): before[3],
        ("4", "INSERT", "new"): after[4],
    }
    assert found.keys() == wanted.keys()
    assert all(found[key].distance(wanted[key]) < 1 for key in wanted)
    assert not document["located"]
    assert document["bounds"][0] == pytest.approx(1020 / WORLD * 360)
