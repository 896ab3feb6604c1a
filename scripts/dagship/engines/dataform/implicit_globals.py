"""Projects of core 2 often assign to names that they never declare.

Today's CLIs load every file in strict mode, where that is an error unless the global exists. So it is made to exist.
"""

import json
import re
from collections.abc import Iterable

# Includes are loaded first, in the order of their names.
_FILE = "includes/A_implicit_globals.js"
_ASSIGNED = re.compile(rb"(?:^|[;{]|\bfor *\()[ \t]*([A-Za-z_]\w*)(?:\s*=(?![=>])| +(?:in|of) )", re.MULTILINE)


def declarations(scripts: Iterable[bytes]) -> dict[str, bytes]:
    """A file that makes a global of each name that `scripts` assign to, or no file if there is no such name."""
    names: set[str] = set()
    for script in scripts:
        names.update(name.decode() for name in _ASSIGNED.findall(script))
    if not names:
        return {}
    code = f"for (const name of {json.dumps(sorted(names))}) if (!(name in global)) global[name] = undefined;\n"
    return {_FILE: code.encode()}
