import shutil
import signal

import pytest

from otelbridge.live.hooks.entry import ANNOUNCEMENTS
from tests.receivers import receiver
from tests.watch.support import configure, state_of, stop_follower


def pytest_configure():
    # A background job ignores SIGINT, and its children would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def backend(tmp_path):
    """A receiver that the configuration file in `tmp_path` names."""
    with receiver("http/protobuf") as running:
        configure(tmp_path, running)
        yield running
        # A follower that is still starting cannot be stopped, but leaves if it has no session.
        shutil.rmtree(state_of(tmp_path) / ANNOUNCEMENTS, ignore_errors=True)
        stop_follower(tmp_path)


@pytest.fixture(autouse=True)
def own_folders(tmp_path_factory, monkeypatch):
    """Code that runs in this process must not reach the real ones. Commands share the cache of prices."""
    for variable in "OTELBRIDGE_STATE_DIR", "XDG_CACHE_HOME":
        monkeypatch.setenv(variable, str(tmp_path_factory.getbasetemp() / variable.lower()))
