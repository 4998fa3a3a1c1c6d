import json

import pytest

from otelbridge.errors import OtelbridgeError
from tests.support import replay, write_lines

START = 1_788_000_000_000
USAGE = {"inputTokens": 10, "outputTokens": 5, "cacheReadTokens": 200, "cacheWriteTokens": 30}


def text(words):
    return [{"type": "text", "text": words}]


class Log:
    """Each event comes a second after the one before."""

    def __init__(self, id="cafe", at=0, version=4, **header):
        self.id, self.now, self.version, self.events = id, at, version, []
        self.header = {"type": "session", "version": version, "id": id, "createdAt": START + at * 1000}
        self.header |= {"cwd": "/srv/cafe", **header}

    def add(self, type, envelope=None, **data):
        self.now += 1
        event = {"type": type, "seq": len(self.events), "time": START + self.now * 1000, "data": data}
        self.events.append(event | (envelope or {}))
        return self

    def message(self, words, kind="user"):
        return self.add("user/message", content=text(words), source={"kind": kind})

    def prompt(self, words="plan the menu", kind="user"):
        return self.add("turn/start").add("step/start").message(words, kind)

    def say(self):
        source = {"kind": "model", "provider": "deepseek-official", "model": "deepseek-chat"}
        return self.add(
            "assistant/message", message={"content": text("Done."), "source": source}, usage=USAGE
        )

    def call(self, call_id, name, **arguments):
        return self.add("tool/call", callId=call_id, name=name, arguments=json.dumps(arguments))

    def result(self, call_id, words, failed=False, **more):
        body = {"toolCallId": call_id, "content": text(words), "isError": failed}
        if self.version == 0:
            return self.add("tool/result", callId=call_id, content=text(words), isError=failed, **more)
        message = body if self.version == 4 else {"content": [{"type": "tool-result", **body}]}
        return self.add("tool/result", message=message, **more)

    def end(self, kind="completed", **more):
        return self.add("turn/end", reason={"kind": kind, **more})

    def exchange(self, words="plan the menu"):
        return self.prompt(words).say().end()

    def child(self, id, *, seeded=False, **header):
        child = Log(id, self.now + 0.5, self.version, parentSession=self.id, **header)
        if seeded:
            child.events = list(self.events)
            if self.version:
                child.header["isSeeded"] = True
                child.add("session/end-seed", {"time": self.events[-1]["time"]}, inherited=True)
            else:
                child.header["seedLength"] = len(self.events)
        return child

    def save(self, folder):
        path = folder / "--srv-cafe--" / self.id / f"session.v{self.version}.jsonl"
        return write_lines(path, [self.header, *self.events])


def test_input_is_the_sum_of_three_counts_and_chunks_add_nothing(tmp_path):
    log = Log(version=0).prompt().add("assistant/chunk", chunk={"type": "usage", "usage": USAGE})
    log.events.append({"type": "text-chunks", "seq0": 4, "time0": START, "data": {"dt": [], "texts": ["Do"]}})
    spans = replay(log.say().end().save(tmp_path))
    assert (spans.tokens, spans.skips.count) == ((240, 5, 200, 30), 0)
    assert spans.of("model")[0].attributes["gen_ai.provider.name"] == "deepseek"


def test_the_early_flat_message(tmp_path):
    log = Log(version=0).prompt()
    log.add("assistant/message", content=text("Hi"), provenance={"model": "deepseek-chat"}, usage=USAGE)
    assert replay(log.save(tmp_path)).of("model")[0].name == "chat deepseek-chat"


