"""The OpenAI Agents SDK, with a tool, an agent as a tool, and a hand-off.

pip install openai-agents
python openai_agent.py "Note down a plan for today."
"""

import sys
from pathlib import Path

from agents import Agent, Runner, function_tool

from otelbridge import sdk

sdk.configure(observe=True)  # optional: shows what the note tool touches
sdk.instrument_openai_agents()


@function_tool
def note(text: str) -> str:
    """Save a note."""
    Path("note.txt").write_text(text)
    return "Saved."


planner = Agent(name="planner", model="gpt-5")
writer = Agent(name="writer", model="gpt-5", tools=[note])
triage = Agent(
    name="triage", model="gpt-5", tools=[planner.as_tool("plan", "Make a plan.")], handoffs=[writer]
)

print(Runner.run_sync(triage, sys.argv[1]).final_output)
