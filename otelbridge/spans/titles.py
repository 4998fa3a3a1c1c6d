"""What a session is called in a list."""

import re

TITLE_LENGTH = 100
# Claude Code begins a session so for each plan that is accepted. The heading tells them apart.
_PLAN = re.compile(r"Implement the following plan:\s*#* *(?:Plan: )?(.+)")


def title_of(own: str, first_prompt: str) -> str:
    """The agent's own, else the start of the first prompt."""
    opening = first_prompt[: 10 * TITLE_LENGTH]
    title = " ".join(own.split() or (plan[1] if (plan := _PLAN.match(opening)) else opening).split())
    return title if len(title) <= TITLE_LENGTH else f"{title[: TITLE_LENGTH - 1]}…"
