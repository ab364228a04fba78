"""Reprojection, against PROJ without grid files."""

import math

import pyproj
import pytest
import shapely

from harness import REFUSED, counts
from readers import read_gdal, same_crs

# Each system, with a longitude and latitude at which it is used.
PLACES = {
    2056: (8.5, 47.3),
    2154: (2.3, 48.8),
    2193: (174.7, -41.2),
    2263: (-73.9, 40.7),
    3005: (-123.1, 49.2),
    3031: (166.6, -77.8),
    3035: (10.0, 52.0),
    3857: (-74.0, 40.7),
    4267: (-98.0, 39.0),
    5070: (-98.0, 39.0),
    7855: (144.9, -37.8),
    23030: (-3.7, 40.4),
    25832: (9.9, 53.5),
    26910: (-123.1, 49.2),
    27700: (-0.1, 51.5),
    28992: (5.3, 52.1),
    31467: (9.2, 48.7),
    32633: (16.3, 48.2),
}


def points(strata, crs, places, point="POINT ZM ({} {} 12.5 7)"):
    path = strata.folder / "t.csv"
    rows = (f"{n},{point.format(*place)}" for n, place in enumerate(places))
    path.write_text("\n".join(["id,geometry", *rows]))
    strata("import", path, "--key", "id", "--crs", crs)


@pytest.mark.parametrize("is_inverse", [False, True])
@pytest.mark.parametrize("code", PLACES)
def test_points_land_within_a_centimetre_of_proj(strata, code, is_inverse):
    x, y = PLACES[code]
    places = [(x + step / 50, y + step / 70) for step in range(-2, 3)]
    source, target = pyproj.CRS(4326), pyproj.CRS(code)
    if is_inverse:
        places = list(
            pyproj.Transformer.from_crs(source, target, always_xy=True).itransform(places)
        )
        source, target = target, source
    points(strata, source.to_string(), places)
    found = read_gdal(strata.export("t", "gpkg", "--crs", target.to_string()))
    assert same_crs(found.crs, target)
    expected = pyproj.Transformer.from_crs(source, target, always_xy=True).itransform(places)
    for row, place in zip(found.rows, expected, strict=True):
        point = shapely.from_wkb(row["geometry"])
        metres = math.dist((point.x, point.y), place) * (111_000 if target.is_geographic else 1)
        assert metres < 0.01
        assert (point.z, point.m) == (12.5, 7)


@pytest.mark.parametrize(
    "extension", ["gpkg", "fgb", "shp", "sqlite", "xlsx", "geojson", "parquet"]
)
def test_a_reprojected_export_is_no_edit(strata, extension):
    points(strata, "EPSG:28992", [(155000.1, 463000.2), (121000.3, 487000.4)], "POINT ({} {})")
    path = strata.export("t", extension, "--crs", "EPSG:4326")
    assert counts(strata("import", path)) == (0, 0, 0)
    whole = ["import", path, "--table", "t", "--whole"]
    assert "--crs" in strata(*whole, status=REFUSED)["error"]["hint"]
    assert counts(strata(*whole, "--crs", "EPSG:28992")) == (0, 0, 0)


def test_a_csv_can_have_longitude_and_latitude(strata):
    points(strata, "EPSG:28992", [(155000, 463000)], "POINT ({} {})")
    path = strata.export("t", "csv", "--crs", "EPSG:4326", "--xy", "lon,lat")
    _, *place = path.read_text().splitlines()[1].split(",")
    expected = pyproj.Transformer.from_crs(28992, 4326, always_xy=True).transform(155000, 463000)
    assert list(map(float, place)) == pytest.approx(expected, abs=1e-7)
