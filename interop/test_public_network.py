"""The ky4 water network, whose pipes refer to nodes."""

import json

import pytest

from harness import CONFLICTS, REFUSED, counts
from readers import read

ENDS = "start_node_name", "end_node_name"


@pytest.fixture
def network(strata, public):
    """Nodes of all three kinds in one table, and pipes."""
    files = {path.stem: path for path in (public / "wntr-ky4").glob("*.geojson")}
    kinds = [
        json.loads(files[f"ky4_{k}"].read_text()) for k in ("junctions", "tanks", "reservoirs")
    ]
    nodes = strata.folder / "nodes.geojson"
    nodes.write_text(json.dumps(kinds[0] | {"features": [f for k in kinds for f in k["features"]]}))
    assert counts(strata("import", nodes, "--table", "nodes", "--key", "name")) == (964, 0, 0)
    strata("import", files["ky4_pipes"], "--table", "pipes", "--key", "name")
    for end in ENDS:
        strata("table", "alter", "pipes", "--references", f"{end}:nodes")
    return strata


def apply(strata, table, lines, *options, status=0):
    path = strata.folder / "edits.csv"
    path.write_text("\n".join(lines))
    return strata("apply", path, "--table", table, *options, status=status)


def delete(strata, table, names, *options, status=0):
    lines = ["fme_db_operation,name", *(f"DELETE,{name}" for name in names)]
    return apply(strata, table, lines, *options, status=status)


def rows(strata, table):
    return read(strata.export(table, "gpkg")).by("name")


def test_a_reference_that_the_data_breaks_is_refused(strata, public):
    for table in ("junctions", "pipes"):
        strata(
            "import", public / f"wntr-ky4/ky4_{table}.geojson", "--table", table, "--key", "name"
        )
    # Some pipes end at tanks.
    strata("table", "alter", "pipes", "--references", "end_node_name:junctions", status=REFUSED)


def test_a_node_with_pipes_cannot_be_deleted(network):
    node = rows(network, "pipes")["P-1"]["start_node_name"]
    assert node in json.dumps(delete(network, "nodes", [node], status=REFUSED))
    assert node in rows(network, "nodes")


@pytest.mark.parametrize("keep", ["edit", "target"])
def test_a_new_pipe_to_a_deleted_node_is_a_conflict_that_resolves_to_a_whole_network(network, keep):
    pipes = rows(network, "pipes")
    node, other = (pipes["P-1"][end] for end in ENDS)
    network("version", "create", "extension")
    new_pipe = [f"fme_db_operation,name,{','.join(ENDS)}", f"INSERT,P-new,{node},{other}"]
    apply(network, "pipes", new_pipe, "--version", "extension")
    delete(network, "pipes", [n for n, pipe in pipes.items() if node in map(pipe.get, ENDS)])
    delete(network, "nodes", [node])

    assert network("post", "extension", status=CONFLICTS)["conflicts"] == 1
    network("resolve", "extension", "--keep", keep)
    network("post", "extension")
    nodes, pipes = rows(network, "nodes"), rows(network, "pipes")
    assert (node in nodes, "P-new" in pipes) == (keep == "edit", keep == "edit")
    assert {pipe[end] for pipe in pipes.values() for end in ENDS} <= nodes.keys()
    network("check")
