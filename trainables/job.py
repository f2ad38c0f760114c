"""One of the driver's jobs, as a worker does it."""

import traceback
from collections.abc import Mapping
from typing import Any

from jttm.trainables.errors import Diverged, brief
from jttm.trainables.pipeline import Listener, Pipeline
from jttm.trainables.records import Failure
from jttm.trainables.store import Store


def do_job(
    store: Store, order: Mapping[str, Any], device: str = "cpu", listener: Listener | None = None
) -> Failure | None:
    """Results go to the store. An error comes back as data, since Tune would retry a raised one."""
    try:
        pipeline = Pipeline(store, store.recipe(), device, listener)
        if order["method"] is None:
            pipeline.stage1(order["seed"], pipeline.recipe.stage1.epochs)
        else:
            pipeline.run(order["method"], order["params"], order["seed"], order["confirm"], keep_weights=True)
    except Diverged as error:
        return Failure(message=str(error), repeatable=True)
    except Exception as error:
        traceback.print_exc()
        return Failure(message=brief(error), repeatable=False)
    return None
