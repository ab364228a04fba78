"""Tasks for the Python of QGIS, which do what its editing tools do.

`qgis_edits.py TASK` reads the task's arguments as a JSON array, and prints its result as JSON.
The first argument is the source: a table with either a GeoPackage's path, or an OGC URL and login.
"""

import json
import os
import sys
from typing import Any

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsDataSourceUri,
    QgsExpression,
    QgsExpressionContext,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsLineString,
    QgsPoint,
    QgsProject,
    QgsRectangle,
    QgsVectorLayer,
    QgsVectorLayerUtils,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QDate, QDateTime, Qt

Source = dict[str, str]


def open_layer(source: Source) -> QgsVectorLayer:
    table = source["table"]
    if "path" in source:
        layer = QgsVectorLayer(f"{source['path']}|layername={table}", table, "ogr")
    else:
        uri = QgsDataSourceUri()
        uri.setParam("url", source["url"])
        uri.setParam("typename", table)
        uri.setParam("restrictToRequestBBOX", "1")
        uri.setUsername(source["key"])
        uri.setPassword(source["secret"])
        layer = QgsVectorLayer(uri.uri(False), table, "OAPIF")
    assert layer.isValid(), layer.error().summary()
    return layer


def start_editing(layer: QgsVectorLayer, key: str = "tag") -> dict[str, QgsFeature]:
    """Returns the features by key. They come from QGIS's cache, as once the map has been drawn."""
    list(layer.getFeatures())
    assert layer.startEditing()
    return {feature[key]: feature for feature in layer.getFeatures()}


def save(layer: QgsVectorLayer) -> None:
    assert layer.commitChanges(), layer.commitErrors()


def cells(layer: QgsVectorLayer, values: dict[str, Any]) -> dict[int, Any]:
    """Values by the index of their field, converted to its type as a form converts them."""
    fields = layer.fields()
    return {fields.indexOf(name): fields[name].convertCompatible(it) for name, it in values.items()}


def add(layer: QgsVectorLayer, wkt: str, **values: Any) -> None:
    shape = QgsGeometry.fromWkt(wkt)
    assert layer.addFeature(QgsVectorLayerUtils.createFeature(layer, shape, cells(layer, values)))


def change(layer: QgsVectorLayer, feature: QgsFeature, **values: Any) -> None:
    assert layer.changeAttributeValues(feature.id(), cells(layer, values))


def calculate(layer: QgsVectorLayer, feature: QgsFeature, **expressions: str) -> None:
    """The field calculator."""
    context = QgsExpressionContext()
    context.setFeature(feature)
    for name, text in expressions.items():
        expression = QgsExpression(text)
        value = expression.evaluate(context)
        assert not expression.hasEvalError(), expression.evalErrorString()
        change(layer, feature, **{name: value})


def split(layer: QgsVectorLayer) -> None:
    """Splits the lines that pass through (60, 0)."""
    blade = QgsLineString([QgsPoint(60, -5), QgsPoint(60, 5)])
    result, _ = layer.splitFeatures(blade, False, False)
    assert result == Qgis.GeometryOperationResult.Success


def moment(text: str) -> QDateTime:
    """A date and time. Without an offset it is in the computer's zone, as from the date picker."""
    return QDateTime.fromString(text, Qt.ISODate)


def tags(layer: QgsVectorLayer, request: QgsFeatureRequest) -> list[str]:
    return sorted(feature["tag"] for feature in layer.getFeatures(request))


