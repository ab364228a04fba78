"""Reading a database with many versions and states that nobody has compressed."""

from measure import best
from strata import Strata
from suite import AtMost, Context, Job, Results, Suite


def _imported(context: Context, name: str) -> Strata:
    strata, workload = context.database(name), context.workload
    options = "--table", "parcels", "--key", "parcel_id"
    strata.import_file(workload.parquet(), workload.rows, *options)
    return strata


def _run(context: Context) -> Results:
    workload, out = context.workload, context.scratch / "out.parquet"
    fresh, aged = _imported(context, "fresh"), _imported(context, "aged")
    built, _ = aged.library(
        "age",
        rows=workload.rows,
        states=context.scaled(100_000, least=200),
        versions=context.scaled(1_000, least=10),
        depth=context.scaled(100, least=3),
    )
    yield "aged_build", built

    window = workload.window_rows(workload.rows), workload.grid.window
    for read, (rows, extent) in {"whole": (workload.rows, ()), "extent": window}.items():
        for version in ("default", "deepest"):
            if f"aged_{version}_{read}" not in context.wanted:
                continue
            # The two take turns, so that a busy spell slows both.
            turns = [
                aged.export("parcels", out, rows, version, extent).against(
                    fresh.export("parcels", out, rows, "default", extent).value
                )
                for _ in range(context.repeat)
            ]
            yield f"aged_{version}_{read}", best(turns)

    listings = [aged.command("version", "list")[0] for _ in range(context.repeat)]
    yield "aged_version_list", best(listings)
    yield "aged_compress", aged.command("compress")[0]


SUITE = Suite(
    "aged",
    [
        Job("aged_build", "Aged database: make its states and versions"),
        Job("aged_default_whole", "Aged database: `default`, whole", AtMost(1.2, "fresh")),
        Job("aged_default_extent", "Aged database: `default`, by extent", AtMost(1.2, "fresh")),
        Job("aged_deepest_whole", "Aged database: deepest version, whole", AtMost(1.5, "fresh")),
        Job("aged_deepest_extent", "Aged database: deepest, by extent", AtMost(1.5, "fresh")),
        Job("aged_version_list", "Aged database: `version list`"),
        Job("aged_compress", "Aged database: `compress`"),
    ],
    _run,
    repeats_itself=True,
)
