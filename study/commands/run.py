"""`jttm run`: prepare the study folder, and watch the driver until the study ends."""

from collections.abc import Iterator
from contextlib import closing, nullcontext
from typing import Any

from jttm.analysis.report.discovered import found_groups_lines
from jttm.analysis.report.wording import count_text
from jttm.analysis.results import Report
from jttm.study.commands.progress import live_progress, tell
from jttm.study.config.loading import Overrides
from jttm.study.driver.address import cluster_address
from jttm.study.driver.dashboard import require_dashboard_packages
from jttm.study.driver.launch import Driver
from jttm.study.prepare.folder import open_study
from jttm.study.results.next_study import write_next_study
from jttm.trainables.store.records import Manifest
from jttm.trainables.store.store import Store


def run_study(
    study: Any, store: Store, overrides: Overrides, progress: bool, address: str | None, dashboard: bool
) -> Report:
    cluster = cluster_address(address)
    if dashboard and not cluster:
        require_dashboard_packages()
    notices = tell if progress else lambda line: None
    driver = Driver(store, cluster, dashboard)
    opening = open_study(store, study, overrides, for_cluster=bool(cluster), on_valid_data=driver.start, tell=notices)
    with closing(driver), opening as manifest:
        for line in _opening_lines(manifest):
            notices(line)
        with live_progress(store) if progress else nullcontext(lambda: None) as watch:
            outcome = driver.run(watch)

        from jttm.analysis.report.summary import summarise
        from jttm.analysis.selection import Selection

        report = summarise(store, Selection.read(store), outcome)
        write_next_study(store, report)
    return report


def _opening_lines(manifest: Manifest) -> Iterator[str]:
    yield from found_groups_lines(manifest.shortcuts)
    trials = count_text(sum(plan["trials"] for plan in manifest.searches.values()), "trial")
    yield f"Study {manifest.spec.name}: {trials} on {count_text(manifest.splits['train']['rows'], 'row')}"
    yield from (f"Warning: {warning}" for warning in manifest.warnings)
