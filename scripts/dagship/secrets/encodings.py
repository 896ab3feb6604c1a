"""A secret as it reads once it has been escaped, however often and for whichever language."""

import re
from functools import cache
from html.entities import codepoint2name

# Four layers of escaping put 15 backslashes before a character. The bounds keep a search linear.
_ESCAPE = r"(?:\\{1,15}+)"
# Markdown joins a run of these into one space, and a form writes a space as a plus.
_WHITESPACE = r"(?i:[\s+]|\\+[tnrf]|\\+(?:u00|x)a0|%(?:25)*(?:20|09)|&#0*9;)+"
_BACKSLASHES = r"(?i:\\|%(?:25)*5c){1,32}"


def _spellings(char: str) -> str:
    """A pattern for each way to write one character.

    JSON, repr, SQL and Markdown put backslashes before a character, and every further layer adds more.
    """
    if char.isspace():
        return _WHITESPACE
    if char == "\\":
        return _BACKSLASHES
    code = ord(char)
    utf16_units = char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    utf8 = char.encode(errors="surrogateescape")
    entity_name = "apos" if char == "'" else codepoint2name.get(code, f"#{code}")
    entities = [f"#0*{code}", f"#x0*{code:x}", entity_name]

    as_json = "".join(f"{_ESCAPE}u{unit}" for unit in utf16_units)
    as_python_text = f"{_ESCAPE}(?:x{code:02x}|U{code:08x})"
    as_python_bytes = "".join(f"{_ESCAPE}x{byte:02x}" for byte in utf8)
    as_url = "(?:%(?:25)*5c)*" + "".join(f"%(?:25)*{byte:02x}" for byte in utf8)
    as_html = f"{_ESCAPE}?&(?:amp;)*(?:{'|'.join(entities)});"
    as_itself = f"{_ESCAPE}?{re.escape(char)}"
    forms = [as_json, as_python_text, as_python_bytes, as_url, as_html, as_itself]
    if char == "'":
        # A shell closes its quotes around a quote.
        forms.insert(0, r"""'\\*"'\\*"'|'\\+''""")
    # SQL doubles its quotes.
    repeat = "+" if char in "'\"`" else ""
    return f"(?i:{'|'.join(forms)}){repeat}"


@cache
def pattern(secret: str) -> re.Pattern[str]:
    # The pattern of a space, a backslash or a quote matches a whole run of them, so each run is cut to one.
    shortened = re.sub(r"""([\\'"`])\1+""", r"\1", " ".join(secret.split()))
    return re.compile("".join(char if char.isascii() and char.isalnum() else _spellings(char) for char in shortened))


@cache
def unchanging_part(secret: str) -> str:
    """The longest part that every encoding leaves as it is."""
    return max(re.findall("[A-Za-z0-9]+", secret), key=len, default="")
