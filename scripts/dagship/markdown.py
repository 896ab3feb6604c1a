"""Users' text in Markdown."""

import re


def code(text: str) -> str:
    """One line of inline code, in which no markup, mention or quick action works."""
    line = " ".join(text.split())
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence}{line}{fence}" if len(fence) == 1 and line else f"{fence} {line} {fence}"
