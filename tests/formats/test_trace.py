import json
from collections import Counter
from itertools import pairwise

import pytest

from onnxscope.analysis.profile import profile
from onnxscope.formats.trace import write_profile_trace, write_steps_trace
from tests.support.control import looping
from tests.support.recordings import finished


def tracks(path):
    """By title. Checks that the parts tile their nodes exactly, since Perfetto drops slices that overlap."""
    events = json.loads(path.read_bytes(), parse_constant=pytest.fail)["traceEvents"]
    titles = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    found = {title: [e for e in events if e["pid"] == pid and e["ph"] == "X"] for pid, title in titles.items()}
    for slices in found.values():
        nodes, parts = ([e for e in slices if (e["cat"] == "node") == outer] for outer in (True, False))
        for row in (nodes, parts):
            assert all(first["ts"] + first["dur"] == second["ts"] for first, second in pairwise(row))
        assert {e["ts"] for e in nodes} <= {e["ts"] for e in parts}
        assert sum(e["dur"] for e in nodes) == sum(e["dur"] for e in parts)
    return found


def assert_totals(slices, timings):
    spent = Counter()
    for event in slices:
        spent[event["cat"]] += event["dur"]
    for part in ("kernel", "compile", "transfer"):
        assert spent[part] == pytest.approx(sum(getattr(t, part) for t in timings) * 1e6, abs=len(timings) / 16)


def test_a_comparison_has_a_track_for_each_lane_with_every_iteration(tmp_path):
    stepper = finished(*looping())
    write_steps_trace(stepper, tmp_path / "trace.json")
    found = tracks(tmp_path / "trace.json")
    assert [title.split(" on ")[0] for title in found] == ["A cpu", "B gpu"]
    for lane, slices in zip("ab", found.values(), strict=True):
        assert_totals(slices, [record.lanes[lane].execution.timing for record in stepper.records])
        places = [event["args"]["in"] for event in slices if event["name"] == "times"]
        assert places == [f"loop iteration {i} › call function" for i in range(3)]


def test_a_profile_has_its_medians_and_its_first_pass(tmp_path):
    result = profile(finished(*looping()).lanes["b"], 1, 3)
    write_profile_trace(result, tmp_path / "trace.json")
    medians, first = tracks(tmp_path / "trace.json").values()
    assert {event["cat"] for event in medians} == {"node", "kernel"}
    assert sum(event["dur"] for event in medians) / 2 == pytest.approx(result.total * 1e6, abs=1)
    assert_totals(first, [entry.first for entry in result.nodes])
