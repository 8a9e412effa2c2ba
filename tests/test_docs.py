"""The docs say what the product does."""

import re
import runpy
from pathlib import Path

from support import X

ROOT = Path(__file__).parent.parent


def sample(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_the_op_reference_is_up_to_date():
    page = runpy.run_path(str(ROOT / "scripts/write_op_reference.py"))["page"]
    assert (ROOT / "docs/ops.md").read_text() == page()


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]*)?\)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_readmes_program_is_the_example():
    assert (ROOT / "examples/smoke.kairo").read_text().endswith(sample("README.md", "kairo"))


def test_the_plugin_sample_runs(scene):
    files = {"emphasis.py": sample("docs/plugins.md", "python")}
    s = scene(X, "out y = emphasis(x, 0.5)", files=files, config='plugins = ["emphasis.py"]')
    assert s(x=[2, 4, 8])["y"].tolist() == [2, 3, 6]
