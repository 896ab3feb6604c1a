"""Where a text holds a credential: as its whole value, or inside a URL, a connection string, a command or code."""

import re
from collections.abc import Iterator

from dagship.secrets.names import Suspicion, suspicion

# The start and the end of a part of a text.
Span = tuple[int, int]

# An expression that looks its value up when it is used: dbt's, Airflow's, dagship's own or a shell's.
_LOOKUP = re.compile(
    r"\{\{(?=[^{}]{0,200}?\b(?:(?:env_var|var|ref|source)\s*\(|(?:var|conn|params|ti|task_instance|task|dag_run|macros"
    r"|target|secrets)\s*[.\[]))(?:(?!\}\}).){0,1000}\}\}|\{\{\s*[\w.]+\s+\}\}",
    re.DOTALL,
)
_SHELL_LOOKUP = re.compile(r"\$\{[^{}]{1,200}\}|\$\([^()]{1,200}\)|(?<!\w)\$[A-Z_][A-Z0-9_]*\b")
# This takes the place of each character of a lookup, so that positions stay as they are.
_BLANK = "\0"
# A lookup with a typed default, such as `env_var("X", "default")` or `os.getenv("X") or "default"`.
_DEFAULT = re.compile(
    r"""(?:env_var|var|\.get|getenv)\(\s*["'](?P<name>[^"']+)["']\s*"""
    r"""(?:,\s*(?:default\s*=\s*)?|\)\s*(?:or\s*|\|\s*default\(\s*))(?P<quote>["'])(?P<secret>.*?)(?P=quote)"""
)

URL_PASSWORD = re.compile(r"""://[^/\s:@"']*:(?!\d+[/"'])(?P<secret>[^\s@]{1,500}(?:@[^\s@/"',]+)*)@(?!sha256:)""")
_URL_TOKEN = re.compile(r"https?://(?P<secret>[\w\0-]{16,})(?::x-oauth-basic|:)?@")
PRIVATE_KEY = re.compile(r"PRIVATE KEY-----(?:\\+[nr]|\s)+(?P<secret>[\w+/]{20}[\w+/=\s\\]*)")
_ISSUED_TOKEN = re.compile(
    r"\b(?P<secret>gh[pousr]_\w{20,}|github_pat_\w{20,}|gl(?:pat|dt)-[\w-]{20,}|xox[abprs]-[\w-]{20,}|dapi[0-9a-f]{32}"
    r"|AIza[\w-]{35}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}|[sr]k_live_\w{16,}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+)"
)
_CHAT_WEBHOOK = re.compile(
    r"(?:hooks\.slack\.com/\w+|webhook\.office\.com|discord\.com/api/webhooks)/(?P<secret>[\w/@\0-]{16,})"
)
_HEADER = re.compile(r"(?i:authorization)\W{1,6}(?:Bearer|Basic|[Tt]oken) +(?P<secret>[\w.+/=~\0-]{6,})")
_CURL_LOGIN = re.compile(r"""\bcurl\b.{0,500}? (?:-u|--user)[ =]["']?[^\s:]+:(?P<secret>[^\s"']+)""")
# Clients that take a password after a short option. The option must belong to the same command.
_SHORT_OPTIONS = {
    r"(?:mysql|mariadb)\w*": "-p",
    r"sqlcmd|bcp|isql": "-P ?",
    r"sshpass|mongo(?:sh|dump|restore|export|import)?|(?:docker|podman|az) login|beeline": "-p ?",
    r"redis-cli": "-a ",
}
_CLIENT_LOGINS = [
    re.compile(rf"""\b(?:{client})(?: [^;&|\n]{{0,500}}?)?? {option}["']?(?P<secret>[^\s"';&|$-][^\s"';&|]*)""")
    for client, option in _SHORT_OPTIONS.items()
]
_ORACLE_LOGIN = re.compile(r"""\b(?:sqlplus|sqlldr|expdp|impdp)(?: -\w+)* ["']?[\w=]+/(?P<secret>[^\s"'@]+)""")
_PGPASS_LINE = re.compile(r"""[\w.*-]:(?:\d{2,5}|\*):[\w*-]+:[\w*.-]+:(?P<secret>[^\s"']{1,200})(?=.{0,200}pgpass)""")
_LOGIN_PAIR = re.compile(
    r"""(?:\bauth ?= ?|BasicAuth|DigestAuth)\([^,()]{1,200}, ?["'](?P<secret>[^"']{1,200})["']\)"""
)
# In each of these, the group `secret` is the credential.
_FIXED_FORMS = (
    URL_PASSWORD,
    _URL_TOKEN,
    PRIVATE_KEY,
    _ISSUED_TOKEN,
    _CHAT_WEBHOOK,
    _HEADER,
    _CURL_LOGIN,
    *_CLIENT_LOGINS,
    _ORACLE_LOGIN,
    _PGPASS_LINE,
    _LOGIN_PAIR,
)
# The values of the credentials that this process was given. They are credentials wherever they stand.
exported: set[str] = set()
# `password=x`, `--password x`, `"password": "x"` and SQL's `SECRET 'x'`. It only looks ahead, so that one pair
# cannot hide another inside its value.
_PAIR = re.compile(
    r"""(?<![\w-])(?=(?P<name>[\w-]{2,60})(?P<sign>(?:\\?["'])?[ \t]*(?:=>|[=:])[ \t]*|[ ]+)"""
    r"""(?:\\?(?P<quote>["'])(?P<quoted>[^\n]{1,4000}?)\\?(?P=quote)|(?P<bare>[^\s;&"'=][^\s;&"']{0,500})))"""
)
# A text that has none of these has none of the forms above. Most text is let through by this test alone.
_CLUES = """pass pw secret token credential authorization :// curl sig= key= apikey api_key api-key access_key
    accountkey account_key private ghp_ gho_ ghu_ ghs_ ghr_ github_pat glpat- gldt- xox dapi aiza ya29. gocspx- k_live_
    eyj mysql mariadb sqlcmd bcp isql mongo login beeline redis-cli sqlplus sqlldr expdp impdp auth""".split()

