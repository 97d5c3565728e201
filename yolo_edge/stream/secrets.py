"""Keep the passwords in a URL or a pipeline out of what we print."""

import re

_WORDS = r"[\w-]*(?:pass|pwd|pw|token|key|secret|auth|sig|credential)[\w-]*"
_SECRETS = (
    re.compile(r"(://[^:/@\s]*:)[^\s]*(?=@)"),  # to the last @, as people do not escape theirs
    re.compile(r"(://)[^:/@\s]+(?=@)"),  # a token in the user's place
    re.compile(rf"""((?<![a-z0-9]){_WORDS}\s*=\s*)(?:"[^"]*"|'[^']*'|[^&\s]*)""", re.IGNORECASE),
)


def redacted(text: str) -> str:
    for pattern in _SECRETS:
        text = pattern.sub(r"\1***", text)
    return text