def edit_mains(source: Source) -> None:
    mains = open_layer(source)
    features = start_editing(mains)
    split(mains)
    mains.translateFeature(features["moved"].id(), 5, 2)
    mains.deleteFeature(features["deleted"].id())
    add(
        mains,
        "LINESTRING Z (0 90 7, 10 90 8)",
        tag="added",
        inspected=moment("2026-08-25T23:30:00"),
        installed=moment("2026-08-25T23:30:00-04:00"),
    )
    change(mains, features["typed"], inspected=moment("2026-08-25T16:30:00"))
    change(
        mains,
        features["offset"],
        inspected=moment("2026-08-25T16:30:00+02:00"),
        installed=moment("2026-08-25T16:30:00+02:00"),
    )
    calculate(
        mains,
        features["calculated"],
        diameter="diameter * 2",
        inspected="to_datetime(inspected) + to_interval('1 day')",
        installed="to_datetime(installed) + to_interval('1 hour')",
    )
    save(mains)


def split_mains(source: Source) -> None:
    mains = open_layer(source)
    start_editing(mains)
    split(mains)
    save(mains)


def edit_poles(source: Source) -> None:
    poles = open_layer(source)
    features = start_editing(poles)
    # QGIS writes some numbers with an error in the last digit, but not these.
    point = "POINT (150000.25 460800)"
    add(poles, point, tag="N 1", checked=QDate(2025, 2, 3))
    change(poles, features["P001"], height=30)
    poles.changeGeometry(features["P002"].id(), QgsGeometry.fromWkt(point))
    poles.deleteFeature(features["P003"].id())
    save(poles)


def edit_by_key(source: Source, key: str, new: str, changed: list[str], deleted: list[str]) -> None:
    """Adds a valve, and after saving it, changes and moves some valves and deletes others."""
    valves = open_layer(source)
    start_editing(valves, key)
    add(valves, "POINT (0 0)", turns=0, **{key: new})
    save(valves)
    features = start_editing(valves, key)
    for name in changed:
        change(valves, features[name], turns=1)
        valves.translateFeature(features[name].id(), 1, 0)
    valves.deleteFeatures([features[name].id() for name in deleted])
    save(valves)


def describe(source: Source, box: list[float]) -> dict[str, Any]:
    layer = open_layer(source)
    return {
        "crs": layer.crs().authid(),
        "geometry": QgsWkbTypes.displayString(layer.wkbType()),
        "fields": layer.fields().names(),
        "count": layer.featureCount(),
        "in_box": tags(layer, QgsFeatureRequest(QgsRectangle(*box))),
        "editable": layer.startEditing(),
    }


def replica_form(source: Source) -> dict[str, Any]:
    """What QGIS makes of a PostGIS table, and of the one that it refers to, with no set-up."""
    layers = []
    for table, shape in ((source["table"], "shape"), (source["child"], "")):
        uri = QgsDataSourceUri()
        uri.setConnection(*(source[part] for part in ("host", "port", "db", "user", "password")))
        uri.setDataSource("public", table, shape)
        layers.append(QgsVectorLayer(uri.uri(False), table, "postgres"))
    parent, child = QgsProject.instance().addMapLayers(layers)
    widgets = {field.name(): field.editorWidgetSetup() for field in parent.fields()}
    relations = child.dataProvider().discoverRelations(child, layers)
    return {
        "draws": parent.renderer() is not None,
        "aliases": {field.name(): field.alias() for field in parent.fields() if field.alias()},
        "lists": {
            name: it.config()["map"] for name, it in widgets.items() if it.type() == "ValueMap"
        },
        "relations": [relation.fieldPairs() for relation in relations],
    }


def select(source: Source, conditions: list[str]) -> dict[str, list[str]]:
    """The tags that each condition leaves as the layer's filter, and finds as a selection."""
    layer = open_layer(source)
    found = {}
    for condition in conditions:
        assert layer.setSubsetString(condition)
        found[condition] = tags(layer, QgsFeatureRequest())
        selection = QgsFeatureRequest(QgsExpression(condition))
        assert tags(open_layer(source), selection) == found[condition], condition
    return found


if __name__ == "__main__":
    application = QgsApplication([], False)
    application.initQgis()
    print(json.dumps(globals()[sys.argv[1]](*json.load(sys.stdin))), flush=True)
    # QGIS can crash when Python frees its objects in the wrong order on the way out.
    os._exit(0)
