"""A model on loopback that follows a script. Standard library only.

    script = {"Fix it": [Reply(Call("Bash", {"command": "true"})), Fail(529), Reply("Fixed.")]}
    with ScriptedModel(script) as model:
        ...  # point a client at model.url
    model.tally.tokens

A script maps cues to steps. A request takes the next step of the cue that is in its latest prompt, else in
an earlier one, so a sub-agent's steps stand under words of its task. A step may be a function of the request.
When the steps run out, the model says "Done.". A request that offers no tools is a side request: it follows
the `side` script, and is tallied apart. Pass `side=None` for a client that has no side requests.
"""

from tests.scripted_model.script import Call, Fail, Reply, Usage
from tests.scripted_model.server import ScriptedModel

__all__ = ["Call", "Fail", "Reply", "ScriptedModel", "Usage"]