@pytest.mark.parametrize("version", [0, 3, 4])
def test_results_of_every_shape(tmp_path, version):
    log = Log(version=version).prompt().say().call("a", "bash", command="make")
    log.result("a", "no rule\n[exit code: 2]").add("working-directory/change", cwd="/srv/bar")
    log.call("b", "read", file_path="menu.txt").result("b", "[exit code: 9]")
    log.call("c", "write", file_path="menu.txt", content="")
    spans = replay(log.result("c", "Error", True, error={"code": "FS_SANDBOX_DENIED"}).save(tmp_path))
    assert spans.tool("a").attributes["process.exit.code"] == 2
    assert spans.tool("a").error == "no rule"
    assert spans.tool("b").error is None
    assert spans.tool("b").attributes["otelbridge.files.read"] == ("/srv/bar/menu.txt",)
    assert spans.tool("c").attributes["error.type"] == "denied"
    assert "otelbridge.files.written" not in spans.tool("c").attributes


@pytest.mark.parametrize(
    ("output", "code", "failed"),
    [
        ("[exit code: 4]\nwas quoted from a log", 0, False),
        ("slow\n[timed out after 10ms]\n[killed by signal: SIGTERM]", None, True),
        ("bye\n[shell exited: code 3]\nThe shell was reset.", 3, True),
        ("ok\n[Command finished with exit code 0]", 0, False),
    ],
)
def test_only_closing_markers_count(tmp_path, output, code, failed):
    log = Log().prompt().say().call("a", "bash", command="make").result("a", output)
    span = replay(log.save(tmp_path)).tool("a")
    assert (span.attributes.get("process.exit.code"), span.error is not None) == (code, failed)


def test_only_a_background_job_is_a_process(tmp_path):
    log = Log().prompt().say().call("a", "bash", command="ls").add("job/settled", jobId="j1").result("a", "")
    log.call("b", "bash", command="make").result("b", "started background job j2").end()
    spans = replay(log.add("job/settled", jobId="j2", detail="exit code: 2").save(tmp_path))
    (process,) = spans.of("process")
    assert spans.parent(process) is spans.tool("b") and process.error is not None


@pytest.mark.parametrize("type", ["tool/code-dispatch", "tool/ptc-dispatch"])
def test_a_programs_calls_count(tmp_path, type):
    nested = {"subCallId": "a:1", "name": "read", "arguments": {"file_path": "/none"}}
    log = Log().prompt().say().call("a", "run_code").add(f"{type}-start", **nested)
    spans = replay(log.add(type, **nested, isError=True).result("a", "ok").save(tmp_path))
    assert [span.error is not None for span in spans.of("tool")] == [False, True]


def test_a_refused_approval_is_a_denial_with_its_wait(tmp_path):
    log = (
        Log()
        .prompt()
        .say()
        .call("a", "bash", command="rm menu.txt")
        .add("approval/asked", id="q", callId="a")
    )
    log.add("approval/decided", id="q", outcome="rejected").result("a", "Error", True)
    attributes = replay(log.save(tmp_path)).tool("a").attributes
    assert (attributes["error.type"], attributes["otelbridge.wait.person_ms"]) == ("denied", 1000)


def test_failed_attempts_are_events_and_a_retry_restarts_the_clock(tmp_path):
    failure = {"code": "SERVER", "message": "down"}
    stream = [{"chunk": {"type": "finish", "reason": {"kind": "error", "failure": failure}}}]
    log = Log().prompt().add("assistant/attempt", stream=stream)
    log.add("llm/retry", retry=1, delayMs=499.6, failure=failure).add("llm/retry-started").say().end()
    log.prompt().add("assistant/attempt", stream=stream).end("error", error=failure)
    spans = replay(log.save(tmp_path))
    (response,), (retried, failed) = spans.of("model"), spans.of("turn")
    assert response.end - response.start == 10**9
    assert [event.attributes["otelbridge.retry.in_ms"] for event in retried.events] == [500]
    assert (len(failed.events), failed.attributes["error.type"], retried.error) == (1, "SERVER", None)


