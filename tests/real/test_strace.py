"""Holds shell inference to what the kernel sees when harmless commands really run in a temporary folder."""

import http.server
import os
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from otelbridge.effects.shell import read_command

COMMANDS = r"""
cat a.txt b.txt | wc -l
head -n 1 a.txt; tail -c 3 b.txt
nl -ba -w 3 a.txt | sed -n 1p
cut -d , -f 1 a.txt | sort -t , -k 1 -o sorted.txt
uniq -f 1 a.txt out.txt
paste -d , a.txt b.txt; join -t , -1 1 a.txt a.txt
od -A x -N 4 a.txt; base64 -w 0 b.txt; sha256sum sub/c.txt > sums
grep -A 1 -e one -e b.txt a.txt
grep -f a.txt b.txt
grep one missing.txt
diff -U 1 a.txt b.txt
comm <(sort a.txt) <(sort b.txt)
awk -F , -v n=1 '{print $n > "first.txt"}' a.txt
sed -n '/one/w found.txt' a.txt
sed -i -e s/one/1/ a.txt b.txt
sed -i.bak s/one/1/ a.txt
perl -pi -e s/one/1/ a.txt
perl -ne print a.txt
echo x | tee -a a.txt new.txt
cp a.txt b.txt sub
cp -t sub a.txt
cp sub/c.txt .
cp a.txt{,.old}
mv a.txt sub/
mkdir d && mv a.txt d
rm -f a.txt sub/c.txt
ln -s a.txt link
install -m 600 a.txt sub/copy.txt
touch -d yesterday n{1..3}.txt
truncate -s 0 a.txt
dd if=a.txt of=copy.bin bs=1
gzip a.txt
gzip -c a.txt > z.gz && gunzip -k z.gz
tar czf all.tgz a.txt -C sub c.txt
tar -cf all.tar -C sub c.txt && tar -tf all.tar
(cd sub && cat c.txt); cat a.txt
cd sub && cat c.txt 2>&1 | cat; cat ../b.txt > d.txt
pushd sub; touch x; popd; touch y
for f in a.txt b.txt; do cp "$f" "${f%.txt}.md"; done
F=sub/c.txt; files=(a.txt "$F"); cat "${files[@]}"
show() { cat "$1"; }; show b.txt
while read -r line; do echo "$line"; done < a.txt >> log
cat > new.txt <<E␤$(cat a.txt)␤rm b.txt␤E
env A=1 timeout 5 nice -n 1 bash -c 'cat "$1"' _ a.txt
echo a.txt b.txt | xargs rm
cat missing.txt && rm a.txt
test -f missing.txt && touch made.txt
touch made.txt && python3 -c 'exit(1)' && rm a.txt
set -e; touch made.txt; false; rm a.txt
python3 -c "import os; open('o.txt', 'w').write(open('a.txt').read()); os.rename('b.txt', 'e.txt')"
python3 - <<'E'␤from pathlib import Path␤for n in ('x', 'y'):␤    (Path('sub') / n).write_text('')␤E
python3 -m json.tool data.json pretty.json
curl -q -sS -o page.html http://127.0.0.1:SERVED/
curl -q -sO 127.0.0.1:SERVED/file.bin -H @a.txt
python3 -c "from urllib.request import urlopen; urlopen('http://127.0.0.1:SERVED/')"
echo > /dev/tcp/127.0.0.1/SERVED
timeout 3 python3 -m http.server -b 127.0.0.1 FREE
""".strip().splitlines()
FILES = {"a.txt": "one: 1\n", "b.txt": "two\n", "sub/c.txt": "three\n", "data.json": "{}"}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello")


@pytest.fixture(scope="module")
def served_port():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def snapshot(folder):
    stats = {str(path): path.lstat() for path in folder.rglob("*") if not path.is_dir()}
    return {path: (stat.st_ino, stat.st_mtime_ns, stat.st_size) for path, stat in stats.items()}


def observe(command, folder, log):
    """The command's exit code, and its effects: changes from the folder itself, the rest from strace."""
    before = snapshot(folder)
    tracer = ["strace", "-ff", "-y", "-o", log, "-e", "trace=open,openat,connect,bind,execve"]
    environment = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "HOME": str(folder)}
    done = subprocess.run(
        [*tracer, "bash", "--norc", "-c", command],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    trace = "".join(part.read_text() for part in log.parent.glob(f"{log.name}.*"))
    assert "execve(" in trace, done.stderr
    after = snapshot(folder)
    opened = re.findall(r"O_RDONLY.* = \d+<(.*)>", trace)
    seen = {("read", path) for path in opened if path in before or path in after}
    seen |= {("written", path) for path in after if after[path] != before.get(path)}
    seen |= {("deleted", path) for path in before.keys() - after.keys()}
    for call, port in re.findall(r"(connect|bind)\(.*sin_port=htons\((\d+)\)", trace):
        seen.add(("port", f"{port}/tcp") if call == "bind" else ("connection", f"127.0.0.1:{port}"))
    started = {Path(path).name for path in re.findall(r'execve\("([^"]+)".* = 0', trace)}
    return done.returncode, seen, started, before.keys() | after.keys()


@pytest.mark.parametrize("command", COMMANDS)
def test_inference_matches_the_kernel(command, tmp_path, served_port):
    folder = tmp_path.resolve() / "work"
    (folder / "sub").mkdir(parents=True)
    for name, content in FILES.items():
        (folder / name).write_text(content)
        os.utime(folder / name, (1e9, 1e9))
    command = command.replace("␤", "\n").replace("SERVED", str(served_port)).replace("FREE", str(free_port()))

    exit_code, seen, started, lasting = observe(command, folder, tmp_path / "trace")

    effects = {
        (effect.action, effect.target) for effect in read_command(command, str(folder), exit_code).effects
    }
    assert {target for action, target in effects if action == "process"} <= started
    # Two snapshots cannot show a file that came and went, or that was deleted and made again.
    inferred = {
        (action, target)
        for action, target in effects
        if action in ("port", "connection")
        or (target in lasting and not (action == "deleted" and Path(target).exists()))
    }
    changed = {("read", target) for action, target in seen if action != "read"}
    assert inferred - changed == seen - changed
