"""Fixtures for tests that build scenes. The top of this file must import nothing of the compiler's:
the hardware tests are collected on machines that do not have it."""

import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """The workers of one run share it."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "shared-cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KAIRO_CACHE_DIR", os.environ.get("KAIRO_TEST_CACHE") or str(folder))
        patch.delenv("KAIRO_DEBUG", raising=False)
        yield


@pytest.fixture(params=["cpu", "sim"])
def device(request):
    return request.param


@pytest.fixture
def build(tmp_path):
    """Build a source, and load its one scene. On `sim`, with every check on."""
    from support import build_scene

    return lambda source, device="cpu", **options: build_scene(tmp_path, source, device, **options)


@pytest.fixture
def scene(build, device):
    """Build `scene S` from its statements, for each device."""
    return lambda *statements, top="", **options: build(
        top + "\nscene S {\n" + "\n".join(statements) + "\n}\n", device, **options
    )


@pytest.fixture
def diagnose(tmp_path):
    """The messages that checking a source gives, as `kairo check` prints them."""
    from support import diagnose_source

    return lambda source, **options: diagnose_source(tmp_path, source, **options)
