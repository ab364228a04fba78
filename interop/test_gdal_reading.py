"""What GDAL would drop or change without a warning arrives whole, or is refused."""

import json
import shutil
import sqlite3
import struct
import zipfile
from contextlib import closing

import pytest
import shapely

from harness import OPEN_RING, REFUSED, Strata, counts, tool
from readers import read_gdal


def rows(strata, query):
    return [tuple(row.values()) for row in strata("sql", query)["rows"]]


def refusal(strata, *words):
    return strata(*words, status=REFUSED)["error"]["message"]


def shown(strata, table):
    return json.dumps(strata("table", "show", table))


def write(strata, name, text, encoding="utf-8"):
    path = strata.folder / name
    path.write_text(text, encoding)
    return path


def gml(strata, *features, head="", encoding="utf-8"):
    members = "".join(
        f'<gml:featureMember><a:t gml:id="f{n}">{feature}</a:t></gml:featureMember>'
        for n, feature in enumerate(features)
    )
    text = (
        f'<?xml version="1.0" encoding="{encoding}"?><a:All xmlns:a="urn:a"'
        ' xmlns:gml="http://www.opengis.net/gml" xmlns:xlink="http://www.w3.org/1999/xlink">'
        f"{head}{members}</a:All>"
    )
    return write(strata, "t.gml", text, encoding)


def point(name, position, system="EPSG:25832"):
    shape = f'<gml:Point srsName="{system}"><gml:pos>{position}</gml:pos></gml:Point>'
    return f"<a:{name}>{shape}</a:{name}>"


def line(numbers, attributes=""):
    shape = f"<gml:LineString {attributes}><gml:posList>{numbers}</gml:posList></gml:LineString>"
    return f"<a:axis>{shape}</a:axis>"


ENVELOPE = (
    '<gml:boundedBy><gml:Envelope srsName="EPSG:25832" srsDimension="3">'
    "<gml:lowerCorner>400 9000 1</gml:lowerCorner><gml:upperCorner>410 9010 2</gml:upperCorner>"
    "</gml:Envelope></gml:boundedBy>"
)


@pytest.mark.parametrize("has_guess_beside", [False, True])
def test_gml_codes_stay_text_and_numbers_stay_numbers(strata, has_guess_beside):
    path = gml(
        strata,
        "<a:lot>007</a:lot><a:block>2E5</a:block><a:tag>01</a:tag><a:tag>2</a:tag><a:n>1.5</a:n>"
        '<a:id>12345678901234567890123</a:id><a:owner xlink:href="#o1"/>',
        "<a:lot>7</a:lot><a:block>2</a:block><a:n>2</a:n>",
    )
    if has_guess_beside:
        tool("ogrinfo", "-ro", path)
        assert path.with_suffix(".gfs").exists()
    strata("import", path)
    first, second = rows(strata, "SELECT lot, block, n, id, owner_href, tag FROM t ORDER BY n")
    assert first[:5] == ("007", "2E5", 1.5, "12345678901234567890123", "#o1")
    assert json.loads(first[5]) == ["01", "2"]
    assert second == ("7", "2", 2, None, None, None)
    assert counts(strata("import", path)) == (0, 0, 0)


@pytest.mark.parametrize("encoding", ["utf-8", "ISO-8859-1"])
def test_every_geometry_of_a_gml_feature_arrives(strata, encoding):
    labels = point("label", "1 2") + point("label", "3 4")
    axis = line("0 0 5 5", 'srsName="EPSG:25832"')
    origin = point("origin", "52 5", "urn:ogc:def:crs:EPSG::4258")
    features = [f"<a:name>Zoë</a:name>{labels}{axis}{origin}", f"<a:name>b</a:name>{axis}"]
    strata("import", gml(strata, *features, encoding=encoding))
    shapes = "ST_AsText(axis), ST_AsText(label), ST_AsText(origin)"
    assert rows(strata, f"SELECT name, {shapes} FROM t ORDER BY gml_id") == [
        ("Zoë", "LINESTRING (0 0, 5 5)", "MULTIPOINT ((1 2), (3 4))", "POINT (5 52)"),
        ("b", "LINESTRING (0 0, 5 5)", None, None),
    ]
    systems = [it["crs"] for it in strata("table", "show", "t")["columns"] if it["crs"]]
    assert systems == ["EPSG:25832", "EPSG:25832", "EPSG:4258"]


