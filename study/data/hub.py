"""Load `data.dataset`: a Hugging Face hub data set, a folder laid out like one, or a `save_to_disk` folder."""

from pathlib import Path

from jttm.study.config.schema import Data
from jttm.study.io.in_memory import InMemory
from jttm.study.io.objects import saved_dataset
from jttm.trainables.errors import InputError, summarise_error, unknown_name


def hub_split(data: Data, split: str) -> InMemory:
    """Load the split that the data set calls `split`."""
    import datasets

    source = f"{data.dataset} (split {split})"
    folder = Path(str(data.dataset))
    if (folder / "dataset_info.json").is_file() and (folder / "state.json").is_file():
        raise InputError(f"data.dataset: {folder} holds a single split; put its path in data.train instead")
    if (folder / "dataset_dict.json").is_file():
        splits = saved_dataset(folder)
        if split not in splits:
            raise InputError(f"{folder}: {unknown_name('split', split, splits)}")
        return InMemory(splits[split], source)
    try:
        return InMemory(datasets.load_dataset(data.dataset, data.subset, split=split, revision=data.revision), source)
    except Exception as error:  # the loaders of `datasets` have no common exception class
        raise InputError(f"cannot load the data set {source}: {summarise_error(error)}") from error
