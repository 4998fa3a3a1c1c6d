"""What otelbridge.sdk costs its host, as ratios of CPU time: python benchmarks/sdk.py

Each pair is run in turn, several times, and the median of the pairs' ratios is shown.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))  # for the tests' scripted model

CALLS = 10

# Python cannot remove an audit hook, so each side of that comparison is a process, which works when told to.
FILE_WORK = """
import os, sys, time
from otelbridge import sdk
from otelbridge.sdk.testing import capture

with capture():
    sdk.configure(observe=sys.argv[1] == "on")
    with sdk.session("host"), sdk.turn():
        with sdk.model_call("gpt-5"), sdk.tool_call("earlier"):
            pass
        sdk.flush()
        for line in sys.stdin:
            start = time.process_time()
            for number in range(200):
                with open(f"{number}.txt", "w") as file:
                    file.write("x" * 200)
                with open(f"{number}.txt") as file:
                    file.read()
                os.remove(f"{number}.txt")
            print(time.process_time() - start, flush=True)
"""


def compare(label, ours, plain, rounds):
    pairs = [(ours(), plain()) if turn % 2 else (plain(), ours())[::-1] for turn in range(rounds)]
    low, middle, high = statistics.quantiles([a / b for a, b in pairs], n=4)
    print(f"{label}: {middle:.3f} times (quartiles {low:.3f} to {high:.3f})")
    return pairs


def timed(work, times=100):
    def run():
        start = time.process_time()
        for _ in range(times):
            work()
        return time.process_time() - start

    return run


def tool_spans(rounds, encoded):
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
    from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON

    from otelbridge import events, sdk
    from otelbridge.sdk.pricing import loader

    class KeepLast(SpanProcessor):
        def on_end(self, span):
            self.span = span
            if encoded:
                encode_spans([span]).SerializeToString()

    def bare():
        with sdk.tool_call("lookup"):
            pass

    def with_result():
        with sdk.tool_call("lookup", {"city": "Lyon", "days": 3}, id="call_1") as call:
            call.record_result("Rain, then sun. " * 10)

    def with_effect():
        with sdk.tool_call("save", {"name": "a"}) as call:
            call.record_effect("written", "/srv/notes/a.txt")

    @sdk.tool_call
    def lookup(city):
        return "Rain, then sun."

    def decorated():
        lookup("Lyon")

    def as_events():
        """What a step would cost if it gave events to the assembler, as `EventStream` does."""
        now, call_id = time.time_ns(), str(next(numbers))
        stream.feed([events.ToolCalled(time=now, id=call_id, name="lookup")], catch_up=False)
        stream.feed([events.ToolReturned(time=now + 2000, id=call_id)], catch_up=False)

    numbers, stream = itertools.count(), None
    cases = [
        ("  tool span, " + f.__name__.replace("_", " "), f, ALWAYS_ON)
        for f in (bare, with_result, with_effect, decorated, as_events)
    ]
    for label, work, sampler in [*cases, ("  tool span, unsampled", with_result, ALWAYS_OFF)]:
        providers, last = (TracerProvider(sampler), TracerProvider(sampler)), KeepLast()
        for provider in providers:
            provider.add_span_processor(last)
        sdk.configure(tracer_provider=providers[0])
        loader.wait()
        with sdk.session("host"), sdk.turn(), sdk.EventStream("host") as raw:
            stream = raw._session
            work()
            made, tracer = getattr(last, "span", None), providers[1].get_tracer("plain")
            attributes = dict(made.attributes) if made else {}
            noted = [(event.name, dict(event.attributes)) for event in made.events] if made else []

            def plain(tracer=tracer, attributes=attributes, events=noted):
                with tracer.start_as_current_span("execute_tool lookup", attributes=attributes) as span:
                    for event in events:
                        span.add_event(*event)

            compare(label, timed(work), timed(plain), rounds)


def client_calls():
    """For each integration, a call that a transport in memory answers, so that only CPU time is left."""
    import anthropic
    import httpx2
    import openai
    from langchain_openai import ChatOpenAI
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from tests import scripted_model
    from tests.scripted_model.script import Served, Usage

    def answer(request):
        protocol = scripted_model.anthropic if "messages" in request.url.path else scripted_model.openai_chat
        asked = protocol.read(json.loads(request.content), "")
        served = Served(1, "", asked, "Rain, then sun.", "", [], Usage(1200, 40, 1000))
        if not asked.streams:
            return httpx2.Response(200, json=protocol.whole(served))
        *events, last = protocol.stream(served)
        events[1:2] *= 100  # the text's chunks
        lines = [f"data: {json.dumps(event)}\n\n".encode() for event in events] + [
            f"data: {last}\n\n".encode()
        ]
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=iter(lines))

    def settings(kind):
        return {"api_key": "none", "http_client": kind(transport=httpx2.MockTransport(answer))}

    messages = [{"role": "user", "content": "Will it rain?"}]
    claude, gpt = anthropic.Anthropic(**settings(httpx2.Client)), openai.OpenAI(**settings(httpx2.Client))
    chat = ChatOpenAI(model="gpt-5", **settings(httpx2.Client))
    provider = OpenAIProvider(openai_client=openai.AsyncOpenAI(**settings(httpx2.AsyncClient)))
    agent = Agent(OpenAIChatModel("gpt-5", provider=provider), name="weather")
    return {
        "anthropic": lambda: claude.messages.create(
            model="claude-sonnet-4-5", max_tokens=9, messages=messages
        ),
        "openai": lambda: gpt.chat.completions.create(model="gpt-5", messages=messages),
        "openai, a stream of 100 chunks": lambda: list(
            gpt.chat.completions.create(model="gpt-5", messages=messages, stream=True)
        ),
        "langchain": lambda: chat.invoke(messages),
        "pydantic_ai": lambda: agent.run_sync("Will it rain?"),
    }


def integration_worker(label, is_traced):
    """An integration cannot be removed, so each side is a process, which works when told to."""
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

    from otelbridge import sdk
    from otelbridge.sdk.pricing import loader

    class Encode(SpanProcessor):
        def on_end(self, span):
            encode_spans([span]).SerializeToString()

    work, provider = client_calls()[label], TracerProvider()
    provider.add_span_processor(Encode())
    sdk.configure(tracer_provider=provider)
    if is_traced:
        getattr(sdk, f"instrument_{label.partition(',')[0]}")()
    loader.wait()
    with sdk.session("host"), sdk.turn():
        work()
        for _ in sys.stdin:
            print(timed(work, CALLS)() / CALLS, flush=True)


def integrations(rounds):
    for label in ("anthropic", "openai", "openai, a stream of 100 chunks", "langchain", "pydantic_ai"):
        command = [sys.executable, __file__, "--worker", label]
        with start([*command, "--traced"]) as on, start(command) as off:
            pairs = compare(f"  {label}", lambda: once(on), lambda: once(off), rounds)
        print(f"    adds {statistics.median(a - b for a, b in pairs) * 1000:.2f} ms")


def start(command, folder=None):
    return subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def once(worker):
    print(file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def idle_observation(rounds, folder):
    command = [sys.executable, "-c", FILE_WORK]
    with start([*command, "on"], folder) as on, start([*command, "off"], folder) as off:
        compare("file work, observation on and no tool running", lambda: once(on), lambda: once(off), rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=201)
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    parser.add_argument("--traced", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        integration_worker(arguments.worker, arguments.traced)
        return
    rounds = arguments.rounds
    memory = "/dev/shm" if Path("/dev/shm").is_dir() else None  # the quicker the files, the harder the test
    with tempfile.TemporaryDirectory(dir=memory) as folder:
        os.environ.update(HOME=folder, XDG_CONFIG_HOME=folder, OTEL_TRACES_EXPORTER="none")
        os.environ.update(LANGSMITH_TRACING="false", PYDANTIC_AI_NO_BANNER="1", PYTHONWARNINGS="ignore")
        print("With no exporter, which is the harder test:")
        tool_spans(rounds, encoded=False)
        print("With each span encoded as OTLP, on both sides:")
        tool_spans(rounds // 3, encoded=True)
        print("A model call that is answered from memory, with its integration and without:")
        integrations(rounds // 10)
        idle_observation(3 * rounds, folder)


if __name__ == "__main__":
    main()
