"""Finds the literal paths, URLs and ports in Python given on the command line. Nothing is run."""

from __future__ import annotations

import ast
import posixpath
import re
import warnings

from otelbridge.effects.paths import base_name
from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.syntax import UNKNOWN
from otelbridge.events import Action

_LONGEST_CODE = 65536
_LONGEST_VALUE = 4096
_PLACEHOLDER = "__unknown__"  # for UNKNOWN, which Python would refuse to parse
# Parsing is the costly part, and code with none of these words shows nothing.
_PROMISING = re.compile(r"open|Path|read|load|save|to_|://|shutil|os\b|connect|bind|Server|File|parse|dotenv")


def _names(action: Action, names: str) -> dict[str, Action]:
    return dict.fromkeys(names.split(), action)


_OPENERS = frozenset({
    "open", "io.open", "codecs.open", "gzip.open", "bz2.open", "lzma.open", "tarfile.open", "zipfile.ZipFile",
    "PIL.Image.open", "wave.open", "h5py.File",
})  # fmt: skip
_FUNCTIONS = _names("deleted", "os.remove os.unlink os.rmdir shutil.rmtree") | {
    **_names("read", "numpy.load numpy.loadtxt numpy.genfromtxt torch.load joblib.load cv2.imread toml.load"),
    **_names("read", "openpyxl.load_workbook xml.etree.ElementTree.parse sqlite3.connect"),
    **_names("read", "dotenv.dotenv_values"),
    **_names("written", "numpy.savetxt cv2.imwrite"),
}
_PATH_METHODS = {
    **_names("read", "read_text read_bytes"),
    **_names("written", "write_text write_bytes touch"),
    **_names("deleted", "unlink rmdir"),
}
_METHODS = {
    **_names("read", "read_csv read_json read_parquet read_excel read_table read_pickle scan_csv"),
    **_names("written", "to_csv to_json to_parquet to_excel to_pickle write_csv write_parquet savefig save"),
}
_COPIERS = frozenset({"shutil.copy", "shutil.copy2", "shutil.copyfile", "shutil.copytree"})
_MOVERS = frozenset({"shutil.move", "os.rename", "os.replace"})
_REQUEST = re.compile(
    r"(?:requests|httpx)\.(?:get|post|put|patch|delete|head)|urllib\.request\.url(?:open|retrieve)"
)
_PATH_TYPES = frozenset({"pathlib.Path", "pathlib.PurePath", "pathlib.PosixPath", "Path"})


class _Path(str):
    """A value that is a `pathlib.Path`."""


Value = str | tuple["Value", ...]


