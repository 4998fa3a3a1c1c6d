import json
import os
import re
import shutil
import subprocess
import zlib
from collections import Counter

import pytest

from otelbridge import History
from tests.claude import Transcript
from tests.support import run

GIT = shutil.which("git")
TOKENS = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cache_read_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_write.input_tokens",
}


def id_of(number):
    return f"{number:08x}-93f4-4a07-8d1e-2b7a40c5e913"


def projects(home):
    return home / ".claude" / "projects" / "shop"


def index_of(home):
    return home / ".local" / "state" / "otelbridge" / "history.db"


def work(log, prompt="Fix the cart", command="touch cart.py", **more):
    log.user(prompt)
    log.use(f"call_{log.next_id().hex[:12]}", "Bash", {"command": command}, **more)
    log.say()
    return log


def session(number, *what, **settings):
    return work(Transcript(id_of(number), **settings), *what)


def ask(home, *arguments, **settings):
    done = run(home, *arguments, "--json", **settings)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def usage_of(spans, key):
    """Tokens and picodollars, added up from spans alone."""
    sums = {}
    for span in spans:
        if span.kind in ("model", "overhead"):
            group = sums.setdefault(key(span), Counter())
            group.update({name: span.attributes.get(attribute, 0) for name, attribute in TOKENS.items()})
            group["cost"] += round(span.attributes.get("otelbridge.cost.usd", 0) * 1e12)
    return sums


def usage_in(rows):
    return {
        row.key: Counter(
            {name: getattr(row, name) for name in TOKENS}, cost=round((row.cost_usd or 0) * 1e12)
        )
        for row in rows
    }


def all_stored(home):
    """Every byte of the files, with whatever in them can be expanded."""
    data = b"".join(path.read_bytes() for path in index_of(home).parent.iterdir())
    texts = [data]
    for start in (found.start() for found in re.finditer(b"\x78[\x01\x9c]", data)):
        expander = zlib.decompressobj()
        for at in range(start, min(start + 4000, len(data)), 16):
            try:
                texts.append(expander.decompress(data[at : at + 16]))
            except zlib.error:
                break
    return b"".join(texts)


def calls(history=None):
    return {row.key: row.model_calls for row in (history or History()).usage("session")}


def git(*arguments, at=None):
    """Skips the test where there is no Git."""
    if not GIT:
        pytest.skip("needs git")
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    dates = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], at.isoformat()) if at else {}
    done = subprocess.run(
        [GIT, *identity, *map(str, arguments)], check=True, capture_output=True, env={**os.environ, **dates}
    )
    return done.stdout.decode().strip()
