"""Compilers, formatters, test runners and package managers."""

from __future__ import annotations

import re

from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.program import LOOKS, Program, table
from otelbridge.effects.shell.programs.clients import connect_to_urls
from otelbridge.effects.shell.programs.clouds import PYPI, sender
from otelbridge.effects.shell.programs.servers import listen_if_serving
from otelbridge.effects.shell.programs.wrappers import NPX, run_operands, run_package, wrapper
from otelbridge.effects.shell.syntax import PATTERN, UNKNOWN


def _compile(call: Call) -> None:
    call.touch_files("read", call.operands)


def _formatter(when: str = "", rehearses: str = "", values: str = "", clusters: bool = True) -> Program:
    """A program that rewrites the files it is given: always, or with one of the flags in `when`."""

    def rule(call: Call) -> None:
        if (not when or call.has(*when.split())) and not call.has(*rehearses.split()):
            paths = [path + PATTERN * ("*" in path and UNKNOWN not in path) for path in call.operands]
            call.touch_files("written", paths or ["."])

    values += " --config --ignore-path --exclude --extend-exclude --stdin-filename"
    return Program(Kind.CHECKS, rule, values, clusters=clusters)


def _uv_run(call: Call) -> None:
    if call.has("-m", "--module"):
        call.run(["python", "-m", *call.operands])
    elif call.operands[:1] == ["-"] or "".join(call.operands[:1]).endswith(".py"):
        call.run(["python", *call.operands])
    else:
        run_operands(call)


def _script_or_binary(call: Call) -> None:
    """`yarn NAME` runs a script of the project, or else a program that it has installed."""
    if "".join(call.operands[:1]) in _NODE_BINARIES:
        call.kind = Kind.WRAPS
        call.run(call.operands)
    else:
        _package_script(call)


def _package_script(call: Call) -> None:
    listen_if_serving(call)
    short_port = re.search(r"^(?:dev|start|serve|preview) (?:-- )?-p (\S+)", " ".join(call.arguments))
    if short_port:
        call.listen(short_port[1])


def _publish(call: Call) -> None:
    call.upload(call.value("--registry") or "registry.npmjs.org")
    for registry in call.values("--registry"):
        call.connect(registry)


def _may_serve(call: Call) -> None:
    call.line.may_serve = True
    listen_if_serving(call)


def _go_build(call: Call) -> None:
    """Of several packages, the results are thrown away. Of one, a program may be left in the folder."""
    if not call.has("-o") and not any("..." in operand for operand in call.operands):
        call.does_more()


def _type_script(call: Call) -> None:
    if not call.has("--noEmit"):
        call.does_more()


def _java(call: Call) -> None:
    for argument in call.arguments:
        if argument.startswith(("-Dserver.port=", "--server.port=")):
            call.listen(argument.partition("=")[2])


_NODE_BINARIES = frozenset(
    "vite next tsc tsx eslint prettier jest vitest playwright prisma wrangler supabase vercel".split()  # noqa: SIM905
)
_PIP = Program(
    rule=connect_to_urls,
    values="-t --target -f --find-links -p --python --trusted-host",
    reads="-r --requirement --requirements -c --constraint",
    connects="-i --index-url --extra-index-url",
)
_PIP_COMPILE = Program(rule=_compile, values="--extra -P --python-version", writes="-o --output-file")
_UV_RUN = Program(
    Kind.WRAPS,
    _uv_run,
    "--with --with-editable -p --python --project --package --extra --group --only-group --no-group --index",
    reads="--env-file --with-requirements",
    enters="--directory",
    options_first=True,
)
_NODE_PACKAGES = table(
    {
        "exec x dlx": NPX,
        "run run-script": Program(rule=_package_script),
        "install i add ci": Program(rule=connect_to_urls, connects="--registry"),
        "publish": Program(rule=_publish, values="--registry"),
        "ls list view info show why outdated whoami root": LOOKS,
    }
)
_CHECKS = Program(Kind.CHECKS)
_LINT_VALUES = "--select --ignore --extend-select --line-length --target-version --output-format"

