"""Fixtures for the programs that .ci/install-tools provides. A missing one fails the test."""

from contextlib import ExitStack

import pytest

from tests.real.servers import Collector, Jaeger, jaeger_page


@pytest.fixture
def jaeger(tmp_path_factory):
    """An empty Jaeger, on the shipped configuration."""
    with Jaeger(tmp_path_factory.mktemp("jaeger")) as server:
        yield server


@pytest.fixture
def start_collector(tmp_path_factory):
    """Start Collectors: `start_collector("collector.yaml", BACKEND_ENDPOINT=...)`, by name or by path."""
    with ExitStack() as stack:

        def start(config, ports=None, **environ):
            return stack.enter_context(
                Collector(tmp_path_factory.mktemp("collector"), config, environ, ports)
            )

        yield start


@pytest.fixture
def page(jaeger, tmp_path_factory):
    """Jaeger's page in Chromium, for `servers.show_trace`."""
    with jaeger_page(jaeger, tmp_path_factory.mktemp("page")) as opened:
        yield opened
