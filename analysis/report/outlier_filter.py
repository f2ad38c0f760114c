"""Say whether JTT-m's outlier filter helps on a study's data."""

from jttm.analysis.report.wording import Z_95, objective_title, points
from jttm.analysis.results import Comparison, Report
from jttm.trainables.store.records import Estimate


def filter_sentences(report: Report) -> list[str]:
    """Return one sentence, or none if the study is unfinished or has nothing to judge the filter by."""
    method = report["methods"].get("jtt-m")
    if report["state"] != "finished" or not method or method["trial"] is None:
        return []
    [best] = [trial for trial in report["trials"] if (trial["method"], trial["number"]) == ("jtt-m", method["trial"])]
    if not best["outliers"]:
        return [_sentence("does not help", "its best trial leaves out no errors, so jtt-m is the same as JTT")]
    for each in report["comparisons"]:
        if {each["a"], each["b"]} == {"jtt", "jtt-m"} and each["metric"] == "worst_group" and each["interval"]:
            return [_from_test(each)]
    if method["race"] and (gain := method["race"]["filter_gain"]):
        return [_from_race(gain, objective_title(report))]
    return []


def _from_test(comparison: Comparison) -> str:
    assert comparison["interval"]
    sign = 1 if comparison["a"] == "jtt-m" else -1
    gain = sign * comparison["difference"]
    low, high = sorted(sign * end for end in comparison["interval"])
    finding = _finding(gain, comparison["verdict"] != "inconclusive")
    return _sentence(finding, f"against jtt, it changes worst-group test accuracy {_change(gain, low, high)}")


def _from_race(gain: Estimate, objective: str) -> str:
    mean, margin = gain["mean"], Z_95 * gain["deviation"]
    change = _change(mean, mean - margin, mean + margin)
    return _sentence(_finding(mean, abs(mean) > margin), f"on validation, it changes {objective} {change}")


def _finding(gain: float, is_significant: bool) -> str:
    if not is_significant:
        return "has no clear effect"
    return "helps" if gain > 0 else "does harm"


def _change(gain: float, low: float, high: float) -> str:
    return f"by {points(gain)} points (95% interval {points(low)} to {points(high)})"


def _sentence(finding: str, evidence: str) -> str:
    return f"The outlier filter of jtt-m {finding} on this data: {evidence}."
