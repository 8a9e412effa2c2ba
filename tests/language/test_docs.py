"""The manuals of the three source formats agree with the frontend."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parent.parent.parent / "docs"


@pytest.mark.parametrize(
    ("page", "kind"),
    [("language", "kairo"), ("graph-ir", "json"), ("dialects", "mlir"), ("sparsity", "kairo")],
)
def test_samples_are_correct_programs(diagnose, page, kind):
    samples = re.findall(rf"```{kind}\n(.*?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.DOTALL)
    assert samples
    for sample in samples:
        assert diagnose(sample, main=f"sample.{kind}") == []
