"""A stand-in for an agent: it runs commands, and writes Claude Code's transcript as it goes.

Its argument is a JSON list of steps. A step is a command, a list of commands to run at once, or an object:
{"hook": command} runs one that is no call, and {"exit": code} ends it. Calls are named c1, c2 and so on.
"""

import json
import os
import subprocess
import sys
import threading
import uuid
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

SESSION = os.environ.get("SESSION", "6c1d52be-93f4-4a07-8d1e-2b7a40c5e913")
PATH = Path.home() / ".claude" / "projects" / "shop" / f"{SESSION}.jsonl"
numbers, lock = count(int(os.environ.get("FIRST_CALL", "1"))), threading.Lock()


def write(role, content, **more):
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    record = {"type": role, "uuid": str(uuid.uuid4()), "sessionId": SESSION, "cwd": str(Path.cwd())}
    record |= {"timestamp": now, "version": "2.1.114", "parentUuid": None, "isSidechain": False}
    with lock, PATH.open("a") as file:
        print(json.dumps(record | {"message": {"role": role, "content": content, **more}}), file=file)


def respond(blocks, stop):
    usage = {"input_tokens": 10, "output_tokens": 50}
    write(
        "assistant",
        blocks,
        id=f"msg_{uuid.uuid4().hex}",
        model="claude-sonnet-4-5",
        usage=usage,
        stop_reason=stop,
    )


def shell(command):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    return subprocess.run(command, shell=True, start_new_session=True, **quiet).returncode


def call(block):
    code = shell(block["input"]["command"])
    result = {
        "tool_use_id": block["id"],
        "content": f"Exit code {code}" if code else "",
        "is_error": bool(code),
    }
    write("user", [{"type": "tool_result", **result}])


PATH.parent.mkdir(parents=True, exist_ok=True)
write("user", "Fix it")
for step in json.loads(sys.argv[1]):
    if isinstance(step, dict):
        shell(step["hook"]) if "hook" in step else sys.exit(step["exit"])
        continue
    blocks = [
        {"type": "tool_use", "id": f"c{next(numbers)}", "name": "Bash", "input": {"command": command}}
        for command in ([step] if isinstance(step, str) else step)
    ]
    respond(blocks, "tool_use")
    threads = [threading.Thread(target=call, args=(block,)) for block in blocks]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
respond([{"type": "text", "text": "Done."}], "end_turn")
