"""Tasks for the Python of QGIS, which has GDAL's bindings: making a geodatabase with a model,
describing a file's model as GDAL reads it, and editing a working copy as a crew does.

It is run like `qgis_edits.py`, and the first argument has the file's path.
"""

import json
import os
import sys
from typing import Any
from xml.etree import ElementTree

from osgeo import gdal, ogr, osr
from qgis.core import (
    QgsApplication,
    QgsFeature,
    QgsGeometry,
    QgsLineString,
    QgsPoint,
    QgsProject,
    QgsRelationManager,
    QgsVectorLayerUtils,
)
from qgis.PyQt.QtCore import QByteArray

from qgis_edits import Source, add, cells, change, open_layer, save, start_editing

# What ArcGIS adds to a table's definition, and GDAL does not write.
SUBTYPES = """<SubtypeFieldName>kind</SubtypeFieldName><DefaultSubtypeCode>1</DefaultSubtypeCode>
<Subtypes xsi:type='typens:ArrayOfSubtype'>
<Subtype xsi:type='typens:Subtype'><SubtypeName>Distribution</SubtypeName>
<SubtypeCode>1</SubtypeCode><FieldInfos xsi:type='typens:ArrayOfSubtypeFieldInfo'>
<SubtypeFieldInfo><FieldName>material</FieldName><DomainName>Material</DomainName>
<DefaultValue xsi:type='xs:string'>PVC</DefaultValue></SubtypeFieldInfo>
<SubtypeFieldInfo><FieldName>diameter</FieldName><DomainName>Diameter</DomainName>
<DefaultValue xsi:type='xs:int'>100</DefaultValue></SubtypeFieldInfo></FieldInfos></Subtype>
<Subtype xsi:type='typens:Subtype'><SubtypeName>Trunk</SubtypeName>
<SubtypeCode>2</SubtypeCode><FieldInfos xsi:type='typens:ArrayOfSubtypeFieldInfo'>
<SubtypeFieldInfo><FieldName>material</FieldName><DomainName>Heavy</DomainName>
<DefaultValue xsi:type='xs:string'>PVC</DefaultValue></SubtypeFieldInfo>
<SubtypeFieldInfo><FieldName>diameter</FieldName><DomainName>Diameter</DomainName>
<DefaultValue xsi:type='xs:int'>600</DefaultValue></SubtypeFieldInfo></FieldInfos></Subtype>
</Subtypes>"""
TRACKING = """<EditorTrackingEnabled>true</EditorTrackingEnabled>
<CreatorFieldName>created_user</CreatorFieldName>
<CreatedAtFieldName>created_date</CreatedAtFieldName>
<EditorFieldName>last_edited_user</EditorFieldName>
<EditedAtFieldName>last_edited_date</EditedAtFieldName>"""
ARCADE = """<AttributeRules xsi:type='typens:ArrayOfAttributeRule'><AttributeRule>
<Name>Set the tag</Name><ScriptExpression>return 1</ScriptExpression></AttributeRule>
</AttributeRules>"""
PHOTO = b"\xff\xd8\xff\xe0" + bytes(range(256))
TEXT, INTEGER, MOMENT = ogr.OFTString, ogr.OFTInteger, ogr.OFTDateTime


def guid(number: int) -> str:
    return f"{{ABCDEF00-0000-4000-8000-{number:012}}}"


def field(name: str, kind: int = TEXT, **properties: Any) -> Any:
    made = ogr.FieldDefn(name, kind)
    for name, value in properties.items():
        getattr(made, f"Set{name}")(value)
    return made


def fill(layer: Any, fields: list[Any], *rows: list[Any]) -> None:
    """Each row has a value for each field, and then perhaps WKT."""
    for it in fields:
        layer.CreateField(it)
    for row in rows:
        feature = ogr.Feature(layer.GetLayerDefn())
        for index, value in enumerate(row[: len(fields)]):
            if value is None:
                feature.SetFieldNull(index)
            elif isinstance(value, bytes):
                feature.SetFieldBinaryFromHexString(index, value.hex())
            else:
                feature.SetField(index, value)
        for wkt in row[len(fields) :]:
            feature.SetGeometry(ogr.CreateGeometryFromWkt(wkt))
        layer.CreateFeature(feature)


