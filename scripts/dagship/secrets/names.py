"""What a name says about its value: `DB_PASSWORD` holds a credential, `sort_key` does not."""

import re
from enum import IntEnum
from functools import lru_cache


class Suspicion(IntEnum):
    """How a value under a name is judged."""

    NONE = 0
    # A credential if it looks generated. `key` and `webhook_url` are such names.
    IF_RANDOM = 1
    # A credential unless it reads as a column, a number or a path. `stripe_key` is such a name.
    UNLESS_PLAIN = 2
    CERTAIN = 3


def _one_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


_CREDENTIAL = _one_of(
    r"""[a-z]*(?:password|passwd|passphrase|secret|credential)s? [a-z]*token [a-z]*pwd pw pass pat jwt sas creds bearer
    authorization cookie keyfile_json auth_config"""
)
_KEY_TO_A_SERVICE = _one_of(
    """api access account private secret encryption signing license master ssh auth app application client consumer
    subscription sas hmac fernet admin write"""
)
# These say how a value is written down or where it is used, and not what it is.
_FORM = _one_of("json base b pem value string str data contents? text hex encoded raw prod dev staging test old new")
# A name that ends in one of these describes a credential, or has nothing to do with one.
_HARMLESS_ENDING = _one_of(
    """paths? filepath files? keyfile dir folder ids? names? ref uri url endpoint host hostname port type kind class
    provider method mode format region location scopes? audience domain email user username login role account
    columns? cols? fields? tables? identifier schema database dbname db dataset project catalog warehouse bucket prefix
    alias version enabled optional persistent ssl style chain profile arn seconds minutes hours days timeout length
    count limit date description title tags? module fs protocol backend variable var env address metrics"""
)
_HARMLESS = re.compile(
    rf"(?:^|_)(?:{_HARMLESS_ENDING}|pass_through\w*|pull_secrets?|(?:first|second|last|single|multi)_pass"
    r"|(?:page|request|idempotency|continuation|null|account)_token)$"
)
# These keys identify rows or objects, and open nothing.
_KEY_OF_DATA = re.compile(
    "(?:^|_)"
    + _one_of(
        """unique primary partition partitioning sort dist distribution surrogate foreign natural business composite
        cluster clustering hash merge join row date cache s bucket object source dest destination xcom instance
        topology public kms issue project group order lookup"""
    )
    + "_?keys?$"
)
_CERTAIN = re.compile(
    rf"^dbt_env_secret|^airflow_conn_(?!id$)|(?:^|_)(?:{_CREDENTIAL}|{_KEY_TO_A_SERVICE}_?keys?)(?:_{_FORM})*$"
)
_DOUBTFUL = re.compile(rf"(?:^|_)(?:{_CREDENTIAL}|tokens|{_KEY_TO_A_SERVICE}_?key)(?:_|$)|._keys?(?:_{_FORM})*$")
_FAINT = re.compile(r"(?:^|_)(?:key|auth|dsn|salt|sig|signature)$")
# Nobody reads an exported variable over, so any mention of a credential in its name is enough.
_MENTION = re.compile(
    r"secret|passw(or)?d|credential|(private|api|access|account)_?key|webhook|(^|_)dsn$|(^|_)token(?!s|_ur[il]|_type|_endpoint)"
)
_SHELL_FOLDERS = ("PWD", "OLDPWD")


def _in_words(name: str) -> str:
    """`secretKeyRef`, `SECRET_KEY_REF` and `secret-key-ref-2` all become `secret_key_ref`."""
    return "_".join(re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


@lru_cache(maxsize=4096)
def suspicion(name: str, otherwise: Suspicion = Suspicion.NONE) -> Suspicion:
    """`otherwise` is for a name that is known neither as a credential's nor as harmless."""
    words = _in_words(name)
    if words.startswith("dbt_env_secret"):
        return Suspicion.CERTAIN
    if "webhook" in words and words.endswith(("webhook", "url", "endpoint")):
        return max(Suspicion.IF_RANDOM, otherwise)
    if _HARMLESS.search(words) or _KEY_OF_DATA.search(words):
        return Suspicion.NONE
    if _CERTAIN.search(words):
        return Suspicion.CERTAIN
    if _DOUBTFUL.search(words):
        return max(Suspicion.UNLESS_PLAIN, otherwise)
    if _FAINT.search(words):
        return max(Suspicion.IF_RANDOM, otherwise)
    return otherwise


def is_secret_variable(name: str) -> bool:
    """Whether an environment variable counts as secret whatever it holds."""
    if name in _SHELL_FOLDERS:
        return False
    return suspicion(name) >= Suspicion.UNLESS_PLAIN or bool(_MENTION.search(_in_words(name)))
