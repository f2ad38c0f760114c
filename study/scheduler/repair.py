"""Remove a study folder's damaged files, so that the planner finds them missing and builds them again."""

from concurrent.futures import ThreadPoolExecutor

from jttm.trainables.store.run_folder import RunFolder
from jttm.trainables.store.storage.artifact import CONTENTS
from jttm.trainables.store.store import READERS, RUN_FOLDERS, Store

MAX_NAMED = 3


def remove_damaged(store: Store) -> list[str]:
    """Return a warning that names what was removed, if anything was."""
    store.remove_drafts()
    runs = {
        f"{stage}/{name}": RunFolder(store.root / stage / name)
        for stage in RUN_FOLDERS
        for name in (store.root / stage).names()
    }
    with ThreadPoolExecutor(READERS) as readers:
        damages = dict(zip(runs, readers.map(RunFolder.damage, runs.values()), strict=True))
    found = []
    for name, damage in damages.items():
        if damage:
            if runs[name].location.is_published(CONTENTS):  # otherwise an upload that was cut short
                found.append(f"{name}: {damage}")
            runs[name].remove()
    for file in store.damaged_trials():
        found.append(f"{str(file).removeprefix(f'{store}/')} is cut off")
        file.remove()
    more = f"; and {len(found) - MAX_NAMED} more" if len(found) > MAX_NAMED else ""
    return [f"damaged files were removed, to be built again ({'; '.join(found[:MAX_NAMED])}{more})"] if found else []
