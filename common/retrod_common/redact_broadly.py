"""Removing whatever might be a secret. For evidence, where removing too much costs little."""

import re

from retrod_common.patterns import lazy_regex, lazy_regexes
from retrod_common.randomness import Spans, generated_passwords, random_literals
from retrod_common.redact import REDACTED, labels, redact, replace

_NEAR = 80
_QUOTED = (
    r"(?:[bru@]|\$)?(?P<quote>\\*+[\"'`«“„「])"
    r"(?P<quoted>(?:(?!(?P=quote)|[»”“」])[^\n]){1,200}+)"
)
_VALUE = rf"(?:{_QUOTED}|(?P<bare>(?:(?![\"'`\\<])[!-~]){{1,200}}+))"
_NAME_END = r"[\w.-]{0,40}+[\\\"'`*\]]*+"
_SIGN = (
    r"(?::[ \t]?[\w&]++(?=[ \t]?=))?[ \t]*+"  # a type
    r"(?::=|=>|:-|\?=|\|\||\?\?|<-|[:=\uff1a\uff1d]|(?<! )>)(?![=:/])"
)
_NEXT_LINE = r"(?:[|>][+-]?)?(?:\r?\n|\\n)[+-]?[ \t]*+(?=\S++[ \t]*+(?:\r?\n|\Z)(?<![:\n]\n))"
_IS = "is|was|ist|lautet|es|est|é|è|är|это"
# Each goes from the end of a label to the value that it is given.
_ASSIGNED = lazy_regex(rf"{_NAME_END}{_SIGN}[ \t*]*+(?:{_NEXT_LINE})?{_VALUE}")
_PASSED = lazy_regex(rf"{_NAME_END}\)?(?:\(\s*+|\s*+,\s*+|\s++(?:or\s++|\|\|\s*+)?){_QUOTED}")
_PAIRED = lazy_regex(
    rf"{_NAME_END}(?:\\n|[\W\d]){{1,60}}?(?:\w++ *+= *+\w++\s++)?"
    rf"(?i:value|default)[\\\"']*+\s*+[:=>]\s*+{_VALUE}"
)
_SPACED = lazy_regex(rf"{_NAME_END}[ \t]++(?!-){_VALUE}")
_SAID = lazy_regex(rf"[^\n.,]{{0,40}}?(?: (?:{_IS}):? |[は是为為는은] ?){_VALUE}")
_TAKES_NEXT_WORD = lazy_regex(r"(?:(?<!\S)--?[\w-]*|\b(?:ENV|ARG|setx?|setenv|login \S+) [\w-]*)\Z")
_ENDS_LINE = lazy_regex(r"[ \t]*+(?:$|#|//|\\n|[\"'`<|])", re.MULTILINE)
_WORD = lazy_regex(r"(?a)[\w!@#$%^&*?+./~-]{6,}+")
_LITERAL = lazy_regex(
    r"([\"'])([^\s\"'\\]{6,100}+)\1(?!\s*+[:=\]])|\"{3}([^\"\n]++)|\[\"([^\"\n]++)"
)
_PASSPHRASE = lazy_regex(r"[A-Za-z]{3,}+(?:-[A-Za-z]{3,}+){2,}+(?:-?\d++)?")
_WORD_THEN_DIGITS = lazy_regex(
    r"[A-Z](?<![^\s\"'`=:/].)[a-z]{2,}+(?:[A-Z][a-z]++)*+(?:\d++[!@#$%*]++|[!@$%]\d{2,}+!*+)"
    r"(?![\w.(/-])"
)
# A password with only its place to show it. These count when the value is odd.
_PLACED = lazy_regexes(
    r"-(?<=\s-)[PW] ?[\"']?([^\s\"'\\:]{6,}+)(?!:)",
    r"echo [\"']?([^\s\"']++)[\"']? ?\| ?sudo -S",
    r"[\"'](?:root|admin|sa)[\"'], ?[\"']([^\"'\n]++)",
    r":\d{4,5}:[\w*-]++:[\w*-]++:(\S++)",  # .pgpass
    r"://([^\s:/@]{6,100}+)@",
)
_WITH_HOST = lazy_regexes(
    r"(?<![\w.-])[\w.-]{1,40}+(?<!mailto):(?!//)([^\s\"'@/\\]{3,100}+)@[\w(\[]",  # user:pw@host
    r"://[^\s:/@]{0,100}+:([^\s\"'/]{3,100})@",
    r"(?:sqlplus |thin:)\w++/([^\s@]{3,100}+)@",
)
_LOGINS = lazy_regexes(
    r"-(?<=\s-)(?:[uUa]|-user|-auth)[ =][\"']?[\w.@-]{1,60}+[:%](?![\d$]++\s|\$)([^\s\"'\\]{3,}+)",
    r"(?i:auth|login|credentials?)\w*+ ?[=(]\(? ?[\"'][^\"'\n]{1,60}+[\"'], ?[\"']([^\"'\n]++)",
)
_NOT_A_VALUE = lazy_regex(
    r"[$%@&<{\[(*]++(?:[A-Za-z_{(. ]|$)[\w.{}() -]*+[>}\])%]*+$|\$\{|\{\{|\[redacted|\W++$"
    r"|(?i:none|null|nil|true|false|undefined|str|string|bool|int|any|await|new|bearer|basic)\W*$"
    r"|[A-Z]++(?:_[A-Z]++)++$|[~.]*+/[\w.-]++/|https?://"
)
_CODE = lazy_regex(r"[&*!]?[A-Za-z_][\w.:?]*+(?:[(\[{]|$(?<=\w)(?<![\d]))")
_PLAIN = lazy_regex(
    r"[_@.*-]*+[A-Za-z]++\d?+(?:[_./-]++[A-Za-z]++\d?+)++|[_.*-]*+[A-Za-z]++"
    r"|v?[\d.,_/-]++[A-Za-z]{0,6}+"
    r"|(?i:(?:sha|base|utf|aes|rsa|[her]s|ed|x|u?int|float|oauth|pbkdf|argon|http|err|e|ts|cve)"
    r"-?[\d-]++[a-z-]*+)|.*+(?<=[a-z_]\.[a-z]{2})|.*\.[a-z]{3,4}|.*/.*/.*"
)
_AN_ADJECTIVE = lazy_regex(r"[a-z]{1,7}|[a-z]*(?:ed|ing|ly|ble|ect|ent|al|ive|ory|id)")


