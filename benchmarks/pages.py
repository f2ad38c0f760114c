"""Write a benchmark's table into a page of the docs."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def replace_section(page: str, name: str, text: str) -> None:
    """Replace what stands between the comments `<!-- NAME -->` and `<!-- end -->`."""
    section = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    file = DOCS / page
    file.write_text(section.sub(lambda match: f"\n{text}\n\n", file.read_text("utf-8"), count=1), "utf-8")
