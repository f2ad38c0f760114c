"""Splits of a data set on the Hugging Face hub, or of a folder laid out like one or written by `save_to_disk`."""

from pathlib import Path

from jttm.study.config.schema import Data
from jttm.study.io.in_memory import InMemory
from jttm.study.io.objects import saved_dataset
from jttm.trainables.errors import InputError, brief, unknown_name


def hub_split(data: Data, split: str) -> InMemory:
    import datasets

    source, folder = f"{data.dataset} (split {split})", Path(str(data.dataset))
    if (folder / "dataset_info.json").is_file() and (folder / "state.json").is_file():
        raise InputError(f"data.dataset: {folder} holds one split; name it in data.train, without data.dataset")
    if (folder / "dataset_dict.json").is_file():
        splits = saved_dataset(folder)
        if split not in splits:
            raise InputError(f"{folder}: {unknown_name('split', split, splits)}")
        return InMemory(splits[split], source)
    try:
        return InMemory(datasets.load_dataset(data.dataset, data.subset, split=split, revision=data.revision), source)
    except Exception as error:  # the loaders of `datasets` share no error class
        raise InputError(f"cannot load the data set {source}: {brief(error)}") from error
