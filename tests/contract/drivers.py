"""The four ways in, behind one face. Each reads whatever is in `folder` when told that it has changed."""

from contextlib import closing, contextmanager

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelbridge.config import Settings
from otelbridge.export.batch import Batch
from otelbridge.inputs.allowed import is_allowed
from otelbridge.inputs.sessions import Finder
from otelbridge.live.hooks.entry import announce, settings_in
from otelbridge.live.hooks.session_settings import for_follower
from otelbridge.replay.batches import Replayer
from tests.receivers import spans_of
from tests.serve.support import Rig, records_under
from tests.watch.stepped import stepped

DAY = 86_400
LIVE = ("watch", "hooks", "serve")


class Driver:
    def __init__(self, home):
        self.folder, self.state, self.config = home / "sessions", home / "state", home / "config.toml"
        self.folder.mkdir(exist_ok=True)
        self.config.touch()

    def changed(self, deliver=True):
        """The files have changed, and a few seconds pass."""

    def wait(self, seconds):
        pass

    def restart(self, config=None):
        if config is not None:
            self.config.write_text(config)

    @property
    def sessions(self):
        finder = Finder()
        finder.add(self.folder)
        return finder.sessions()


class Replay(Driver):
    def finish(self):
        settings = Settings(self.config, environ={})
        allowed = [session for session in self.sessions if is_allowed(session, settings.projects)]
        results = [it for session in allowed for it in Replayer(settings.options, {}, True)(session)]
        payload = b"".join(it.payload for it in results if isinstance(it, Batch))
        return spans_of(ExportTraceServiceRequest.FromString(payload))


class Watch(Driver):
    def __init__(self, home, live):
        super().__init__(home)
        self._live = live
        self.restart()

    def changed(self, deliver=True):
        for _ in range(3):
            self._live.step(deliver=deliver)

    def wait(self, seconds):
        self._live.step(seconds)

    def restart(self, config=None):
        super().restart(config)
        self._live.restart()
        self._live.settings = Settings(self.config, environ={})

    def finish(self):
        self.changed()
        self.wait(2 * DAY)
        return self._live.spans


class Hooks(Watch):
    """It watches no folder. Each session whose main file has changed is announced."""

    def __init__(self, home, live):
        super().__init__(home, live)
        live.watched, self._sizes = {}, {}
        live.settings_for = lambda own: for_follower(own, live.settings)

    def changed(self, deliver=True):
        settings = settings_in(["--config", str(self.config)])
        for session in self.sessions:
            if self._sizes.get(session.key) != session.size:
                self._sizes[session.key] = session.size
                announce(str(self.state), str(session.transcripts[0].path), settings)
        super().changed(deliver)


class Serve(Driver):
    def __init__(self, home, rig):
        super().__init__(home)
        self._rig = rig
        self.restart()

    def changed(self, deliver=True):
        self._rig.send(records_under(self.folder))
        self._rig.wait(65, deliver)

    def wait(self, seconds):
        self._rig.wait(seconds)

    def restart(self, config=None):
        super().restart(config)
        self._rig.restart(self.config.read_text())

    def finish(self):
        self.changed()
        return self._rig.finish()


@contextmanager
def driver(name, home):
    home.mkdir(exist_ok=True)
    if name == "replay":
        yield Replay(home)
    elif name == "serve":
        with closing(Rig(home / "state")) as rig:
            yield Serve(home, rig)
    else:
        with stepped(home) as live:
            yield (Watch if name == "watch" else Hooks)(home, live)