@pytest.mark.parametrize(
    ("head", "feature", "expected"),
    [
        (ENVELOPE, line("400 9000 1 410 9010 2"), "Z (400 9000 1, 410 9010 2)"),
        ("", ENVELOPE + line("400 9000 1 410 9010 2"), "Z (400 9000 1, 410 9010 2)"),
        (ENVELOPE, line("400 9000 405 9005 410 9010"), "(400 9000, 405 9005, 410 9010)"),
        ("", line("1 2 3 4 5 6", 'srsName="EPSG:7415"'), "Z (1 2 3, 4 5 6)"),
        ("", line("1 2 3 4 5 6", 'srsName="EPSG:28992"'), "(1 2, 3 4, 5 6)"),
    ],
)
def test_gml_coordinates_inherit_their_dimension(strata, head, feature, expected):
    strata("import", gml(strata, feature, head=head))
    assert rows(strata, "SELECT ST_AsText(axis) FROM t") == [(f"LINESTRING {expected}",)]


def test_gml_geometries_that_are_alternatives_share_a_column(strata):
    strata("import", gml(strata, point("at", "1 2"), line("0 0 5 5", 'srsName="EPSG:25832"')))
    columns = strata("table", "show", "t")["columns"]
    (name,) = [it["name"] for it in columns if it["type"] == "geometry"]
    assert rows(strata, f"SELECT count({name}) FROM t") == [(2,)]


def test_a_gml_geometry_with_a_part_elsewhere_is_refused(strata):
    own = point("at", "1 2").replace("a:at", "gml:pointMember")
    parts = f'<a:g><gml:MultiPoint>{own}<gml:pointMember xlink:href="#p"/></gml:MultiPoint></a:g>'
    assert "xlink:href" in refusal(strata, "import", gml(strata, parts))


def test_a_gml_column_in_two_systems_is_refused(strata):
    path = gml(strata, point("at", "1 2"), point("at", "1 2", "EPSG:25833"))
    assert "two coordinate systems" in refusal(strata, "import", path)
    assert counts(strata("import", path, "--accept-loss")) == (2, 0, 0)
    assert "EPSG" not in shown(strata, "t")


def test_a_gml_schema_that_lacks_a_property_is_set_aside(strata):
    path = strata.folder / "t.gml"
    tool("ogr2ogr", path, write(strata, "t.csv", "name,kind\nElm,a\n"))
    path.write_text(path.read_text().replace("</ogr:kind>", "</ogr:kind><ogr:lot>007</ogr:lot>"))
    strata("import", path)
    assert rows(strata, "SELECT name, lot FROM t") == [("Elm", "007")]


def kml(placemark):
    return (
        '<kml xmlns="http://www.opengis.net/kml/2.2"><Document><Schema name="s" id="s">'
        '<SimpleField name="NAME" type="string"/></Schema><Folder><name>t</name>'
        f"<Placemark><name>V1</name><ExtendedData>{placemark}</ExtendedData></Placemark>"
        "</Folder></Document></kml>"
    )


@pytest.mark.parametrize("extension", ["kml", "kmz"])
def test_kml_attributes_do_not_overwrite_the_placemark(strata, extension):
    data = {"name": "Mill Lane", "begin": "spring", "pipe size": "007"}
    text = kml("".join(f'<Data name="{k}"><value>{v}</value></Data>' for k, v in data.items()))
    path = write(strata, f"t.{extension}", text)
    if extension == "kmz":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("doc.kml", text)
    strata("import", path, "--table", "t")
    assert rows(strata, 'SELECT kml_name, name, "begin", "pipe size" FROM t') == [
        ("V1", *data.values())
    ]


def test_a_kml_attribute_that_gdal_passes_over_is_refused(strata):
    data = '<SchemaData schemaUrl="#s"><SimpleData name="depth">3</SimpleData></SchemaData>'
    assert "values of depth" in refusal(strata, "import", write(strata, "t.kml", kml(data)))


def test_gpx_extensions_and_links_arrive(strata):
    plain = '<wpt lat="1" lon="1"><name>a</name></wpt>' * 30_000
    links = "".join(f'<link href="{n}"/>' for n in "abc")
    last = f'<wpt lat="2" lon="2">{links}<extensions><u:code>007</u:code></extensions></wpt>'
    root = '<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1" xmlns:u="urn:u">'
    strata("import", write(strata, "t.gpx", f"{root}{plain}{last}</gpx>"), "--layer", "waypoints")
    query = "SELECT u_code, link3_href FROM waypoints WHERE name IS NULL"
    assert rows(strata, query) == [("007", "c")]


