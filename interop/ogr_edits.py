"""Applies the edits on standard input to a file through GDAL's own API, as a desktop GIS does.

The Python that comes with GDAL runs this, so it uses nothing of the tests.
"""

import json
import sys

from osgeo import ogr

ogr.UseExceptions()


def fill(feature, cells):
    names = feature.keys()
    for column, value in cells.items():
        if column == "geom":
            feature.SetGeometry(ogr.CreateGeometryFromWkt(value))
            continue
        # A Shapefile has only the first ten letters of a name.
        name = column if column in names else column[:10]
        if name not in names:
            continue
        if value is None:
            feature.SetFieldNull(name)
        else:
            feature.SetField(name, value)


def main(path):
    source = ogr.Open(path, update=True)
    layer = source.GetLayerByName("mains") or source.GetLayer(0)
    for action, name, cells in json.load(sys.stdin):
        layer.ResetReading()
        found = [feature for feature in layer if feature["name"] == name]
        if action == "insert":
            feature = ogr.Feature(layer.GetLayerDefn())
            fill(feature, cells)
            layer.CreateFeature(feature)
        elif action == "delete":
            layer.DeleteFeature(found[0].GetFID())
        else:
            fill(found[0], cells)
            layer.SetFeature(found[0])
    layer.SyncToDisk()


main(sys.argv[1])
