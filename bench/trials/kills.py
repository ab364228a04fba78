"""`kill -9` at a random moment of each command that writes."""

import signal
import time
from functools import partial
from random import Random

from trials.cases import AFTER, Case, in_turn
from trials.results import Results, Violation, require
from trials.site import PATIENCE, Site, answer

# A command that ends before its kill is started again, this many times at most.
ATTEMPTS = 50


def commands(site: Site, random: Random, rounds: int, results: Results) -> None:
    spans: dict[str, float] = {}
    for case in in_turn(site, random, rounds):
        results.record(
            "`kill -9` of a command", str(case), partial(_round, site, case, random, spans)
        )


def _round(site: Site, case: Case, random: Random, spans: dict[str, float]) -> str:
    """`spans` has how long each command was last seen to work."""
    name = str(case)
    for _ in range(ATTEMPTS):
        site.reset()
        delay = random.uniform(0, spans[name]) if name in spans else float("inf")
        worked = _run_for(site, case, delay)
        standing = case.standing(site)
        if worked is None:
            # Spans creep up, so that kills go on reaching the very end of a command.
            spans[name] *= 1.05
            case.recover(site, standing)
            return standing
        require(standing == AFTER, "it was acknowledged, and is not there")
        spans[name] = worked
    raise Violation("no kill landed inside it")


def _run_for(site: Site, case: Case, seconds: float) -> float | None:
    """Kills a command once it has worked that long, or else returns how long it took."""
    sign = site.folder / case.sign
    with site.start(*case.words) as process:
        while process.poll() is None and not sign.exists():
            time.sleep(0.0001)
        began = time.perf_counter()
        while process.poll() is None and time.perf_counter() - began < min(seconds, PATIENCE):
            time.sleep(0.0001)
        worked = time.perf_counter() - began
        process.kill()
        printed, logged = process.communicate()
    require(worked < PATIENCE, "it hangs")
    if process.returncode == -signal.SIGKILL:
        return None
    answer(case.words, process.returncode, printed, logged)
    return worked
