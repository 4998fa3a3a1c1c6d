"""What a session is called in a list."""

import re
from collections.abc import Iterable

TITLE_LENGTH = 100
# Claude Code begins a session so for each plan that is accepted. The heading tells them apart.
_PLAN = re.compile(r"Implement the following plan:\s*#* *(?:Plan: )?(.+)")
_COMMAND = re.compile(r"/[\w:-]+")
_SAYS_ENOUGH = 12  # characters; "yes" and "go ahead" tell no session from another


def title_of(own: str, first_prompt: str, later_prompts: Iterable[str] = (), branch: str = "") -> str:
    """The agent's own, else the start of the first prompt.

    Many sessions open with the same bare slash command, so that gains what was asked next, or the branch.
    """
    opening = first_prompt[: 10 * TITLE_LENGTH]
    title = " ".join(own.split() or (plan[1] if (plan := _PLAN.match(opening)) else opening).split())
    if _COMMAND.fullmatch(title):
        asked = (it for prompt in later_prompts if len(it := title_of("", prompt)) >= _SAYS_ENOUGH)
        if more := next((it for it in asked if not _COMMAND.fullmatch(it)), ""):
            title = f"{title}: {more}"
        elif branch not in ("", "HEAD"):
            title = f"{title} on {branch}"
    return title if len(title) <= TITLE_LENGTH else f"{title[: TITLE_LENGTH - 1]}…"
