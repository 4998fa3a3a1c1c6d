"""What the protocols' requests have in common."""


def text_of(content):
    """The text of a string, or of a list of blocks among which some are text."""
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if block.get("text"))
    return content or ""
