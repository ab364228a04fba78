"""Writing each of the other formats and importing that file, and reprojecting."""

from functools import partial

from file_formats import FORMATS, PART, Format
from strata import expect_rows
from suite import SMALL_COMMAND, Context, Faster, Job, Results, Suite


def _round_trip(form: Format, context: Context, prefix: str = "") -> Results:
    strata, path = context.with_parcels(), context.scratch / f"parcels.{form.suffix}"
    exported, _ = strata.command("export", "parcels", path, *form.options.split())
    yield f"{prefix}export_{form.suffix}", exported
    copy, rows = context.database("copy"), context.workload.rows
    yield f"{prefix}import_{form.suffix}", copy.import_file(path, rows, "--key", "parcel_id").result


def _reproject(context: Context, prefix: str = "") -> Results:
    out = context.scratch / "out.parquet"
    result, _ = context.with_parcels().command("export", "parcels", out, "--crs", "OGC:CRS84")
    expect_rows(out, context.workload.rows)
    yield f"{prefix}reproject", result


def _run(context: Context, small: bool) -> Results:
    works = [(form.suffix, form.part, partial(_round_trip, form)) for form in FORMATS]
    for name, part, work in [*works, ("reproject", PART, partial(_reproject))]:
        if any(job.endswith(name) for job in context.wanted):
            workload = context.workload.small() if small else context.workload.part(part)
            yield from work(context.within(name, workload), "small_" if small else "")


_TITLES = {
    f"{way}_{form.suffix}": (f"{way} {form.title}", form.part)
    for form in FORMATS
    for way in ("export", "import")
} | {"reproject": ("export to GeoParquet, reprojected", PART)}

SUITES = [
    Suite(
        "formats",
        [
            Job(job, f"1/{part} of the table: {title}", Faster(1))
            for job, (title, part) in _TITLES.items()
        ],
        partial(_run, small=False),
    ),
    Suite(
        "small_formats",
        [
            Job(f"small_{job}", f"Small: {title}", SMALL_COMMAND)
            for job, (title, _) in _TITLES.items()
        ],
        partial(_run, small=True),
    ),
]
