"""Real Jaeger, Prometheus, the Collector and Jaeger's page, on free loopback ports."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import urllib3

ROOT = Path(__file__).resolve().parents[2]
CONFIGS = ROOT / "collector-config"
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "otelbridge-ci" / "bin"


def tool(name):
    found = shutil.which(name, path=TOOLS) or shutil.which(name)
    assert found, f"{name} is missing: run .ci/install-tools"
    return found


def free_ports(count):
    with ExitStack() as stack:
        holders = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [holder.getsockname()[1] for holder in holders]


def wait_for(probe, what="it", seconds=60):
    """Return the first true result of `probe`."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


class Server:
    """A program with only the given environment. It can be stopped and started again on its ports."""

    patience = 60  # seconds in which to start

    def __init__(self, command, environ, ports, log):
        self._command = [str(word) for word in command]
        self._environ = {name: str(value) for name, value in environ.items()}
        self._ports = ports
        self.log = log

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command,
                env=self._environ,
                cwd=self.log.parent,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            wait_for(self._is_ready, f"{self._command[0]} to listen (see {self.log})", self.patience)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)  # with its workers
        self.process.wait()

    def _is_ready(self):
        assert self.process.poll() is None, f"{self._command[0]} ended:\n{self.log.read_text()[-4000:]}"
        try:
            for port in self._ports:
                socket.create_connection(("127.0.0.1", port), timeout=1).close()
        except OSError:
            return False
        return True

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()


class OtlpServer(Server):
    """A server whose configuration takes its OTLP ports from OTLP_GRPC_PORT and OTLP_HTTP_PORT."""

    def endpoint(self, protocol="http/protobuf"):
        return (
            f"http://127.0.0.1:{self._environ['OTLP_GRPC_PORT' if protocol == 'grpc' else 'OTLP_HTTP_PORT']}"
        )


class Collector(OtlpServer):
    """`ports` are those to wait for; by default, the two OTLP ports."""

    def __init__(self, folder, config, environ, ports=None):
        environ = dict(zip(("OTLP_GRPC_PORT", "OTLP_HTTP_PORT"), free_ports(2), strict=True)) | environ
        if ports is None:
            ports = [int(environ["OTLP_GRPC_PORT"]), int(environ["OTLP_HTTP_PORT"])]
        super().__init__(
            [tool("otelcol"), "--config", CONFIGS / config], environ, ports, folder / "otelcol.log"
        )


class Jaeger(OtlpServer):
    """Traces come back as Jaeger's API gives them: `spans`, each with `tags`, `logs` and `warnings`."""

    def __init__(self, folder):
        names = ("OTLP_GRPC_PORT", "OTLP_HTTP_PORT", "JAEGER_HTTP_PORT", "JAEGER_GRPC_PORT")
        ports = dict(zip(names, free_ports(4), strict=True))
        self.url = f"http://127.0.0.1:{ports['JAEGER_HTTP_PORT']}"
        command = [tool("jaeger"), "--config", CONFIGS / "jaeger.yaml"]
        environ = ports | {"OTEL_TRACES_SAMPLER": "always_off"}
        super().__init__(command, environ, list(ports.values()), folder / "jaeger.log")

    def trace(self, trace_id, spans=1):
        """Wait until the trace has at least that many spans."""

        def whole():
            found = self._get(f"/api/traces/{trace_id}")
            return found and len(found[0]["spans"]) >= spans and found[0]

        return wait_for(whole, f"{spans} spans of trace {trace_id}", seconds=30)

    def services(self):
        return self._get("/api/services")

    def search(self, service, tags=None):
        """The ids of the traces, of any age, that have a span with these tags."""
        found = self._get(
            "/api/traces", service=service, tags=json.dumps(tags or {}), start=1, end=2**52, limit=10_000
        )
        return {trace["traceID"].zfill(32) for trace in found}

    def _get(self, path, **query):
        response = urllib3.request("GET", self.url + path, fields=query, timeout=60)
        assert response.status in (200, 404), response.data
        return response.json()["data"] or []