def dxf(version, *entities):
    header = [9, "$ACADVER", 1, version, 9, "$DWGCODEPAGE", 3, "ANSI_1252"]
    text = [0, "TEXT", 8, "Straße", 10, 1, 20, 2, 40, 1, 1, "Ø 300"]
    sections = [0, "SECTION", 2, "HEADER", *header, 0, "ENDSEC", 0, "SECTION", 2, "ENTITIES"]
    return "".join(f"{it}\n" for it in [*sections, *text, *entities, 0, "ENDSEC", 0, "EOF"])


@pytest.mark.parametrize(
    ("version", "encoding"), [("AC1015", "cp1252"), ("AC1021", "utf-8"), ("AC1032", "cp1252")]
)
def test_dxf_text_is_read_in_its_character_set(strata, version, encoding):
    strata("import", write(strata, "t.dxf", dxf(version), encoding), "--table", "t")
    assert rows(strata, "SELECT layer, text FROM t") == [("Straße", "Ø 300")]


def test_dxf_entities_that_gdal_passes_over_are_refused(strata):
    path = write(strata, "t.dxf", dxf("AC1032", 0, "MESH", 8, "0"))
    assert "MESH" in refusal(strata, "import", path)
    assert counts(strata("import", path, "--accept-loss")) == (1, 0, 0)


def geodatabase(strata, *statements):
    """A geodatabase that GDAL makes of the tables of an SQLite file."""
    source, path = strata.folder / "source.gpkg", strata.folder / "t.gdb"
    tool("ogr2ogr", source, write(strata, "other.csv", "a,b\n1,2\n"))
    with closing(sqlite3.connect(source)) as connection:
        connection.executescript(";".join(statements))
    tool("ogr2ogr", "-f", "OpenFileGDB", path, source)
    return path


PIPES = [
    "CREATE TABLE pipes (fid INTEGER PRIMARY KEY, status MEDIUMINT NOT NULL, roughness FLOAT)",
    "INSERT INTO pipes VALUES (1, 4, 130.1)",
    "INSERT INTO gpkg_contents (table_name, data_type) VALUES ('pipes', 'attributes')",
]


def test_a_geodatabase_keeps_not_null_and_32_bit_floats(strata):
    strata("import", geodatabase(strata, *PIPES))
    assert rows(strata, "SELECT CAST(roughness AS TEXT) FROM pipes") == [("130.1",)]
    strata("sql", "UPDATE pipes SET status = NULL", status=REFUSED)
    strata("sql", "UPDATE pipes SET roughness = NULL")


def test_a_damaged_table_does_not_block_the_rest_of_a_geodatabase(strata):
    path = geodatabase(strata, *PIPES)
    (table,) = [it for it in path.glob("*.gdbtable") if b"r\0o\0u\0g\0h\0" in it.read_bytes()]
    table.write_bytes(table.read_bytes()[:50])
    assert "pipes" in refusal(strata, "import", path)
    assert counts(strata("import", path, "--layer", "other")) == (1, 0, 0)
    assert "pipes" in json.dumps(strata("import", path, "--accept-loss"))


def test_a_geodatabase_keeps_its_vertical_system(strata):
    path, source = strata.folder / "t.gdb", write(strata, "t.csv", "n,wkt\na,POINT Z (1 2 3)\n")
    tool("ogr2ogr", "-f", "OpenFileGDB", path, source, "-nlt", "POINTZ", "-a_srs", "EPSG:2056+5729")
    # ArcGIS writes the horizontal code beside the WKT, and GDAL 3.6 then reads only that.
    items, old = path / "a00000004.gdbtable", b"<HighPrecision>true</HighPrecision>"
    items.write_bytes(items.read_bytes().replace(old, b"<WKID>2056</WKID>".ljust(len(old))))
    strata("import", path)
    assert "LHN95" in tool("ogrinfo", "-so", "-al", strata.export("t", "gpkg"))
    flat = strata.export("t", "csv", "--crs", "EPSG:2056")
    assert "POINT Z (1 2 3)" in flat.read_text()


AREAS = [
    "POLYGON ((155000.1 463000, 155009.123 463000, 155009 463009.7, 155000.1 463000))",
    "POLYGON ((0 0, 9 0, 9 9, 0 0), (5 1, 8 1, 8 4, 5 1))",
    "MULTIPOLYGON (((0 0, 9 0, 9 9, 0 0)))",
    "MULTIPOLYGON (((0 0, 9 0, 9 9, 0 0)), ((20 0, 29 9, 29 0, 20 0)))",
]


