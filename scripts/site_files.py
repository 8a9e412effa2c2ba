"""A hook for MkDocs. The site has the repository's layout, so that the same links work in both."""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent
PAGES = (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "examples/README.md")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    linked = (page.parent / path for page in PAGES for path in re.findall(r"]\(([\w./-]+)", page.read_text()))
    paths = {os.path.relpath(path, ROOT) for path in (*PAGES, *linked) if path.is_file()}
    of_the_theme = (file for file in files if file.src_dir != config.docs_dir)
    return Files([*of_the_theme, *(File(path, str(ROOT), config.site_dir, False) for path in sorted(paths))])