ROWS = {
    "gcc g++ cc c++ clang clang++ gfortran nvcc as ld": Program(
        rule=_compile,
        values="-I -L -l -D -U -x -include -isystem -MF -MT -framework -arch -T",
        writes="-o",
        attached="-W -f -O -m -s -g -p -n",
    ),
    "rustc": Program(rule=_compile, values="--edition -C -L --target --crate-type --cfg", writes="-o"),
    "javac": Program(rule=_compile, values="-d -cp -classpath -sourcepath --release", clusters=False),
    "swiftc nasm ghc": Program(rule=_compile, values="-f", writes="-o", clusters=False),
    "esbuild": Program(rule=_compile, writes="--outfile"),
    "tailwindcss": Program(reads="-i --input", writes="-o --output"),
    "java": Program(rule=_java, clusters=False),
    "go": Program(
        enters="-C",
        subcommands=table(
            {
                "build": Program(Kind.CHECKS, _go_build, writes="-o", clusters=False),
                "vet": _CHECKS,
                "doc list env version": LOOKS,
                "test": Program(writes="-o -coverprofile -cpuprofile -memprofile", clusters=False),
                "run": Program(rule=_may_serve, clusters=False),
                "fmt": _formatter(),
            }
        ),
    ),
    "mix dotnet just task air mvn mvnw gradle gradlew": Program(rule=listen_if_serving),
    "make gmake": Program(
        rule=listen_if_serving, values="-j -o -W -I", reads="-f --file", enters="-C --directory"
    ),
    "black isort": _formatter(
        rehearses="--check --check-only --diff -c", values="-l -t --line-length --profile"
    ),
    "ruff": Program(
        subcommands={
            "format": _formatter(rehearses="--check --diff", values=_LINT_VALUES),
            "check": _formatter("--fix --fix-only", "--diff", _LINT_VALUES),
        }
    ),
    "rustfmt": _formatter(rehearses="--check", values="--edition --config-path"),
    "golangci-lint": Program(
        subcommands={"run": _formatter("--fix", values="-c"), "version": LOOKS, "fmt": _formatter()}
    ),
    "mypy pyright pylint flake8 ty staticcheck shellcheck actionlint hadolint yamllint py_compile": _CHECKS,
    "tsc vue-tsc": Program(Kind.CHECKS, _type_script, clusters=False),
    "cargo": Program(
        subcommands={
            "check": _CHECKS,
            "clippy": _formatter("--fix"),
            "publish": sender("crates.io", values="-p --token"),
            "tree": LOOKS,
            "run": Program(rule=_may_serve),
        }
    ),
    "prettier biome": _formatter("-w --write --apply --fix", values="--parser --plugin"),
    "eslint stylelint markdownlint": _formatter("--fix", values="-c -f --ext --rule --format"),
    "gofmt goimports gofumpt shfmt": _formatter("-w", values="-i -local -r", clusters=False),
    "clang-format autopep8 yapf": _formatter("-i --in-place", clusters=False),
    "rubocop": _formatter("-a -A --autocorrect", values="-c"),
    "pytest py.test": Program(values="-k -m -p -c -o", writes="--junitxml --junit-xml --html"),
    "coverage": Program(subcommands=table({"xml json lcov": Program(writes="-o")})),
    "pip": Program(subcommands=table({"install download wheel uninstall": _PIP, "list show freeze": LOOKS})),
    "pip-compile": _PIP_COMPILE,
    "uv": Program(
        values="--project",
        enters="--directory",
        subcommands={
            "run": _UV_RUN,
            "add": _PIP,
            "publish": PYPI,
            "pip": Program(subcommands={"install": _PIP, "compile": _PIP_COMPILE}),
            "export": Program(writes="-o --output-file"),
            "tool": Program(subcommands={"run": wrapper("--from --with -p --python", run_package)}),
        },
    ),
    "npm": Program(
        values="-w --workspace",
        enters="--prefix",
        subcommands=_NODE_PACKAGES | {"": Program(rule=_package_script)},
    ),
    "pnpm yarn bun": Program(
        values="-F --filter",
        enters="-C --dir --cwd",
        subcommands=_NODE_PACKAGES | {"": Program(rule=_script_or_binary, options_first=True)},
    ),
    # Named so that they can name a span when started by their path or with `python -m`
    "unittest tox nox venv build alembic celery compileall "
    "pre-commit jest vitest mocha playwright cmake ninja bazel "
    "rake rspec phpunit swift": Program(),
}
