"""Importing a GeoPackage."""

from suite import Context, Faster, Job, Results, Suite


def _run(context: Context) -> Results:
    path, rows = context.workload.geopackage(), context.workload.rows
    yield "import_gpkg", context.database("db").import_file(path, rows, "--key", "parcel_id").result


SUITE = Suite("geopackage", [Job("import_gpkg", "Import GeoPackage", Faster(12, 6))], _run)