# A value that stands where a credential would, and plainly is none.
_PLACEHOLDER = re.compile(
    r"true|false|yes|no|on|off|none|null|unset|not[ _-]?(set|used|needed)|n/a|dummy|unused|placeholder|change_?me|todo"
    r"|unknown|missing|undefined|empty|dagship_stand_in|x+|\W*|<[^<>]*>|%\(?\w*\)?s|your[_-][a-z_-]+",
    re.IGNORECASE,
)
# A value that says where a credential is kept: a file's path, or a name in a secret store.
_ADDRESS = re.compile(
    r"(?:~|\.{1,2})?(?:/[\w.-]+){2,}/?|[\w./-]+\.(?:json|pem|p8|p12|key|crt|txt|csv|ya?ml)"
    r"|projects/[\w-]+/(?:secrets|locations)/[\w/-]+|arn:aws:[\w:/+=.@-]+|(?:gs|s3|sm|op|vault)://[\w./-]+"
)
# A value that reads as a number, a date, names of columns or a path.
_PLAIN = re.compile(
    r"[\d.:-]{1,10}|(?:(?:[^\W\d_]{1,4}\d{1,3}|[^\W\d_]+|\d{1,4})(?:[\s,.|()/_]+|$)|_)++|[\w=*-]*/[\w./=*-]*"
)
_EXAMPLE_WORDS = ("password", "pass", "pwd", "secret", "token")


def looks_random(text: str) -> bool:
    """Whether the text has a long run of letters and digits with scattered digits, or about half in capitals."""
    for run in re.findall("[A-Za-z0-9+]{16,}", text):
        capitals = sum(map(str.isupper, run)) / len(run)
        if len(re.findall(r"\d+", run)) > 1 or 0.3 < capitals < 0.7:
            return True
    return False


def is_credential(value: str, level: Suspicion) -> bool:
    """Whether a whole value, with no lookup in it, is a credential under a name of this level."""
    value = value.strip()
    if level == Suspicion.NONE or _PLACEHOLDER.fullmatch(value):
        return False
    if looks_random(value):
        return not value.startswith("0x") or level == Suspicion.CERTAIN
    if level == Suspicion.IF_RANDOM or _ADDRESS.fullmatch(value):
        return False
    return level == Suspicion.CERTAIN or not _PLAIN.fullmatch(value)


def _without_lookups(text: str, *, has_shell: bool) -> str:
    for pattern in (_LOOKUP, _SHELL_LOOKUP) if has_shell else (_LOOKUP,):
        text = pattern.sub(lambda match: _BLANK * len(match[0]), text)
    return text


def _clues_in(text: str) -> list[str]:
    lower = text.lower()
    clues = [clue for clue in _CLUES if clue in lower]
    return clues + [value.lower() for value in exported if value in text]


def _is_unlike_code(name: str, value: str, *, is_quoted: bool) -> bool:
    """Code compares columns and passes variables under the same names, so only a value that is neither counts."""
    # In quotes, code has prose and format fields. Without them it has attributes, calls and indexes.
    code_pattern = r"\s|^0x|^\{\w*\}$" if is_quoted else r"[.(\[{]|^0x"
    if re.search(code_pattern, value):
        return False
    if looks_random(value):
        return True
    if name.lower() in ("token", "secret"):
        return False
    is_mixed = bool(re.search(r"\d", value) and re.search("[A-Za-z]", value))
    return is_mixed and len(value) >= 6 and (is_quoted or "_" not in value)


