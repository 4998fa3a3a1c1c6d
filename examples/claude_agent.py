"""The Claude Agent SDK, with a tool that runs in this process.

pip install claude-agent-sdk
python claude_agent.py "Note down what this project does."
"""

import asyncio
import sys
from pathlib import Path

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, create_sdk_mcp_server, query, tool

from otelbridge import sdk

sdk.configure(observe=True)  # optional: shows what the note tool touches
sdk.instrument_claude_agent_sdk()


@tool("note", "Save a note.", {"text": str})
async def note(arguments):
    Path("note.txt").write_text(arguments["text"])
    return {"content": [{"type": "text", "text": "Saved."}]}


async def main():
    options = ClaudeAgentOptions(
        model="claude-sonnet-4-5",
        permission_mode="default",
        allowed_tools=["Read", "Agent", "mcp__notes__note"],
        mcp_servers={"notes": create_sdk_mcp_server("notes", tools=[note])},
    )
    async for message in query(prompt=sys.argv[1], options=options):
        if isinstance(message, ResultMessage):
            print(message.result)


asyncio.run(main())