def test_compaction_is_a_response_and_notices_are_wakeups(tmp_path):
    log = Log().prompt().message("context", "runtime-context").add("compaction/start")
    log.add("compaction/summary", model="deepseek-chat", usage=USAGE)
    log.add(
        "user/message", {"surfaceOp": {"op": "replace"}}, content=text("summary"), source={"kind": "user"}
    )
    log.say().end().prompt("finished", "subagent-settled").say().end()
    spans = replay(log.save(tmp_path))
    assert spans.kinds == {"session": 1, "turn": 1, "wakeup": 1, "model": 3}
    assert spans.of("wakeup")[0].attributes["otelbridge.wakeup.cause"] == "subagent-settled"


@pytest.mark.parametrize("version", [0, 4])
def test_parallel_subagents_find_their_calls_and_a_fork_omits_its_seed(tmp_path, version):
    main = Log(version=version).exchange()
    fork, fresh = main.child("fork", seeded=True, origin="subagent"), main.child("fresh", origin="subagent")
    main.prompt().say().call("a", "subagent", description="Soup", prompt="soup")
    main.call("b", "subagent_fork", description="Tea", prompt="tea")
    if version:
        main.add("subagent/catalog", childId="fork", label="Tea")
        main.add("subagent/catalog", childId="fresh", label="Soup")
    fork.exchange("?" if version else "tea").save(tmp_path)
    fresh.exchange("?" if version else "soup").save(tmp_path)
    spans = replay(main.result("a", "ok").result("b", "ok").end().save(tmp_path))
    calls = {it.attributes["otelbridge.agent.instance_id"]: spans.parent(it) for it in spans.of("agent")}
    assert calls == {"fresh": spans.tool("a"), "fork": spans.tool("b")}
    assert (spans.kinds["turn"], spans.kinds["model"]) == (2, 4)


def test_a_fork_of_a_fork_read_alone_omits_both_seeds(tmp_path):
    second = Log().exchange().child("first", seeded=True).exchange().child("second", seeded=True).exchange()
    spans = replay(second.save(tmp_path))
    assert spans.kinds == {"session": 1, "turn": 1, "model": 1}
    assert spans.root.attributes["otelbridge.session.forked_from"] == "first"


def test_a_migrated_log_beside_its_source_counts_once(tmp_path):
    old = Log(version=0).prompt().add("assistant/chunk").add("assistant/chunk").say().end()
    new = Log(version=4)
    kept = [event for event in old.events if event["type"] != "assistant/chunk"]
    new.events, new.now = [event | {"seq": seq} for seq, event in enumerate(kept)], old.now
    old.save(tmp_path)
    assert replay(new.exchange().save(tmp_path)).kinds == {"session": 1, "turn": 2, "model": 2}


@pytest.mark.parametrize("data", [{}, {"message": 7, "usage": "much", "stream": True}, [1], "text"])
def test_an_unknown_event_refuses_the_log_unless_ignorable_or_lenient(tmp_path, data):
    path = Log().prompt().add("oven/lit", {"data": data}).say().save(tmp_path)
    with pytest.raises(OtelbridgeError, match=r"line 5: .*'oven/lit'"):
        replay(path)
    lenient = replay(path, lenient=True)
    assert (lenient.kinds["model"], lenient.skips.count) == (1, 1)
    ignorable = replay(Log().prompt().add("oven/lit", {"data": data, "ignorable": True}).say().save(tmp_path))
    assert (ignorable.kinds["model"], ignorable.skips.count) == (1, 0)


def test_repeats_and_a_lost_header_change_no_count(tmp_path):
    log = Log().prompt().say().call("a", "bash", command="ls").result("a", "").end().exchange()
    path = log.save(tmp_path)
    once = replay(path)
    assert replay(write_lines(path, [log.header, *log.events] * 2)) == once
    headless = replay(write_lines(path, log.events))
    assert (headless.kinds, headless.root.trace_id) == (once.kinds, once.root.trace_id)


def test_a_call_to_an_unknown_tool_is_invalid(tmp_path):
    log = Log().prompt().say().call("a", "bake")
    log.add("tool/result", callId="a", isError=True, error={"code": "UNKNOWN_TOOL"})
    assert replay(log.save(tmp_path)).tool("a").attributes["error.type"] == "invalid"