def _pairs(text: str, *, is_code: bool) -> Iterator[Span]:
    """The values of the pairs of name and value that hold a credential, or a lookup in the place of one."""
    reached = 0
    for match in _PAIR.finditer(text):
        if match.start() < reached:
            continue
        name = match["name"]
        sign = match["sign"]
        is_quoted = bool(match["quote"])
        level = suspicion(name)
        is_option = name.startswith("--")
        if not level or (sign.isspace() and not (is_option or is_quoted)):
            continue
        start, end = match.span("quoted" if is_quoted else "bare")
        value = text[start:end]
        # A connection string or a command has no space around its sign, and JSON has quotes on both sides.
        is_setting = not is_code and (sign == "=" or is_option or (is_quoted and '"' in sign))
        if not is_setting and not is_quoted:
            value = value.rstrip(",)}]")
        if level < Suspicion.CERTAIN:
            is_slot = is_setting and is_credential(value, Suspicion.IF_RANDOM)
        elif _BLANK in value:
            is_slot = True
        elif is_setting:
            # `a.password=b.password` joins two tables.
            is_column = text[match.start() - 1 : match.start()] == "." and not is_quoted and "." in value
            is_slot = not is_column and not value.startswith("--") and is_credential(value, level)
        else:
            is_slot = _is_unlike_code(name, value, is_quoted=is_quoted) and is_credential(value, level)
        if is_slot:
            reached = start + len(value)
            yield start, reached


def _slots(text: str, *, is_code: bool) -> list[Span]:
    """Each place where a credential stands, be it typed out or looked up."""
    slots = []
    for form in _FIXED_FORMS:
        for match in form.finditer(text):
            slots.append(match.span("secret"))
    for value in exported:
        for match in re.finditer(re.escape(value), text):
            slots.append(match.span())
    slots += _pairs(text, is_code=is_code)
    return slots


def _defaults(text: str, level: Suspicion) -> Iterator[Span]:
    """The second argument of `env_var('PASSWORD', 'x')` is as typed out as any other."""
    for match in _DEFAULT.finditer(text):
        default = match["secret"]
        has_credential_name = suspicion(match["name"]) == Suspicion.CERTAIN
        if is_credential(default, Suspicion.CERTAIN if has_credential_name else level):
            yield match.span("secret")
        else:
            offset = match.start("secret")
            yield from ((offset + start, offset + end) for start, end in _inside(default, is_code=False))


def _inside(text: str, *, is_code: bool) -> Iterator[Span]:
    """The slots that hold a typed credential, and not a lookup, a format field or an example."""
    for start, end in _slots(text, is_code=is_code):
        part = text[start:end]
        is_format_field = is_code and re.search(r"\{.*\}|^\$", part)
        if not (_BLANK in part or is_format_field or _PLACEHOLDER.fullmatch(part) or part.lower() in _EXAMPLE_WORDS):
            yield start, end


def _apart(spans: list[Span]) -> list[Span]:
    """The spans in order, with those that overlap joined."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def in_value(text: str, level: Suspicion = Suspicion.NONE, *, has_shell: bool = True) -> list[Span]:
    """The credentials that are typed out in one value. Without `has_shell`, `$NAME` is only text."""
    if not level and not _clues_in(text):
        return []
    literal = _without_lookups(text, has_shell=has_shell)
    if _BLANK not in literal and is_credential(text, level):
        return [(0, len(text))]
    beside = []
    if level == Suspicion.CERTAIN:
        # A lookup does not excuse what is typed beside it.
        beside = [word.span() for word in re.finditer(r"[^\s\0]+", literal) if looks_random(word[0])]
    return _apart([*beside, *_defaults(text, level), *_inside(literal, is_code=False)])


def in_code(text: str) -> list[Span]:
    """The credentials that are typed out in SQL, Python or any other file whose structure is not known."""
    clues = _clues_in(text)
    if not clues:
        return []
    spans = [*_defaults(text, Suspicion.NONE), *(match.span("secret") for match in PRIVATE_KEY.finditer(text))]
    # All other forms fit on a line, and few lines need a closer look.
    any_clue = re.compile("|".join(map(re.escape, clues)))
    offset = 0
    for line in text.split("\n"):
        if any_clue.search(line.lower()):
            literal = _without_lookups(line, has_shell=True)
            spans += [(offset + start, offset + end) for start, end in _inside(literal, is_code=True)]
        offset += len(line) + 1
    return _apart(spans)


def looked_up(text: str) -> list[str]:
    """The expressions that stand where a credential does, as in `md:shop?token={{ env_var('X') }}`."""
    literal = _without_lookups(text, has_shell=False)
    return [text[start:end] for start, end in _slots(literal, is_code=False) if _BLANK in literal[start:end]]


def replaced(text: str, spans: list[Span], replacement: str) -> str:
    for start, end in reversed(spans):
        text = text[:start] + replacement + text[end:]
    return text
