"""The driver's program: `python -m jttm.study.driver.main FOLDER SCRATCH GPUS`, started by launch.py."""

import os
import shutil
import signal
import sys
import threading
import time
import traceback
from pathlib import Path

from jttm.study.driver.launch import LOG, STOP_SECONDS
from jttm.study.processes import end_session
from jttm.trainables.errors import InputError, StudyFailed, brief
from jttm.trainables.records import Activity, activity
from jttm.trainables.store import Store


def main(folder: str, scratch: str, gpus: str) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_stop_when_input_closes, args=[scratch], daemon=True).start()
    store = Store(folder)
    try:
        # The driver of a run that was killed may still be winding down.
        with store.lock("driver"):
            store.write_activity(activity("running"))
            outcome = _drive(store, Path(scratch), int(gpus))
            end_session(os.getpid())
            store.remove_drafts()
            store.write_activity(outcome)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        _clean_up(scratch)


def _drive(store: Store, scratch: Path, gpus: int) -> Activity:
    from jttm.study.driver.local_ray import local_ray
    from jttm.study.driver.planner import Planner
    from jttm.study.driver.tuner import run_tuner
    from jttm.study.mirrors.background import Mirrors
    from jttm.study.reporting import write_report

    mirrors = Mirrors(store)
    try:
        planner = Planner(store, mirrors.trial_changed)
        mirrors.open(planner.all_trials())
        planner.resume()
        if not planner.is_done():
            with local_ray(scratch, gpus, keep_logs_in=store.folder / LOG.parent):
                run_tuner(store, planner, scratch)
        planner.require_result()
        outcome = activity("finished")
    except (KeyboardInterrupt, SystemExit):  # Ray turns SIGTERM into SystemExit
        outcome = activity("interrupted")
    except (InputError, StudyFailed) as error:
        outcome = activity("failed", str(error))
        outcome["bad_input"] = isinstance(error, InputError)
    except Exception as error:
        traceback.print_exc()
        outcome = activity("failed", f"{brief(error)}; see {store.folder / LOG}")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    outcome["warnings"] = _device_warnings(store)
    report = None
    try:
        if outcome["state"] != "interrupted":
            report = write_report(store, outcome)
    finally:
        outcome["warnings"] += mirrors.close(outcome["state"], report)
    return outcome


def _device_warnings(store: Store) -> list[str]:
    if store.manifest()["recipe"]["training"]["precision"] != "fp16":
        return []
    on_cpu = any(folder.run()["device"] == "cpu" for folder in store.runs("stage2"))
    return ["training.precision is fp16, but trainings on the CPU used fp32"] if on_cpu else []


def _stop_when_input_closes(scratch: str) -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(STOP_SECONDS)
    _clean_up(scratch)
    os._exit(1)


def _clean_up(scratch: str) -> None:
    end_session(os.getpid())
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
