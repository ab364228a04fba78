"""The same steps through each interface that offers them, on a small table and on the usual one."""

import json
import shlex
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import urlsplit

from build import import_package
from floor import Floor
from measure import BenchmarkError, Result, best, expect
from steps import STEPS, Scene, Step, scene
from strata import Strata, expect_rows
from suite import SMALL_COMMAND, Context, Job, Results, Suite

Taken = tuple[Result, Any]
"""A step's time and its report."""
Interface = Iterator[tuple[Callable[[Step], Taken], Floor]]


def _timed(work: Callable[..., object], *arguments: object) -> Taken:
    start = time.perf_counter()
    answer = work(*arguments)
    return Result(time.perf_counter() - start), answer


def _filled(text: str | None, names: Scene) -> str:
    assert text, "an interface is given only the steps that it offers"
    return Template(text).substitute(names)


def _command(strata: Strata, names: Scene, step: Step) -> Taken:
    return strata.command(*shlex.split(_filled(step.cli, names)))


def _query(strata: Strata, names: Scene, step: Step) -> Taken:
    out = ["--out", names["out"]] if step.file else []
    return strata.command("sql", _filled(step.sql, names), *out)


@contextmanager
def _process(take: Callable[..., Taken], strata: Strata, names: Scene) -> Interface:
    yield partial(take, strata, names), Floor.of_commands(strata.binaries, strata.db.parent)


@contextmanager
def _http(strata: Strata, names: Scene) -> Interface:
    with strata.serving() as (url, headers), closing(HTTPConnection(urlsplit(url).netloc)) as link:

        def ask(request: str, to_file: bool = False) -> bytes:
            method, path, body = [*request.split(" ", 2), ""][:3]
            data = Path(body[1:]).read_bytes() if body.startswith("@") else body.encode()
            link.request(method, path, data, headers | {"Content-Type": "application/json"})
            answer = link.getresponse()
            if answer.status >= 300:
                raise BenchmarkError(f"{request}: {answer.status} {answer.read().decode()}")
            if to_file:
                with names["out"].open("wb") as file:
                    shutil.copyfileobj(answer, file, 1 << 20)
            return answer.read()

        def take(step: Step) -> Taken:
            result, body = _timed(ask, _filled(step.http, names), bool(step.file))
            return result, json.loads(body) if step.counts else None

        idle = best([_timed(ask, "GET /api/markers")[0] for _ in range(5)])
        yield take, Floor(strata.db.parent, idle.value)


@contextmanager
def _python(strata: Strata, names: Scene) -> Interface:
    import_package(strata.binaries, strata.db.parent)
    import geostrata

    db = geostrata.open(strata.db)

    def take(step: Step) -> Taken:
        assert step.python, "an interface is given only the steps that it offers"
        return _timed(step.python, db, names)

    yield take, Floor(strata.db.parent, best([_timed(db.markers)[0] for _ in range(5)]).value)


_INTERFACES: dict[str, tuple[str, Callable[[Strata, Scene], Any]]] = {
    "cli": ("command line", partial(_process, _command)),
    "http": ("HTTP", _http),
    "sql": ("SQL", partial(_process, _query)),
    "python": ("Python", _python),
}


def _run(size: str, interface: str, context: Context) -> Results:
    workload = context.workload.small() if size == "small" else context.workload
    strata, names = context.database("db"), scene(workload, context.scratch)
    table_bytes = workload.parquet().stat().st_size
    yield f"{size}_{interface}_init", strata.created
    with _INTERFACES[interface][1](strata, names) as (take, floor):
        for name, step in STEPS.items():
            job = f"{size}_{interface}_{name}"
            if job in context.wanted:
                result, report = take(step)
                for member, number in step.counts.items():
                    expect(f"{job}: {member}", report[member], names[number])
                if step.file:
                    expect_rows(names["out"], names[step.file])
                yield job, floor.under(result, step.read * table_bytes, step.written * table_bytes)
            elif step.written and not step.file:
                (_command if step.cli else _query)(strata, names, step)


def _suite(size: str, interface: str) -> Suite:
    offered = {name: it.title for name, it in STEPS.items() if it.title and getattr(it, interface)}
    if (size, interface) == ("small", "cli"):
        offered = {"init": "create a database"} | offered
    name, title = f"{size}_{interface}", f"{size.capitalize()}, {_INTERFACES[interface][0]}"
    goal = SMALL_COMMAND if size == "small" else None
    jobs = [Job(f"{name}_{step}", f"{title}: {what}", goal) for step, what in offered.items()]
    return Suite(name, jobs, partial(_run, size, interface))


SUITES = [_suite(size, interface) for size in ("small", "usual") for interface in _INTERFACES]
