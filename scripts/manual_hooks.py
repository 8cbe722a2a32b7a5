"""Adds the pages and the examples that lie outside docs/ to the manual, for MkDocs.

Links are written as paths in the repository, so that they work there. Here they become paths in the
site, whose root is docs/.
"""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parent.parent
# The path in the site of each such file.
OUTSIDE = {
    "README.md": "index.md",
    "CONTRIBUTING.md": "contributing.md",
    "CHANGELOG.md": "changelog.md",
    **{f"examples/{each.name}": f"examples/{each.name}" for each in ROOT.glob("examples/*.py")},
}
LOCAL_LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")


def on_files(files, config):
    for source, target in OUTSIDE.items():
        files.append(File.generated(config, target, abs_src_path=str(ROOT / source)))


def on_page_markdown(markdown, page, **_):
    def in_site(link):
        path = (Path(page.file.abs_src_path).parent / link[0]).resolve()
        # A file that is not in the site gets a path outside it, which fails the strict build.
        in_docs = os.path.relpath(path, ROOT / "docs")
        return OUTSIDE.get(path.relative_to(ROOT).as_posix(), in_docs)

    return LOCAL_LINK.sub(in_site, markdown)