def redact_broadly(text: str) -> str:
    """The text without known secrets, random-looking literals, and values near a secret's label."""
    text = redact(text)
    spans = [*generated_passwords(text), *_logins(text)]
    spans += (span for span in random_literals(text) if not _is_commit(text, *span))
    for start, end, is_sure in labels(text):
        spans += _given_to(text, start, end, is_sure)
        spans += _near(text, start, end) if is_sure else ()
    return replace(text, spans)


def _is_commit(text: str, start: int, end: int) -> bool:
    return end - start == 40 and text.endswith("commit ", 0, start)


def _logins(text: str) -> Spans:
    for pattern in _LOGINS + (_WITH_HOST if "@" in text else ()):
        for found in pattern.finditer(text):
            if not _NOT_A_VALUE.match(found[1]):
                yield found.span(1)
    for pattern in _PLACED:
        yield from (found.span(1) for found in pattern.finditer(text) if _is_odd(found[1]))
    yield from (found.span() for found in _WORD_THEN_DIGITS.finditer(text))


def _given_to(text: str, start: int, end: int, is_sure: bool) -> Spans:
    """The value that code, settings or a sentence gives to a label."""
    before = text[max(0, start - 60) : start]
    for form in _ASSIGNED, _PAIRED, _PASSED, _SPACED, _SAID:
        if not (found := form.match(text, end)):
            continue
        part = "quoted" if found["quote"] else "bare"
        value = found[part] if found["quote"] else found[part].rstrip(".,;:)]}")
        if len(value) < 4 or _NOT_A_VALUE.match(value):
            continue
        is_last = bool(_ENDS_LINE.match(text, found.end()))
        if not is_sure:
            label = text[start:end]
            is_setting = label.isupper() or label in ("pass", "pw")  # STRIPE_KEY=, but not key=
            is_word = is_setting and is_last and value.isalpha() and len(value) >= 8
            is_pin = label.lower() == "pin" and value.isdigit()
            is_phrase = label != "key" and _PASSPHRASE.fullmatch(value)
            is_given = form in (_ASSIGNED, _PAIRED, _SAID) or label in ("pw", "AUTH")
            is_secret = is_given and bool(is_word or is_pin or is_phrase or _is_odd(value))
        elif found["quote"]:
            is_secret = form in (_ASSIGNED, _PAIRED) or " " not in value
        elif _CODE.match(value) and not re.fullmatch(r"[A-Za-z]+|[A-Za-z]+\d[^\W_]+", value):
            is_secret = False
        elif form is _SAID:
            is_secret = not _AN_ADJECTIVE.fullmatch(value)
        elif form is _SPACED:
            is_setting = is_last and not before.rpartition("\n")[2].lstrip("+- \t").count(" ")
            is_long = len(value) >= 8 and not _AN_ADJECTIVE.fullmatch(value.lower())
            is_secret = bool(_TAKES_NEXT_WORD.search(before)) or (is_setting and is_long)
        else:
            is_secret = is_last or "=" in text[end : found.start(part)] or not value.isalpha()
        if is_secret:
            yield found.start(part), found.start(part) + len(value)


def _near(text: str, start: int, end: int) -> Spans:
    """Anything like a password around a label, whatever the language."""
    line_start = text.rfind("\n", 0, start) + 1
    line_end = end + len(text[end : end + 3 * _NEAR].partition("\n")[0])
    for found in _WORD.finditer(text, max(0, start - _NEAR // 2), end + 3 * _NEAR):
        word, at = found[0].rstrip(".?"), found.start()
        is_phrase = line_start <= at < line_end and _PASSPHRASE.fullmatch(word)
        if at < end + _NEAR and not at <= start < found.end() and (is_phrase or _is_odd(word)):
            yield at, at + len(word)
    for found in _LITERAL.finditer(text, end, line_end):
        value = found[part := found.lastindex or 0]
        if found.start() < end + _NEAR // 2 and not (
            _NOT_A_VALUE.match(value) or any(labels(value))
        ):
            yield found.span(part)


def _is_odd(word: str) -> bool:
    """Whether this mixes letters with digits or symbols, unlike a name, path or number."""
    return (
        len(word) >= 6
        and REDACTED not in word
        and bool(re.search(r"[A-Za-z]", word) and re.search(r"\d|\w[!@#$%^&*]\w", word))
        and not (" " in word or _PLAIN.fullmatch(word) or _NOT_A_VALUE.match(word))
    )
