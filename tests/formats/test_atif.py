import json

from tests.support import replay


def trajectory(*steps, name="solver", **fields):
    numbered = [{"step_id": number, "message": "", **step} for number, step in enumerate(steps, 1)]
    agent = {"name": name, "version": "1", "model_name": "openai/gpt-5", "extra": {"cwd": "/app"}}
    return {"schema_version": "ATIF-v1.7", "session_id": "run", "agent": agent, "steps": numbered, **fields}


def prompt(text="solve it"):
    return {"source": "user", "message": text}


def answer(tokens=100, calls=(), results=None, **fields):
    step = {"source": "agent", "metrics": {"prompt_tokens": tokens, "completion_tokens": 10}, **fields}
    step["tool_calls"] = [
        {"tool_call_id": id, "function_name": name, "arguments": given} for id, name, given in calls
    ]
    return step if results is None else {**step, "observation": {"results": results}}


def save(folder, document, name="trajectory.json"):
    (folder / name).write_text(json.dumps(document, indent=2))
    return folder / name


def test_steps_are_summed_and_copies_and_dispatches_are_not_responses(tmp_path):
    cached = {
        "prompt_tokens": 500,
        "completion_tokens": 5,
        "cached_tokens": 400,
        "extra": {"cache_write_tokens": 50},
    }
    steps = (
        answer(7, is_copied_context=True),
        prompt(),
        answer(metrics=cached),
        answer(llm_call_count=0, metrics=None),
    )
    document = trajectory(*steps, answer(30, llm_call_count=3), final_metrics={"total_prompt_tokens": 9999})
    spans = replay(save(tmp_path, document))
    assert (spans.kinds, spans.tokens) == ({"session": 1, "turn": 1, "model": 4}, (530, 15, 400, 50))
    assert (spans.root.name, spans.of("model")[0].name) == ("session solver app run", "chat gpt-5")
    assert spans.root.attributes["otelbridge.time.estimated"] is True


def test_tools_have_effects_and_results_that_name_no_call_still_end_them(tmp_path):
    calls = [("a", "bash_command", {"keystrokes": "rm old.txt\n"}), ("b", "Write", {"file_path": "new.txt"})]
    failed = [{"source_call_id": "a", "content": "no", "extra": {"exit_code": 2}}]
    steps = (
        prompt(),
        answer(calls=calls, results=[{"content": "screen"}]),
        answer(calls=calls[:1], results=failed),
    )
    spans = replay(save(tmp_path, trajectory(*steps)))
    assert spans.tool("a").attributes["otelbridge.files.deleted"] == ("/app/old.txt",)
    assert spans.tool("b").attributes["otelbridge.files.written"] == ("/app/new.txt",)
    assert [span.attributes.get("process.exit.code") for span in spans.of("tool")] == [None, None, 2]
    assert not any("otelbridge.unfinished" in span.attributes for span in spans)


def test_sub_agents_inside_and_beside_and_a_continuation_make_one_session(tmp_path):
    references = {"in": {"trajectory_id": "t1"}, "out": {"trajectory_path": "/logs/agent/helper.json"}}
    results = [{"source_call_id": id, "subagent_trajectory_ref": [ref]} for id, ref in references.items()]
    results[0]["subagent_trajectory_ref"].append(
        {"trajectory_path": "https://files.example.test/absent.json"}
    )
    handover = {
        "source": "system",
        "extra": {"context_management": {"type": "compaction", "boundary": "replace"}},
    }
    main = trajectory(
        prompt(),
        answer(1, [(id, "delegate", {}) for id in references], results),
        handover,
        subagent_trajectories=[trajectory(prompt(), answer(20), name="inner", trajectory_id="t1")],
        continued_trajectory_ref="next.json",
    )
    save(tmp_path, trajectory(prompt(), answer(300), name="outer"), "helper.json")
    save(tmp_path, trajectory(prompt("summary"), answer(4000), session_id="run-cont-1"), "next.json")
    spans = replay(save(tmp_path, main))
    assert (spans.kinds["turn"], spans.tokens[0]) == (1, 4321)
    assert {span.name: spans.parent(span) for span in spans.of("agent")} == {
        "invoke_agent inner": spans.tool("in"),
        "invoke_agent outer": spans.tool("out"),
    }
    assert replay(tmp_path) == spans


def test_runs_with_no_id_stay_apart(tmp_path):
    for tokens in (1, 2):
        save(tmp_path, trajectory(prompt(), answer(tokens), session_id=None), f"{tokens}.json")
    assert replay(tmp_path).kinds == {"session": 2, "turn": 2, "model": 2}