class Prometheus(Server):
    """On the shipped configuration and the flags that it names. `edit` changes it, and `flags` those."""

    def __init__(self, folder, edit=lambda text: text, flags=None):
        text = (CONFIGS / "prometheus.yaml").read_text()
        (folder / "prometheus.yaml").write_text(edit(text) + "global: {evaluation_interval: 1s}\n")
        shutil.copy(CONFIGS / "alerts.yaml", folder)
        if flags is None:
            flags = re.findall(r"--(?:web.enable|enable)\S+", text)
        (port,) = free_ports(1)
        self.folder, self.url = folder, f"http://127.0.0.1:{port}"
        self.endpoint = f"{self.url}/api/v1/otlp"
        command = [
            tool("prometheus"),
            "--config.file=prometheus.yaml",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        super().__init__([*command, *flags], {}, [port], folder / "prometheus.log")

    def _is_ready(self):
        return super()._is_ready() and urllib3.request("GET", f"{self.url}/-/ready").status == 200

    def get(self, path, **fields):
        response = urllib3.request("GET", f"{self.url}/api/v1/{path}", fields=fields, timeout=60)
        assert response.status == 200, response.data
        return response.json()["data"]

    def query(self, query, **fields):
        """Values by their labels' values, joined."""
        result = self.get("query", query=query, **fields)["result"]
        return {" ".join(row["metric"].values()): float(row["value"][1]) for row in result}

    def steps(self, query, start, end, step):
        """Values by their labels' values and their time."""
        result = self.get("query_range", query=query, start=start, end=end, step=step)["result"]
        return {
            (" ".join(it["metric"].values()), at): float(value) for it in result for at, value in it["values"]
        }


@contextmanager
def jaeger_page(jaeger, folder):
    """A Playwright page in which `page.goto("/trace/ID")` draws a trace that `jaeger` holds.

    Jaeger's Go module has no page, so an older jaeger-query serves one, and its API calls are redirected.
    """
    from playwright.sync_api import sync_playwright

    ports = free_ports(3)
    flags = ("query.http-server", "query.grpc-server", "admin.http")
    command = [tool("jaeger-query")]
    command += [f"--{flag}.host-port=127.0.0.1:{port}" for flag, port in zip(flags, ports, strict=True)]
    environ = {"SPAN_STORAGE_TYPE": "memory", "JAEGER_DISABLED": "true"}
    site = f"http://127.0.0.1:{ports[0]}"

    def answer(route):
        url = route.request.url
        if not url.startswith(f"{site}/"):
            route.abort()
        elif urlsplit(url).path.startswith("/api/"):
            route.fulfill(response=route.fetch(url=jaeger.url + url.removeprefix(site)))
        else:
            route.continue_()

    with Server(command, environ, ports, folder / "jaeger-query.log"), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("chromium"), args=["--disable-quic"])
        page = browser.new_page(base_url=site, viewport={"width": 1400, "height": 900})
        page.route("**/*", answer)
        yield page
        browser.close()


def show_trace(page, trace_id, screenshot=None):
    """Open a trace with every row in view, and return the rows' span names from top to bottom."""
    page.goto(f"/trace/{trace_id}")
    rows = page.locator(".span-row .endpoint-name")
    rows.first.wait_for()
    # The page draws only the rows near the window, so the window grows to the whole waterfall.
    bottom = page.locator(".VirtualizedTraceView--spans").evaluate("e => e.getBoundingClientRect().bottom")
    page.set_viewport_size({"width": page.viewport_size["width"], "height": int(bottom) + 10})
    page.reload()
    rows.first.wait_for()
    if screenshot:
        page.add_style_tag(content=".anticon { visibility: hidden }")  # their font is on another host
        page.locator("[class*='Resizer--dragger']").hover()  # widen the column of names
        page.mouse.down()
        page.mouse.move(page.viewport_size["width"] * 0.33, 0)
        page.mouse.up()
        page.screenshot(path=screenshot)
    return rows.all_text_contents()
