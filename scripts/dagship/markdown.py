"""Users' text in Markdown."""

import re


def code(text: str) -> str:
    """One line of inline code, in which no markup, mention or quick action works."""
    line = " ".join(text.split())
    # Only as many backticks as opened the code can close it, so the fence is longer than any run of them inside.
    longest_run = max(map(len, re.findall("`+", line)), default=0)
    if line and not longest_run:
        return f"`{line}`"
    fence = "`" * (longest_run + 1)
    return f"{fence} {line} {fence}"