def read_python(call: Call, code: str, arguments: list[str]) -> None:
    """Report what the code touches, given `sys.argv[1:]`."""
    if len(code) > _LONGEST_CODE or not _PROMISING.search(code):
        return
    call.line.spend(len(code) // 16)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code.replace(UNKNOWN, _PLACEHOLDER))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    try:
        _Reader(call, arguments).visit(tree)
    except RecursionError:
        call.effects.clear()


class _Reader:
    """Follows statements in order, knowing the names that hold literal strings, paths and lists."""

    def __init__(self, call: Call, arguments: list[str]) -> None:
        self._call = call
        self._values: dict[str, Value] = {"sys.argv": (UNKNOWN, *arguments)}
        self._imports: dict[str, str] = {}
        self._functions: dict[str, ast.FunctionDef | ast.AsyncFunctionDef] = {}
        self._steps = 0

    def visit(self, node: ast.AST) -> Value:
        """Report the node's effects, and return its value as far as it is known."""
        self._steps += 1
        if self._steps % 1000 == 0:
            self._call.line.spend(200)
        match node:
            case ast.Constant(value=str() | int() as constant) if (
                not isinstance(constant, int) or constant < 1e9
            ):
                return str(constant).replace(_PLACEHOLDER, UNKNOWN)
            case ast.Name(id=name, ctx=ast.Load()):
                return self._values.get(self._imports.get(name, name), UNKNOWN)
            case ast.Name(id=name):
                self._values.pop(name, None)
            case ast.Call():
                return self._visit_call(node)
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return tuple(map(self.visit, items))
            case ast.JoinedStr(values=parts):
                return _bounded("".join(map(self._text, parts)))
            case ast.FormattedValue(value=inner, conversion=-1, format_spec=None):
                return self._text(inner)
            case ast.BinOp(left=left, op=ast.Add()):
                return _bounded(self._text(left) + self._text(node.right))
            case ast.BinOp(left=left, op=ast.Div()):
                return _Path(_bounded(posixpath.join(self._text(left), self._text(node.right))))
            case ast.Attribute(value=owner, attr=attribute):
                path = self.visit(owner)
                if attribute == "parent" and isinstance(path, _Path) and UNKNOWN not in path:
                    return _Path(posixpath.dirname(path) or ".")
                return self._values.get(self._dotted(node), UNKNOWN)
            case ast.Subscript(value=owner, slice=ast.Constant(value=int(index))):
                values = self.visit(owner)
                return values[index] if isinstance(values, tuple) and index < len(values) else UNKNOWN
            case ast.Assign(targets=targets, value=source):
                value = self.visit(source)
                for target in targets:
                    self._bind(target, value)
            case ast.AnnAssign(target=target, value=ast.expr() as source):
                self._bind(target, self.visit(source))
            case ast.For(target=target, iter=source, body=body):
                self._loop(target, source, body)
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp():
                first, *others = node.generators
                self._loop(first.target, first.iter, [*others, node.elt])
            case ast.If(test=test, body=body, orelse=otherwise):
                self.visit(test)
                self._branches(body, otherwise)
            case ast.Import(names=aliases):
                self._imports |= {alias.asname: alias.name for alias in aliases if alias.asname}
            case ast.ImportFrom(module=module, names=aliases):
                self._imports |= {alias.asname or alias.name: f"{module}.{alias.name}" for alias in aliases}
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._functions[node.name] = node
            case ast.Lambda() | ast.ClassDef() | ast.DictComp():
                pass
            case _:
                for child in ast.iter_child_nodes(node):
                    self.visit(child)
        return UNKNOWN

    def _text(self, node: ast.AST) -> str:
        value = self.visit(node)
        return value if isinstance(value, str) else UNKNOWN

    def _bind(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self._values[target.id] = value
        elif isinstance(target, ast.Tuple) and isinstance(value, tuple) and len(target.elts) == len(value):
            for inner, item in zip(target.elts, value, strict=True):
                self._bind(inner, item)
        else:
            self.visit(target)

    def _loop(self, target: ast.expr, source: ast.expr, body: list[ast.stmt] | list[ast.AST]) -> None:
        items = self.visit(source)
        for item in items if isinstance(items, tuple) and items else (UNKNOWN,):
            self._bind(target, item)
            for statement in body:
                self.visit(statement)

    def _branches(self, *bodies: list[ast.stmt]) -> None:
        before, outcomes = self._values, []
        for body in bodies:
            self._values = before.copy()
            for statement in body:
                self.visit(statement)
            outcomes.append(self._values)
        self._values = {name: value for name, value in outcomes[0].items() if outcomes[1].get(name) == value}

    def _dotted(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value)}.{node.attr}"
        return self._imports.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def _visit_call(self, node: ast.Call) -> Value:
        name = self._dotted(node.func)
        owner = self.visit(node.func.value) if isinstance(node.func, ast.Attribute) else UNKNOWN
        before = len(self._call.attempts)
        values = [self.visit(argument) for argument in node.args]
        keywords = {keyword.arg or "": self.visit(keyword.value) for keyword in node.keywords}
        texts = [value if isinstance(value, str) else UNKNOWN for value in values]
        is_fed_a_file = any(attempt.aim == "read" for attempt in self._call.attempts[before:])
        if texts and _REQUEST.fullmatch(name) and (is_fed_a_file or "files" in keywords):
            self._call.upload(texts[0])
        mode = str(keywords.get("mode", ""))
        if name in self._functions:
            self._enter(name, values, keywords)
        elif isinstance(owner, _Path):
            return self._path_method(owner, name.rpartition(".")[2], texts, mode)
        elif name in _PATH_TYPES:
            return _Path(_bounded(posixpath.join(*texts or ["."])))
        elif name in ("pathlib.Path.home", "pathlib.Path.cwd", "os.getcwd"):
            return _Path(self._call.scope.values("HOME")[0] if name.endswith("home") else ".")
        elif values and isinstance(values[0], tuple):
            self._socket(name, values[0])
        elif texts:
            return self._function(name, texts, mode)
        return UNKNOWN

    def _enter(self, name: str, values: list[Value], keywords: dict[str, Value]) -> None:
        function = self._functions.pop(name)  # so that recursion ends
        parameters = [parameter.arg for parameter in function.args.posonlyargs + function.args.args]
        unknown = dict.fromkeys(
            parameters + [parameter.arg for parameter in function.args.kwonlyargs], UNKNOWN
        )
        outer = self._values
        self._values = {**outer, **unknown, **dict(zip(parameters, values, strict=False)), **keywords}
        for statement in function.body:
            self.visit(statement)
        self._values, self._functions[name] = outer, function

    def _path_method(self, path: str, method: str, texts: list[str], mode: str) -> Value:
        if method in _PATH_METHODS:
            self._call.touch(_PATH_METHODS[method], [path])
        elif method == "open":
            self._open(path, mode or "".join(texts[:1]))
        elif method in ("rename", "replace") and len(texts) == 1:
            self._call.rename(path, texts[0])
        elif method in ("resolve", "absolute", "expanduser", "joinpath"):
            return _Path(_bounded(posixpath.join(self._expand_user(path), *texts)))
        elif method == "with_suffix" and texts:
            return _Path(posixpath.splitext(path)[0] + texts[0])
        return UNKNOWN

    def _function(self, name: str, texts: list[str], mode: str) -> Value:
        call, first = self._call, texts[0]
        action = _FUNCTIONS.get(name) or _METHODS.get(name.rpartition(".")[2])
        if name in _OPENERS:
            self._open(first, mode or "".join(texts[1:2]))
        elif _REQUEST.fullmatch(name) or (action == "read" and "://" in first):
            call.connect(first)
            call.write(*texts[1:2] if name.endswith("retrieve") else ())
        elif name == "shutil.rmtree":
            call.delete_trees(first)
        elif action and first != ":memory:":
            call.touch(action, [first])
        elif (name in _COPIERS or name in _MOVERS) and len(texts) > 1:
            call.touch("read" if name in _COPIERS else "deleted", [first], renamed=name in _MOVERS)
            call.write(texts[1] + base_name(first) if texts[1].endswith("/") else texts[1])
        elif name == "os.chdir":
            call.folder = posixpath.join(call.folder, first)
        elif name == "os.path.join":
            return _bounded(posixpath.join(*texts))
        elif name in ("os.path.expanduser", "os.path.abspath", "str", "urllib.request.Request"):
            return str(self._expand_user(first))
        return UNKNOWN

    def _socket(self, name: str, address: tuple[Value, ...]) -> None:
        if len(address) == 2 and isinstance(address[0], str) and isinstance(address[1], str):
            if name.endswith((".bind", "HTTPServer", "TCPServer")):
                self._call.listen(address[1])
            elif name.endswith((".connect", ".connect_ex", ".create_connection")):
                self._call.connect(address[0], address[1])

    def _open(self, path: str, mode: str) -> None:
        if UNKNOWN not in mode and not path.isdigit():
            self._call.touch("written" if set(mode.partition(":")[0]) & set("wax+") else "read", [path])

    def _expand_user(self, path: str) -> str:
        return self._call.scope.values("HOME")[0] + path[1:] if path[:2] in ("~", "~/") else path


def _bounded(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else UNKNOWN
