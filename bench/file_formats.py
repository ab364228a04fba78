"""The formats that are timed on a part of the table, by `strata` and by GDAL."""

from dataclasses import dataclass, field

PART = 10


@dataclass(frozen=True)
class Format:
    title: str
    suffix: str
    driver: str
    options: str = ""
    """Of `strata export`."""
    layer_options: dict[str, str] = field(default_factory=dict)
    """Of GDAL's writer."""
    part: int = PART
    """The table has this many times as many rows."""


FORMATS = [
    Format("CSV with WKT", "csv", "CSV", layer_options={"GEOMETRY": "AS_WKT"}),
    Format("GeoJSON", "geojson", "GeoJSON", part=20),
    # A sequence is in longitude and latitude, so both reproject.
    Format("GeoJSONSeq", "geojsonl", "GeoJSONSeq", "--crs OGC:CRS84", part=20),
    # Names are cut to ten bytes, and rings are turned.
    Format("Shapefile", "shp", "ESRI Shapefile", "--accept-loss"),
    Format("FlatGeobuf", "fgb", "FlatGeobuf"),
    Format("XLSX", "xlsx", "XLSX", part=50),
]
