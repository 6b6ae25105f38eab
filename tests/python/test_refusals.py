"""The lists of refusals that the checks expect."""

import pytest

from tests.conformance.refusals import Outcome, report

PASSED, REFUSED, FAILED = Outcome("passed"), Outcome("refused", "pirogue: /tmp/a/model.onnx: no Foo"), Outcome("failed")


@pytest.fixture
def listed(tmp_path, monkeypatch):
    monkeypatch.delenv("UPDATE_REFUSALS", raising=False)
    (tmp_path / "list.txt").write_text("b  # no Bar\nz  # no Baz\n")
    return tmp_path / "list"


@pytest.mark.parametrize(
    ("outcomes", "status"),
    [
        ({"a": PASSED, "b": REFUSED}, 0),
        ({"a": PASSED, "b": PASSED}, 1),
        ({"a": PASSED, "b": FAILED}, 1),
        ({"a": PASSED, "b": REFUSED, "c": REFUSED}, 1),
        ({"b": REFUSED}, 1),
    ],
)
def test_just_the_listed_cases_may_be_refused(listed, outcomes, status):
    assert report(listed, outcomes.items()) == status


def test_an_update_keeps_the_cases_that_were_not_run(listed, monkeypatch):
    monkeypatch.setenv("UPDATE_REFUSALS", "1")
    assert report(listed, {"b": PASSED, "c": REFUSED}.items()) == 0
    assert listed.with_suffix(".txt").read_text() == "c  # model.onnx: no Foo\nz  # no Baz\n"
    assert report(listed, {"b": PASSED, "c": FAILED}.items()) == 1
