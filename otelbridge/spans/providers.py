"""Who served a model: agents each have their own words for it."""

from __future__ import annotations

import re
from functools import lru_cache

# The values that the GenAI conventions list for `gen_ai.provider.name`.
_WELL_KNOWN = {
    spelling: name
    for name, spellings in {
        "anthropic": "anthropic",
        "aws.bedrock": "amazon-bedrock amazon_bedrock bedrock aws",
        "azure.ai.openai": "azure azure-openai azure-openai-responses azure-cognitive-services",
        "deepseek": "deepseek deepseek-official",
        "gcp.gemini": "google gemini google-gemini-cli google-generative-ai",
        "gcp.vertex_ai": "vertex vertex_ai vertex-ai google-vertex google-vertex-anthropic",
        "mistral_ai": "mistral",
        "openai": "openai openai-codex openai-native",
        "x_ai": "xai x-ai",
    }.items()
    for spelling in spellings.split()
}
_BEDROCK_ID = re.compile(r"arn:aws[\w-]*:bedrock:|(?:[a-z-]+\.)?anthropic\.claude")
_VERTEX_ID = re.compile(r"claude[\w-]+@\d{8}")
_LOCAL_SERVER = re.compile(
    r"ollama|lm[-_ ]?studio|llama[-_.]?(?:cpp|swap)|vllm|sglang|mlx|\boss\b|\blocal", re.I
)
# Only weights that someone runs themselves are named by a size tag or a quantisation.
_LOCAL_WEIGHTS = re.compile(r":(?:latest|\d+(?:\.\d+)?b)\b|\b(?:gguf|mlx|q\d_k)", re.I)


@lru_cache(maxsize=256)
def provider_name(provider: str, model: str = "") -> str:
    """The conventions' name where they have one. A cloud's model id tells more than the vendor's name."""
    name = _WELL_KNOWN.get(provider.lower(), provider)
    if name in ("", "anthropic"):
        return (
            "aws.bedrock"
            if _BEDROCK_ID.match(model)
            else "gcp.vertex_ai"
            if _VERTEX_ID.match(model)
            else name
        )
    return name


def is_local(provider: str, model: str) -> bool:
    route = model.rpartition("/")[0]
    return bool(_LOCAL_SERVER.search(f"{provider} {route}") or _LOCAL_WEIGHTS.search(model))