@pytest.mark.parametrize("extension", ["shp", "gdb"])
@pytest.mark.parametrize("areas", [AREAS[:2], AREAS])
def test_polygons_export_without_accepting_loss(strata, extension, areas):
    lines = "".join(f'{n},"{area}"\n' for n, area in enumerate(areas))
    source = write(strata, "t.csv", f"n,geometry\n{lines}")
    strata("import", source, "--key", "n", "--crs", "EPSG:28992")
    path = strata.export("t", extension)
    found = [shapely.from_wkb(row["geometry"]) for row in read_gdal(path).rows]
    for ours, theirs in zip(shapely.from_wkt(areas), found, strict=True):
        assert shapely.symmetric_difference(ours, theirs).area < 1e-4
    assert "state" not in strata("import", path)


@pytest.mark.parametrize("compressed", ["YES", "NO"])
def test_spatialite_is_read_as_gdal_reads_it(strata, compressed):
    shapes = [
        "POINT ZM (1 2 3 4)",
        "LINESTRING ZM (0 0 1 2, 1.5 1 2 3, 2.25 4 3 4, 9 9 9 9)",
        "LINESTRING M (0 0 1, 1.5 1 2, 9 9 9)",
        "POLYGON ((0 0, 9 0, 9 9, 0 0), (5 1, 8 1, 8 4, 5 1))",
        "MULTIPOLYGON Z (((0 0 1, 9 0 2, 9 9 3, 0 0 1)))",
        "GEOMETRYCOLLECTION (POINT (1 2), LINESTRING (0 0, 1 1, 2 0))",
    ]
    path = strata.folder / "t.sqlite"
    for n, shape in enumerate(shapes):
        source = write(strata, f"t{n}.csv", f'n,WKT\n{n},"{shape}"\n')
        kind = shape.split("(")[0].replace(" ", "")
        options = ["-update"] if n else ["-f", "SQLite", "-dsco", "SPATIALITE=YES"]
        options += ["-lco", f"COMPRESS_GEOM={compressed}", "-nlt", kind, "-a_srs", "EPSG:28992"]
        tool("ogr2ogr", *options, path, source)
    assert counts(strata("import", path)) == (len(shapes), 0, 0)
    for n, shape in enumerate(shapes):
        assert rows(strata, f"SELECT ST_AsText(geometry) FROM t{n}") == [(shape,)]
    assert '"EPSG:28992"' in shown(strata, "t0")


def test_a_geopackage_header_without_wkb_is_an_empty_geometry(strata):
    path, source = strata.folder / "t.gpkg", write(strata, "t.csv", "n,WKT\na,POINT (1 1)\n")
    tool("ogr2ogr", path, source, "-nlt", "POINT", "-lco", "SPATIAL_INDEX=NO")
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE t SET geom = x'4750001100000000'")
    strata("import", path)
    assert rows(strata, "SELECT ST_AsText(geom) FROM t") == [("POINT EMPTY",)]


def dbf(strata, text, language=0, cpg=None, number=b"1.5"):
    head = struct.pack("<4BIHH17xB2x", 3, 124, 1, 1, 1, 97, 29, language)
    columns = struct.pack("<11sc4xBB14x11sc4xBB14x", b"name", b"C", 20, 0, b"n", b"N", 8, 3)
    path = strata.folder / "t.dbf"
    path.write_bytes(head + columns + b"\r " + text.ljust(20) + number.rjust(8) + b"\x1a")
    if cpg:
        path.with_suffix(".cpg").write_text(cpg)
    return path


@pytest.mark.parametrize(
    ("text", "codec", "language", "cpg"),
    [
        ("國語", "big5", 0, "Big-5"),
        ("улица", "koi8-r", 0, "koi8r"),
        ("東京", "euc-jp", 0, "EUCJP"),
        ("São", "cp860", 0, "860"),
        ("Rīga", "cp775", 0, "CP775"),
        ("Şişli", "cp857", 107, None),
        ("Tromsø", "cp865", 102, None),
        ("Αθήνα", "cp737", 106, None),
        ("Þór", "cp861", 103, None),
    ],
)
def test_dbase_code_pages(strata, text, codec, language, cpg):
    strata("import", dbf(strata, text.encode(codec), language, cpg))
    assert rows(strata, "SELECT name FROM t") == [(text,)]