def relationship(name: str, origin: str, destination: str, cardinality: int) -> Any:
    tables, keys = zip(origin.split("."), destination.split("."), strict=True)
    made = gdal.Relationship(name, *tables, cardinality)
    made.SetLeftTableFields([keys[0]])
    made.SetRightTableFields([keys[1]])
    made.SetForwardPathLabel(f"{tables[1]} of it")
    made.SetBackwardPathLabel("R&D <owner>")
    return made


def make(source: Source, has_arcade: bool = False) -> None:
    gdal.SetConfigOption("OPENFILEGDB_REGENERATE_GLOBALID", "NO")
    file = gdal.GetDriverByName("OpenFileGDB").Create(source["path"], 0, 0, 0, gdal.GDT_Unknown)
    codes = {"DI": "Ductile iron", "PVC": "Plastic <PVC> & 'uPVC'"}
    material = ogr.CreateCodedFieldDomain("Material", "What it is made of", TEXT, 0, codes)
    material.SetSplitPolicy(ogr.OFDSP_DUPLICATE)
    for domain in [
        material,
        ogr.CreateCodedFieldDomain("Heavy", "", TEXT, 0, {"PVC": codes["PVC"], "ST": "Stål"}),
        ogr.CreateCodedFieldDomain("Unused", "", INTEGER, 0, {"1": "One"}),
        ogr.CreateRangeFieldDomain("Diameter", "mm", INTEGER, 0, 25, True, 1200, True),
    ]:
        file.AddFieldDomain(domain)
    system = osr.SpatialReference()
    system.ImportFromEPSG(28992)
    ids = "COLUMN_TYPES=GlobalID=esriFieldTypeGlobalID,REL_GLOBALID=esriFieldTypeGUID"
    stamps = ["surveyor", "2001-02-03T04:05:06", None, None]
    fill(
        file.CreateLayer("mains", system, ogr.wkbMultiLineString, [ids, "LAYER_ALIAS=Water mains"]),
        [
            field("GlobalID", Nullable=False),
            field("tag", Width=8, Nullable=False, AlternativeName="Asset tag"),
            field("kind", INTEGER, Default="1"),
            field("material", Width=4, Default="'PVC'", DomainName="Material"),
            field("diameter", INTEGER, Default="100", DomainName="Diameter"),
            field("created_user", Width=255),
            field("created_date", MOMENT),
            field("last_edited_user", Width=255),
            field("last_edited_date", MOMENT),
        ],
        [guid(1), "split", 1, "DI", 150, *stamps, "MULTILINESTRING ((0 0, 100 0))"],
        [guid(2), "trunk", 2, "ST", 900, *stamps, "MULTILINESTRING ((0 10, 100 10))"],
        [guid(3), "unknown", 1, None, None, *stamps, "MULTILINESTRING ((0 20, 100 20))"],
    )

    def table(name: str, *options: str) -> Any:
        return file.CreateLayer(name, None, ogr.wkbNone, list(options))

    fill(table("breaks"), [field("main", INTEGER), field("cause", Width=20)], [2, "frost"])
    fill(table("crews", ids), [field("GlobalID", Nullable=False), field("name")], [guid(7), "N"])
    links = "COLUMN_TYPES=main=esriFieldTypeGUID,crew=esriFieldTypeGUID"
    fill(table("duties", links, "FID=RID"), [field("main"), field("crew")], [guid(1), guid(7)])
    fill(
        table("mains__ATTACH", ids, "FID=ATTACHMENTID"),
        [
            field("GlobalID", Nullable=False),
            field("REL_GLOBALID", Nullable=False),
            field("CONTENT_TYPE", Width=150),
            field("ATT_NAME", Width=250),
            field("DATA_SIZE", INTEGER),
            field("DATA", ogr.OFTBinary),
        ],
        [guid(9), guid(2), "image/jpeg", "old.jpg", len(PHOTO), PHOTO],
    )
    many = gdal.GRC_ONE_TO_MANY
    photos = relationship("mains__ATTACHREL", "mains.GlobalID", "mains__ATTACH.REL_GLOBALID", many)
    photos.SetType(gdal.GRT_COMPOSITE)
    photos.SetRelatedTableType("media")
    duties = relationship("duties", "mains.GlobalID", "crews.GlobalID", gdal.GRC_MANY_TO_MANY)
    duties.SetMappingTableName("duties")
    duties.SetLeftMappingTableFields(["main"])
    duties.SetRightMappingTableFields(["crew"])
    for it in [photos, duties, relationship("broke", "mains.OBJECTID", "breaks.main", many)]:
        assert file.AddRelationship(it)
    file.Close()

    with gdal.OpenEx(source["path"], gdal.OF_UPDATE) as file:
        items = file.GetLayerByName("GDB_Items")
        item = next(it for it in items if it["Name"] == "mains")
        more = SUBTYPES + TRACKING + (ARCADE if has_arcade else "")
        item["Definition"] = item["Definition"].replace("<IsTimeInUTC>", more + "<IsTimeInUTC>")
        items.SetFeature(item)


