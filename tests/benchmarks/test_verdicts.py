import math

import pytest

from benchmarks.harness import report, results
from benchmarks.harness.headlines import HEADLINES, RUNTIMES
from benchmarks.harness.results import Result, Row
from benchmarks.load.statistics import confirmed, largest_passing, last_two_thirds, percentile
from tests.support.servers import ROOT


def test_percentiles_go_by_nearest_rank():
    values = list(range(200, 0, -1))
    assert (percentile(values, 50), percentile(values, 99)) == (100, 198)
    assert percentile([1, 2, 50], 99) == 50


def test_warm_up_is_not_growth():
    assert last_two_thirds([1, 5, 9, 9, 9, 9]) == (9, 9)
    assert last_two_thirds([1, 2, 3, 4, 5, 6]) == (3.5, 5.5)


@pytest.mark.parametrize("capacity", [0, 1, 7, 12, 150, 700])
async def test_the_search_ends_on_a_count_that_passed_near_the_capacity(capacity):
    async def passes(count):
        return count <= capacity

    assert capacity / 1.1 <= await largest_passing(passes, start=12, trials=20) <= capacity


@pytest.mark.parametrize(("capacity", "found"), [(100, 100), (99, 85), (72, 72), (71, 0)])
async def test_a_count_that_fails_at_length_is_stepped_down_and_never_reported(capacity, found):
    async def passes(count):
        return count <= capacity

    assert await confirmed(passes, 100, trials=3) == found


@pytest.mark.parametrize(
    ("row", "met"),
    [
        (Row("a", 3, "ms", 2, "peer", at_most=1.5), True),
        (Row("a", 3.1, "ms", 2, "peer", at_most=1.5), False),
        (Row("a", 90, "calls", 10, "peer", at_least=10), False),
        (Row("a", 90, "calls", 0, "peer", at_least=10), False),
        (Row("a", 9, "MiB", -1, "peer", at_most=10), False),
        (Row("a", 351, "MiB", at_most=350), False),
        (Row("a", 5, "ms"), None),
    ],
)
def test_targets(row, met):
    assert row.met is met


def test_a_result_replaces_its_own_measure_and_no_other(tmp_path):
    path = tmp_path / "results.json"
    results.merge(path, "one", Result([Row("old", 1, "ms")]))
    results.merge(path, "two", Result([Row("slow", math.inf, "ms", at_most=1)]))
    results.merge(path, "one", Result(error="TimeoutError"))
    lines = report.table(results.load(path)).splitlines()[2:]
    assert lines == [
        "| `one` | | | | | **failed to run** | |",
        "| slow | n/a ms |  |  | ≤ 1 ms | **missed** |  |",
    ]


def rewritten(folder, measured):
    pages = [folder / "page.md", folder / "manual.md"]
    for page in pages:
        page.write_text(f"before\n{report.START}\nstale\n{report.END}\nafter\n")
    report.rewrite(*pages, folder / "plot.svg", measured)
    return [page.read_text("utf-8") for page in pages]


def test_only_the_marked_part_of_each_page_is_rewritten(tmp_path):
    page, manual = rewritten(tmp_path, {"one": Result([Row("fresh", 1, "ms")], hardware="an abacus")})
    for text in page, manual:
        assert text.startswith("before\n") and text.endswith("\nafter\n") and "stale" not in text
    assert "fresh" in page and "an abacus" in page


def test_a_row_stands_on_one_page_with_its_cpu(tmp_path):
    rows = [
        Row("Live calls on one worker, Kafka", 150, "calls", 18, "mem0 server", at_least=10),
        Row("Live calls on one worker, Kafka", 150, "calls", 22, "mem0 server searching only finals"),
    ]
    hardware = "2 cores of Intel(R) Xeon(R) Processor @ 2.00GHz, 24 GiB, Linux, Python 3.11.7"
    page, manual = rewritten(tmp_path, {"live_calls": Result(rows, hardware=hardware)})
    assert "18 calls" in manual and "18 calls" not in page
    assert "22 calls" in page and "22 calls" not in manual
    assert "| Xeon 2.00GHz |" in page and "**missed** | Xeon 2.00GHz |" in manual


@pytest.mark.parametrize("headline", HEADLINES, ids=lambda headline: headline.label)
def test_a_headline_finds_its_stored_rows(headline):
    """They are matched by their wording, so a reworded row would leave the manual unnoticed."""
    assert tuple(headline.rows(results.load(ROOT / "benchmarks/results.json"))) == RUNTIMES