def test_utf8_under_the_default_language_byte_is_not_garbled(strata):
    assert "looks like UTF-8" in refusal(strata, "import", dbf(strata, "Zoë".encode(), 87))
    strata("import", dbf(strata, "Zoë".encode(), 87), "--encoding", "utf-8")
    assert rows(strata, "SELECT name FROM t") == [("Zoë",)]


def test_the_named_encoding_overrules_a_cpg(strata):
    strata("import", dbf(strata, "улица".encode("cp1251"), 87, "1252"), "--encoding", "cp1251")
    assert rows(strata, "SELECT name FROM t") == [("улица",)]


def test_a_dbase_number_may_have_a_decimal_comma(strata):
    strata("import", dbf(strata, b"a,b", number=b"-68,250"))
    assert rows(strata, "SELECT name, n FROM t") == [("a,b", -68.25)]


def test_an_open_ring_is_refused_on_every_path(strata):
    ring = "POLYGON ((0 0, 9 0, 9 9, 0 9))"
    strata("import", write(strata, "t.csv", f'n,geometry\n1,"{AREAS[1]}"\n'), "--key", "n")
    text = write(strata, "t.csv", f'n,geometry\n1,"{ring}"\n')
    shape = {"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 9], [0, 9]]]}
    outline = "<gml:LinearRing><gml:posList>0 0 9 0 9 9 0 9</gml:posList></gml:LinearRing>"
    outline = f"<a:g><gml:Polygon><gml:exterior>{outline}</gml:exterior></gml:Polygon></a:g>"
    for words in [
        ("import", text),
        ("import", text, "--accept-loss", "--force"),
        ("import", write(strata, "u.geojson", json.dumps(shape))),
        ("import", gml(strata, outline), "--table", "v"),
        ("row", "set", "t", "1", f"geometry={ring}"),
        ("sql", f"UPDATE t SET geometry = '{ring}'"),
        ("sql", f"INSERT INTO t VALUES (2, '{ring}')"),
    ]:
        assert "ring is not closed" in refusal(strata, *words), words
    assert "ring is not closed" in json.dumps(strata("load", text, status=REFUSED))
    assert rows(strata, "SELECT ST_AsText(geometry) FROM t") == [(AREAS[1],)]


def test_a_stored_open_ring_does_not_block_its_row(tmp_path):
    strata = Strata(tmp_path, shutil.copytree(OPEN_RING, tmp_path / "released"))
    for extension in ("gpkg", "shp", "csv"):
        assert "state" not in strata("import", strata.export("lots", extension), "--table", "lots")
    strata("version", "create", "survey")
    strata("row", "set", "lots", "7", "owner=Bo", "--version", "survey")
    strata("post", "survey")
    strata("sql", "UPDATE lots SET id = 8")
    strata("revert", strata("row", "delete", "lots", "8")["state"])
    assert rows(strata, "SELECT id, owner, ST_AsText(geom) FROM lots") == [
        (8, "Bo", "POLYGON ((0 0, 1 0, 1 1, 0 1))")
    ]
    strata("row", "set", "lots", "8", "geom=POLYGON ((0 0, 2 0, 1 1, 0 1))", status=REFUSED)


@pytest.mark.parametrize("extension", ["gpkg", "fgb"])
def test_a_coordinate_epoch_is_not_dropped_unasked(strata, extension):
    path, source = (
        strata.folder / f"t.{extension}",
        write(strata, "t.csv", "n,WKT\na,POINT (1 1)\n"),
    )
    tool("ogr2ogr", path, source, "-a_srs", "EPSG:9000", "-a_coord_epoch", "2021.5")
    assert "epoch, 2021.5," in refusal(strata, "import", path)
    assert counts(strata("import", path, "--accept-loss")) == (1, 0, 0)


def test_an_extent_may_cross_the_antimeridian(strata):
    source = write(strata, "t.csv", "n,wkt\n1,POINT (179 5)\n2,POINT (-179 5)\n3,POINT (0 5)\n")
    strata("import", source, "--key", "n", "--crs", "EPSG:4326")
    path = strata.export("t", "geojson", "--bbox", "170,0,-170,9")
    assert set(read_gdal(path).by("n")) == {1, 2}
    assert "state" not in strata("import", path)
    strata("import", source, "--table", "flat", "--crs", "EPSG:28992")
    words = ("export", "flat", strata.folder / "flat.csv", "--bbox", "170,0,-170,9")
    assert "greater than X1" in refusal(strata, *words)
