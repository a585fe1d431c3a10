"""The results of `hipval check` as files for CI."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from ..suite import Outcome
from ..version import __version__

RESULTS_VERSION = 1

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def as_json(outcomes: Sequence[Outcome], device: str, compiler: str) -> str:
    cases = [
        {
            "group": outcome.case.group,
            "name": outcome.case.name,
            "verdict": outcome.verdict,
            "message": outcome.message,
            "seconds": round(outcome.seconds, 3),
            "reports": [report.to_dict() for report in outcome.reports],
        }
        for outcome in outcomes
    ]
    results = {
        "version": RESULTS_VERSION,
        "hipval": __version__,
        "device": device,
        "compiler": compiler,
        "passed": all(outcome.verdict == "pass" for outcome in outcomes),
        "cases": cases,
    }
    return json.dumps(results, indent=1, allow_nan=False) + "\n"


def as_junit(outcomes: Sequence[Outcome], device: str, compiler: str) -> str:
    verdicts = Counter(outcome.verdict for outcome in outcomes)
    root = ElementTree.Element("testsuites")
    counts = {
        "tests": len(outcomes),
        "failures": verdicts["fail"] + verdicts["inconclusive"],
        "errors": verdicts["error"],
    }
    suite = ElementTree.SubElement(
        root, "testsuite", {key: str(count) for key, count in counts.items()}, name="hipval check"
    )
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in (("device", device), ("compiler", compiler)):
        ElementTree.SubElement(properties, "property", name=name, value=value)
    for outcome in outcomes:
        case = ElementTree.SubElement(
            suite,
            "testcase",
            classname=outcome.case.group,
            name=outcome.case.name,
            time=f"{outcome.seconds:.3f}",
        )
        if outcome.verdict != "pass":
            message = _NOT_XML.sub("?", outcome.message)
            tag = "error" if outcome.verdict == "error" else "failure"
            ElementTree.SubElement(case, tag, message=message.partition("\n")[0]).text = message
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"
