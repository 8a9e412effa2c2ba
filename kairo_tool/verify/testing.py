"""For the tests of a plugin."""

import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path


def assert_matches_reference(
    source: str,
    devices: Sequence[str] = (),
    plugins: Sequence[str | os.PathLike[str]] = (),
    seed: int = 0,
    *,
    extra_passes: Sequence[str] = (),
    skip_passes: Sequence[str] = (),
    print_before: Sequence[str] = (),
    print_after: Sequence[str] = (),
) -> None:
    """What `kairo test` does, for the scenes of a source text: by default on every device that works here.
    `plugins` are files, for those that are not installed. The last four name passes, as flags do."""
    # A build needs none of these, and every plugin imports this module.
    from kairo_tool.engine.request import Request
    from kairo_tool.runtime.devices import usable_devices
    from kairo_tool.verify.first_steps import verdicts_on

    with tempfile.TemporaryDirectory() as folder:
        files = json.dumps([str(Path(plugin).absolute()) for plugin in plugins], ensure_ascii=False)
        config = f'[project]\nname = "test"\nsources = ["main.kairo"]\nplugins = {files}\n'
        Path(folder, "toolchain.toml").write_text(config, "utf-8")
        Path(folder, "main.kairo").write_text(source, "utf-8")
        request = Request(
            Path(folder),
            extra_passes=extra_passes,
            skip_passes=skip_passes,
            print_before=print_before,
            print_after=print_after,
        )
        verdicts = list(verdicts_on(request, devices or usable_devices(), seed=seed))
    if failures := [f"{v.scene} on {v.device}: {failure}" for v in verdicts for failure in v.failures]:
        raise AssertionError("\n".join(failures))
