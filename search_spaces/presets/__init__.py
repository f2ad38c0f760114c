"""Study files that ship with jttm."""

from importlib.resources import files


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in files(__name__).iterdir() if file.name.endswith(".yaml"))


def preset_text(name: str) -> str:
    """Return the YAML text of the preset `name`."""
    return (files(__name__) / f"{name}.yaml").read_text(encoding="utf-8")
