"""A clock that has stepped back since the last state."""

from functools import partial
from pathlib import Path
from random import Random

from trials.cases import AFTER, Case, in_turn
from trials.results import Results, require
from trials.site import Site

FAULT = "A clock that steps back"


def stepped_back(site: Site, random: Random, rounds: int, results: Results) -> None:
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if library is None:
        results.skipped[FAULT] = "libfaketime is not installed"
        return
    for case in in_turn(site, random, max(1, rounds // 12)):
        step = random.choice(["-10m", "-1h", "-1d", "-30y"])
        clock = ["env", f"LD_PRELOAD={library}", f"FAKETIME={step}", "DONT_FAKE_MONOTONIC=1"]
        results.record(FAULT, f"{case}, {step}", partial(_round, site, case, clock))


def _round(site: Site, case: Case, clock: list[str]) -> str:
    site.reset()
    before = site.run("log")["states"][0]
    site.prefix = clock
    try:
        site.run(*case.words)
        require(case.standing(site) == AFTER, "it was acknowledged, and is not there")
    finally:
        site.prefix = []
    site.run("check")
    moments = [state["moment"] for state in site.run("log")["states"]]
    require(moments == sorted(set(moments), reverse=True), "states are dated out of order")
    then = site.run("log", f"default@{before['moment']}")["states"][0]
    require(then["id"] == before["id"], "a moment has come to mean another state")
    return "done, and dated in order"
