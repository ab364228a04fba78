"""For the Python of QGIS: `qgis_edits.py URL KEY SECRET` reads and edits poles."""

import json
import sys

from qgis.core import (
    QgsApplication,
    QgsDataSourceUri,
    QgsFeatureRequest,
    QgsGeometry,
    QgsRectangle,
    QgsVectorLayer,
    QgsVectorLayerUtils,
)
from qgis.PyQt.QtCore import QDate


def layer(table):
    url, key, secret = sys.argv[1:]
    uri = QgsDataSourceUri()
    for name, value in {"url": url, "typename": table, "restrictToRequestBBOX": "1"}.items():
        uri.setParam(name, value)
    uri.setUsername(key)
    uri.setPassword(secret)
    opened = QgsVectorLayer(uri.uri(False), table, "OAPIF")
    assert opened.isValid(), opened.error().summary()
    return opened


def tags(features):
    return sorted(feature["tag"] for feature in features)


def main():
    poles, filtered = layer("poles"), layer("poles")
    box = QgsFeatureRequest(QgsRectangle(155_050, 463_050, 155_250, 463_250))
    filtered.setSubsetString('"height" < 4 AND "kind" ILIKE \'W%\' AND "checked" > \'2024-01-01\'')
    found = {
        "crs": poles.crs().authid(),
        "fields": {field.name(): field.friendlyTypeString() for field in poles.fields()},
        "count": poles.featureCount(),
        "in_box": tags(poles.getFeatures(box)),
        "filtered": tags(filtered.getFeatures()),
        "editable": poles.startEditing(),
    }
    if found["editable"]:
        ids = {feature["tag"]: feature.id() for feature in poles.getFeatures()}
        column = poles.fields().indexOf
        cells = {column("tag"): "N 1", column("checked"): QDate(2025, 2, 3)}
        # QGIS writes some numbers with an error in the last digit, but not these.
        point = QgsGeometry.fromWkt("POINT (150000.25 460800)")
        poles.addFeature(QgsVectorLayerUtils.createFeature(poles, point, cells))
        poles.changeAttributeValue(ids["P001"], column("height"), 30)
        poles.changeGeometry(ids["P002"], point)
        poles.deleteFeature(ids["P003"])
        assert poles.commitChanges(), poles.commitErrors()
    print(json.dumps(found))


application = QgsApplication([], False)
application.initQgis()
main()
application.exitQgis()
