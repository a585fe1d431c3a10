"""The cases of `hipval check`, for pytest."""

import pytest

from . import Case, all_cases


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.id)
def test_case(case: Case) -> None:
    reports = list(case.run())
    assert reports
    for report in reports:
        assert report.verdict == "pass", f"\n{report}"
