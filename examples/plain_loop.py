"""An agent loop on the Anthropic client, traced by hand.

pip install otelbridge anthropic
python plain_loop.py "How many files are here?"
"""

import subprocess
import sys

from anthropic import Anthropic

from otelbridge import sdk

TOOLS = [
    {
        "name": "shell",
        "description": "Run a shell command.",
        "input_schema": {"type": "object", "properties": {"command": {"type": "string"}}},
    }
]

client = Anthropic()


def answer(prompt):
    messages = [{"role": "user", "content": prompt}]
    while True:
        with sdk.model_call("claude-sonnet-4-5") as call:
            reply = client.messages.create(
                model="claude-sonnet-4-5", max_tokens=1024, messages=messages, tools=TOOLS
            )
            call.record_response(reply)
        results = [run(block) for block in reply.content if block.type == "tool_use"]
        if not results:
            return "".join(block.text for block in reply.content if block.type == "text")
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def run(block):
    with sdk.tool_call(block.name, block.input, id=block.id) as call:
        # This runs whatever the model asks for. Try it in a container.
        done = subprocess.run(block.input["command"], shell=True, capture_output=True, text=True)
        call.record_result(done)
    return {"type": "tool_result", "tool_use_id": block.id, "content": done.stdout + done.stderr}


with sdk.session("plain-loop"), sdk.turn(sys.argv[1]):
    print(answer(sys.argv[1]))