def esri_definitions(file: Any) -> dict[str, Any]:
    """What GDAL's model has no room for, from the XML that it hands over."""
    found = {}
    tags = "AliasName SubtypeFieldName DefaultSubtypeCode Subtypes EditorTrackingEnabled"
    tags += " CreatorFieldName CreatedAtFieldName EditorFieldName EditedAtFieldName"
    for item in file.GetLayerByName("GDB_Items"):
        root = ElementTree.fromstring(item["Definition"] or "<none/>")
        if root.tag.endswith(("DETableInfo", "DEFeatureClassInfo")):
            parts = {it.tag: " ".join(it.itertext()).split() for it in root}
            types = {
                it.findtext("Name"): it.findtext("FieldType") for it in root.iter("GPFieldInfoEx")
            }
            found[item["Name"]] = {"types": types} | {it: parts.get(it) for it in tags.split()}
    return found


def model(source: Source) -> dict[str, Any]:
    def about(it: Any, *names: str) -> list[Any]:
        return [getattr(it, name if name.startswith("Is") else f"Get{name}")() for name in names]

    def domain(it: Any) -> list[Any]:
        is_coded = it.GetDomainType() == ogr.OFDT_CODED
        values = ["Enumeration"] if is_coded else ["MinAsDouble", "MaxAsDouble"]
        return about(it, *values, "Description", "FieldType", "SplitPolicy", "MergePolicy")

    def layer(it: Any) -> dict[str, Any]:
        names = ["Type", "Width", "IsNullable", "Default", "AlternativeName", "DomainName"]
        fields = {field.GetName(): about(field, *names) for field in it.schema}
        rows = [[row.GetFID(), *map(row.GetFieldAsString, fields)] for row in it]
        return {"shape": about(it, "GeomType", "FIDColumn"), "fields": fields, "rows": rows}

    sides = [
        f"{side}{part}"
        for side in ["Left", "Right"]
        for part in ["TableName", "TableFields", "MappingTableFields"]
    ]
    sides += ["Cardinality", "Type", "ForwardPathLabel", "BackwardPathLabel", "RelatedTableType"]
    file = gdal.OpenEx(source["path"])
    layers = map(file.GetLayer, range(file.GetLayerCount()))
    return {
        "layers": {it.GetName(): layer(it) for it in layers if it.GetName() != "layer_styles"},
        "domains": {it: domain(file.GetFieldDomain(it)) for it in file.GetFieldDomainNames() or []},
        "relationships": {
            it: about(file.GetRelationship(it), *sides) for it in file.GetRelationshipNames() or []
        },
        "esri": esri_definitions(file) if source["path"].endswith(".gdb") else None,
    }


def shapes(source: Source) -> list[str]:
    with gdal.OpenEx(source["path"]) as file:
        return [it.GetGeometryRef().ExportToIsoWkt() for it in file.GetLayer(0)]


