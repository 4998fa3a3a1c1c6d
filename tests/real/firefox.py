"""Firefox driven by Marionette, for touch: Playwright's tap does nothing in Mozilla's own build."""

import contextlib
import json
import socket
import subprocess

from tests.real.servers import tool, wait_for
from tests.support import environment


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.send("NewSession", capabilities={})

    def _receive(self):
        size = b"".join(iter(lambda: self._stream.read(1), b":"))
        return json.loads(self._stream.read(int(size)))

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result

    def evaluate(self, expression):
        return self.send("ExecuteScript", script=f"return {expression}", args=[])["value"]

    def tap(self, x, y):
        steps = [
            {"type": "pointerMove", "x": round(x), "y": round(y)},
            {"type": "pointerDown", "button": 0},
            {"type": "pointerUp", "button": 0},
        ]
        finger = {"type": "pointer", "id": "finger", "parameters": {"pointerType": "touch"}, "actions": steps}
        self.send("PerformActions", actions=[finger])


@contextlib.contextmanager
def firefox(home):
    (profile := home / "profile").mkdir()
    (profile / "user.js").write_text(
        'user_pref("marionette.port", 0);\nuser_pref("dom.w3c_touch_events.enabled", 1);\n'
    )
    command = [tool("firefox-esr"), "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(
        command, env=environment(home), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            told = profile / "MarionetteActivePort"
            port = int(wait_for(lambda: told.exists() and told.read_text(), "Firefox"))
            with socket.create_connection(("127.0.0.1", port), 60) as link, link.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()
