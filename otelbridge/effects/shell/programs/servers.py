"""Servers. A default port is reported only where no project file is likely to change it."""

from __future__ import annotations

import re

from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.program import Program, table
from otelbridge.effects.shell.programs.databases import D1

_PORT_OPTION = re.compile(r"--(?:(?:server|http|listen)[.-])?port(?:=(.*))?|-Dserver\.port=(.*)", re.DOTALL)
_SERVING = re.compile(
    r"(?:^|[/:._-])(?:dev|start|serve|server|preview|app|storybook|bootRun|boot:run)(?:[.:_-]|\Z)"
)


def listen_if_serving(call: Call) -> None:
    """For a project's own script: if it is named like a server, `--port` or `PORT=` is where it listens."""
    if not call.arguments or not any(_SERVING.search(operand) for operand in call.operands[:2]):
        return
    call.line.may_serve = True
    for argument, following in zip(call.arguments, [*call.arguments[1:], ""], strict=True):
        if found := _PORT_OPTION.fullmatch(argument):
            call.listen(found[1] or found[2] or following)
            return
    if port := call.variable("PORT"):
        call.listen(port)


def _server(listens: str = "-p --port", default: int = 0, values: str = "", variable: str = "") -> Program:
    def rule(call: Call) -> None:
        call.line.may_serve = True
        port = call.variable(variable) or str(default)
        if port != "0" and not call.has(*listens.split(), "--uds", "--fd"):
            call.listen(port)

    return Program(rule=rule, values=values, listens=listens)


def _port_operand(default: int, values: str = "") -> Program:
    def rule(call: Call) -> None:
        call.listen("".join(call.operands[:1]) or str(default))

    return Program(rule=rule, values=values)


def _serving(names: str, server: Program) -> Program:
    """A tool that serves under these subcommands."""
    return Program(subcommands=table({names: server}))


_DJANGO = Program(
    subcommands=table(
        {
            "runserver runserver_plus": _port_operand(8000, "--settings"),
            "dumpdata": Program(writes="-o --output"),
            "loaddata": Program(rule=lambda call: call.touch_files("read", call.operands)),
        }
    )
)

ROWS = {
    "http.server SimpleHTTPServer": _port_operand(8000, "-b --bind -d --directory -p --protocol"),
    "uvicorn": _server("--port", 8000, variable="UVICORN_PORT"),
    "gunicorn hypercorn": _server("-b --bind", values="-w -k -c -t"),
    "daphne granian waitress-serve": _server("-p --port --listen"),
    "django-admin django manage.py": _DJANGO,
    "artisan": _serving("serve", _server("--port", 8000)),
    "flask": Program(
        values="-A --app -e --env-file",
        subcommands={"run": _server(default=5000, values="-h", variable="FLASK_RUN_PORT")},
    ),
    "fastapi": _serving("dev run", _server("--port", 8000)),
    "streamlit": _serving("run", _server("--server.port")),
    "jupyter jupyter-lab jupyter-notebook tensorboard vite webpack-dev-server live-server browser-sync "
    "mongod ttyd datasette": _server("--port"),
    "http-server json-server parcel postgres": _server(variable="PORT"),
    "wrangler": Program(subcommands={"dev": _server(variable="PORT"), "d1": D1}),
    "serve": _server("-l --listen -p", variable="PORT"),
    "next nuxt nuxi astro gatsby ng remix docusaurus storybook webpack netlify vercel expo "
    "react-scripts vue-cli-service vitepress": _serving(
        "dev start serve develop preview", _server(variable="PORT")
    ),
    "rails": _serving("s server", _server(default=3000, values="-b -e", variable="PORT")),
    "puma rackup": _server(),
    "hugo mdbook mlflow": _serving("server serve ui", _server()),
    "jekyll": _serving("serve s", _server("-P --port")),
    "mkdocs": _serving("serve", _server("-a --dev-addr")),
    "redis-server valkey-server": _server("--port"),
    "memcached mosquitto": _server(),
    "mysqld mariadbd": _server("-P --port"),
    "caddy": _serving("file-server", _server("--listen")),
    "vllm": _serving("serve", _server("--port", 8000)),
}