def forms(source: Source, tables: list[str]) -> dict[str, Any]:
    """What QGIS shows with no project: the first table's form, and the relations it discovers."""
    layers = [open_layer(source | {"table": table}) for table in tables]
    QgsProject.instance().addMapLayers(layers)
    fields = layers[0].fields()
    default = layers[0].dataProvider().defaultValue
    widgets = {it.name(): it.editorWidgetSetup() for it in fields}
    lists = {name: it.config()["map"] for name, it in widgets.items() if it.type() == "ValueMap"}
    assert layers[0].renderer()
    assert len(QgsVectorLayerUtils.createFeature(layers[0])["GlobalID"]) == 36
    is_read_only = layers[0].editFormConfig().readOnly
    return {
        "read_only": [it.name() for place, it in enumerate(fields) if is_read_only(place)],
        "aliases": {it.name(): it.alias() for it in fields if it.alias()},
        "lists": {
            name: {k: v for it in items for k, v in it.items()} for name, items in lists.items()
        },
        "defaults": {name: default(fields.indexOf(name)) for name in lists},
        "relations": sorted(
            f"{it.referencingLayer().name()} {it.referencedLayer().name()}"
            for it in QgsRelationManager.discoverRelations([], layers)
        ),
    }


def survey(source: Source) -> None:
    """Splits, copies and adds a main, and then gives each of the new ones a photo."""
    mains = open_layer(source | {"table": "mains"})
    features = start_editing(mains)
    mains.splitFeatures(QgsLineString([QgsPoint(60, -1), QgsPoint(60, 1)]), False, False)
    copy = QgsFeature(features["trunk"])
    copy["OBJECTID"], copy["tag"] = None, "copy"
    assert mains.addFeature(copy)
    add(mains, "MULTILINESTRING ((0 50, 100 50))", tag="new", kind=2)
    change(mains, features["unknown"], material="DI")
    add_photos(source, mains, 3)


def split(source: Source) -> None:
    mains = open_layer(source | {"table": "mains"})
    start_editing(mains)
    mains.splitFeatures(QgsLineString([QgsPoint(60, -1), QgsPoint(60, 1)]), False, False)
    add_photos(source, mains, 1)


def lay(source: Source, tag: str, line: str, label: str) -> None:
    """Adds a main with a photo. Its material is the one that the drop-down has under `label`."""
    mains = open_layer(source | {"table": "mains"})
    last = max(it.id() for it in start_editing(mains).values())
    choices = mains.fields().field("material").editorWidgetSetup().config()["map"]
    add(mains, line, tag=tag, material=next(it[label] for it in choices if label in it))
    add_photos(source, mains, last)


def reshape(source: Source, tag: str, line: str) -> None:
    mains = open_layer(source | {"table": "mains"})
    feature = start_editing(mains)[tag]
    assert mains.changeGeometry(feature.id(), QgsGeometry.fromWkt(line))
    save(mains)


def add_photos(source: Source, mains: Any, old_rows: int) -> None:
    """Saves the mains, and gives each new one a photo."""
    save(mains)
    photos = open_layer(source | {"table": "mains__ATTACH"})
    assert photos.startEditing()
    for main in (it for it in mains.getFeatures() if it.id() > old_rows):
        values = {"REL_GLOBALID": main["GlobalID"], "ATT_NAME": f"{main['tag']}.jpg"}
        photo = QgsVectorLayerUtils.createFeature(photos, QgsGeometry(), cells(photos, values))
        photo["DATA"] = QByteArray(PHOTO)
        assert photos.addFeature(photo)
    save(photos)


def delete(source: Source, tag: str) -> None:
    mains = open_layer(source | {"table": "mains"})
    feature = start_editing(mains)[tag]
    assert mains.deleteFeature(feature.id())
    save(mains)


if __name__ == "__main__":
    gdal.UseExceptions()
    application = QgsApplication([], False)
    application.initQgis()
    print(json.dumps(globals()[sys.argv[1]](*json.load(sys.stdin))), flush=True)
    os._exit(0)
