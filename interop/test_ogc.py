"""OGC API Features, as GDAL and OWSLib use it."""

import json

import pyogrio
import pyproj
import pytest
import shapely
from owslib.ogcapi.features import Features
from owslib.util import Authentication

from harness import Strata, counts, tool
from server import serve

ROWS = 250
RD = "http://www.opengis.net/def/crs/EPSG/0/28992"
TO_DEGREES = pyproj.Transformer.from_crs(28992, "OGC:CRS84").transform


def place(n):
    return 155_000 + 100 * (n % 25), 463_000 + 100 * (n // 25)


def add_poles(strata):
    """Imports a grid of poles. Only the last has a remark."""
    lines = ["tag,kind,height,checked,remark,wkt"]
    for n in range(ROWS):
        kind, remark = ["wood", "steel & iron"][n % 2], "leans" if n == ROWS - 1 else ""
        x, y = place(n)
        lines.append(f"P{n:03},{kind},{n}.5,2024-01-{1 + n % 28:02},{remark},POINT ({x} {y})")
    path = strata.folder / "poles.csv"
    path.write_text("\n".join(lines))
    strata("import", path, "--key", "tag", "--crs", "EPSG:28992")


def tags(numbers):
    return [f"P{n:03}" for n in numbers]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    strata = Strata(tmp_path_factory.mktemp("ogc"))
    add_poles(strata)
    with serve(strata) as server:
        yield server


@pytest.fixture(scope="module")
def ann(server):
    return server.user("ann")


@pytest.fixture
def source(server, ann, monkeypatch):
    """GDAL's name for the server. Only loopback is let past the proxy that cuts its network."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GDAL_HTTP_USERPWD", f"{ann.key}:{ann.secret}")
    return f"OAPIF:{server.url.rstrip('/')}/ogc"


def ogr2ogr(source, *options):
    text = tool("ogr2ogr", "-f", "GeoJSON", "/vsistdout/", source, "poles", *options)
    return json.loads(text)["features"]


def test_ogr2ogr_copies_every_page_and_property(source):
    features = ogr2ogr(source, "-oo", "PAGE_SIZE=60", "-t_srs", "EPSG:28992")
    assert [feature["properties"]["tag"] for feature in features] == tags(range(ROWS))
    assert features[-1]["properties"]["remark"] == "leans"
    for n, feature in enumerate(features):
        assert feature["geometry"]["coordinates"] == pytest.approx(place(n), abs=0.5)


def test_pyogrio_reads_the_stored_coordinates(source):
    info = pyogrio.read_info(source, layer="poles", force_feature_count=True)
    assert (info["crs"], info["features"]) == ("EPSG:28992", ROWS)
    assert info["total_bounds"] == pytest.approx((*place(0), *place(ROWS - 1)), abs=50)
    _, table = pyogrio.read_arrow(source, layer="poles")
    points = shapely.get_coordinates(shapely.from_wkb(table["wkb_geometry"]))
    assert list(map(tuple, points)) == [place(n) for n in range(ROWS)]
    assert table["height"].to_pylist() == [n + 0.5 for n in range(ROWS)]


@pytest.mark.parametrize(
    ("where", "holds"),
    [
        ("kind = 'steel & iron'", lambda n: n % 2),
        ("kind = 'wood' AND height > 200", lambda n: n % 2 == 0 and n >= 200),
        ("height = 7.5", lambda n: n == 7),
        ("tag LIKE 'P01%' OR remark IS NOT NULL", lambda n: n // 10 == 1 or n == ROWS - 1),
        ("kind ILIKE 'WO%'", lambda n: n % 2 == 0),
        ("tag IN ('P003', 'P200')", lambda n: n in (3, 200)),
        ("checked >= '2024-01-27'", lambda n: n % 28 >= 26),
    ],
)
def test_both_gdals_filter_by_attribute(source, where, holds):
    expected = tags(filter(holds, range(ROWS)))
    found = ogr2ogr(source, "-oo", "PAGE_SIZE=100", "-where", where)
    assert [feature["properties"]["tag"] for feature in found] == expected
    _, table = pyogrio.read_arrow(source, layer="poles", where=where)
    assert table["tag"].to_pylist() == expected


def test_both_gdals_filter_by_extent(source):
    box, expected = (155_050, 463_050, 155_250, 463_250), tags([26, 27, 51, 52])
    found = ogr2ogr(source, "-spat", *box, "-spat_srs", "EPSG:28992")
    assert [feature["properties"]["tag"] for feature in found] == expected
    assert pyogrio.read_arrow(source, layer="poles", bbox=box)[1]["tag"].to_pylist() == expected


@pytest.mark.parametrize("crs", ["OGC/1.3/CRS84", "EPSG/0/4326", "EPSG/0/3857", "EPSG/0/28992"])
def test_coordinates_and_their_order_agree_with_proj(server, ann, crs):
    uri = f"http://www.opengis.net/def/crs/{crs}"
    feature = server.get(f"/ogc/collections/poles/items/P030?crs={uri}", ann).json()
    expected = pyproj.Transformer.from_crs(28992, uri).transform(*place(30))
    assert feature["geometry"]["coordinates"] == pytest.approx(expected, rel=1e-7)


def test_owslib_edits_a_version_and_reads_its_past(server, ann, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    strata = server.strata
    strata("version", "create", "repairs")

    def connect(reference):
        url = f"{server.url.rstrip('/')}/versions/{reference}/ogc"
        return Features(url, auth=Authentication(ann.key, ann.secret))

    api = connect("repairs")
    assert api.feature_collections() == ["poles"]
    assert "/collections/poles/items" in api.api()["paths"]
    assert api.collection_schema("poles")["properties"]["height"]["type"] == "number"
    found = api.collection_items("poles", filter="height < 2", bbox=[5, 52, 6, 53])
    assert [feature["id"] for feature in found["features"]] == tags([0, 1])

    geometry = {"type": "Point", "coordinates": TO_DEGREES(150_000, 460_000)}
    new = {"type": "Feature", "geometry": geometry, "properties": {"tag": "N1"}}
    api.collection_item_create("poles", new)
    pole = api.collection_item("poles", "P001")
    pole["properties"]["height"] = 30
    api.collection_item_update("poles", "P001", pole)
    api.collection_item_delete("poles", "P002")

    assert counts(strata("diff", "default", "repairs")) == (1, 1, 1)
    _, table = pyogrio.read_arrow(strata.export("poles", "fgb", "--at", "repairs"))
    rows = {row["tag"]: row for row in table.to_pylist()}
    added, changed = (shapely.from_wkb(rows[tag]["wkb_geometry"]) for tag in ("N1", "P001"))
    assert (added.x, added.y) == pytest.approx((150_000, 460_000), abs=0.02)
    assert ((changed.x, changed.y), rows["P001"]["height"]) == (place(1), 30)

    past = connect("repairs@1")
    assert past.collection_item("poles", "P001")["properties"]["height"] == 1.5
    with pytest.raises(RuntimeError, match="the past cannot be changed"):
        past.collection_item_delete("poles", "P001")
