import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig.world import World, why_no_real_agents


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    for value in getattr(item, "funcargs", {}).values():
        if report.failed and call.when != "teardown" and isinstance(value, World):
            report.sections.append(("the world", value.describe()))
            break
    return report


def pytest_collection_modifyitems(items):
    for item in items:
        if "real" in item.fixturenames:
            item.add_marker("real")


@pytest.fixture
def w():
    """A world whose `claude` is a fake."""
    with World() as world:
        yield world


@pytest.fixture
def real():
    """A world with the real agent CLIs and a mock model."""
    if reason := why_no_real_agents():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"REAL AGENTS NOT TESTED: {reason}")
    with World(real=True) as world:
        yield world


@pytest.fixture
def at_once():
    """Calls a function for each of 0..n at the same time."""

    def run(n, function):
        with ThreadPoolExecutor(n) as pool:
            return list(pool.map(function, range(n)))

    return run
