"""Observed side effects and an event log, with no model and no backend.

OTEL_TRACES_EXPORTER=none python side_effects.py
otelbridge report agent-logs
"""

import socket
import subprocess
import sys
from pathlib import Path

from otelbridge import sdk

sdk.configure(observe=True, event_log="agent-logs")


@sdk.tool_call
def busy_tool():
    Path("copy.txt").write_text(Path(__file__).read_text())
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        socket.create_connection(("127.0.0.1", port)).close()
    subprocess.run([sys.executable, "-c", "pass"], check=True)
    return port


with sdk.session("side-effects"), sdk.turn():
    print(busy_tool())
