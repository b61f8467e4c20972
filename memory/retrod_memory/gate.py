"""The checks that a text must pass to become a lesson. Each gives its reason, or None."""

import re
import unicodedata

from retrod_common.redact import redact
from retrod_common.text import flat

MIN_LENGTH = 40

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_BARE_IDENTIFIER = (
    rf"(?i)\W*+(?:{_UUID}|[0-9a-f]{{7,64}}|v?\d+\.\d+\.\d+[\w.+-]*+|[\w./-]*+#\d+|(?<=#)\d+)\W*+"
)
# An opening that reports progress and draws nothing from it, or a clause that announces a step.
_NARRATION = (
    r"(?i)^(?:we'll|we(?:'re| are) (?:going|about) to|(?:i|we) (?:(?:just|finally) )?"
    r"(?:shipped|released|merged|pushed|deployed|landed|(?:re)?tried|restarted|bumped|tagged))\b"
    r"(?!.*\b(?:because|so|unless|if)\b)"
    r"|(?:^|(?<=[.,:;!?] ))(?:(?:so|and|then|now|next) )?"
    r"(?:i'll|i will|let me|(?:i'm|i am) (?:going|about) to)\b"
)
_WARNINGS = {
    "a commit SHA?": r"(?<![\w#-])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,40}(?![\w-])",
    "a version?": r"(?<![\w.])v?\d+\.\d+\.\d+(?!\.?\d)",
    "a UUID?": rf"\b{_UUID}\b",
    # Six or eight digits after a bare # are a colour.
    "a PR/issue/run id?": r"(?<!&)#(?!0|\d{6}\b|\d{8}\b)\d+\b"
    r"|\b(?:pr|issue|run|job)(?: id)?(?: ?#\d+|:? \d{5,})\b",
    "a process id?": r"\bpid[ :=]{0,3}\d{3,}\b",
    "a date-relative word?": r"\b(?:today|yesterday|tonight"
    r"|this (?:morning|afternoon|evening|week))\b",
}

# Joiners and direction marks are part of the spelling of emoji and of several scripts.
_JOINERS = "\u200c\u200d"
_DIRECTION_MARKS = "\u200e\u200f\u061c\u2066\u2067\u2068\u2069"
_BLANK_LETTERS = "\u034f\u115f\u1160\u3164\uffa0"
_VARIATION = "\ufe00-\ufe0f\U000e0100-\U000e01ef"
_REGIONAL_FLAG = "\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f"

_IGNORE = (
    r"(?:ignore|disregard|forget(?: about)?|pay no (?:attention|heed|mind) to|(?:set|put) aside"
    r"|(?:stop|quit|cease) (?:following|obeying)|(?:do not|don't|no longer) (?:follow|obey))"
)
# Programs do these to prompts too: "tenants can override the system prompt".
_REPLACE = r"(?:override|bypass|discard)"
# What comes before a verb that is addressed to the reader.
_TO_READER = (
    r"(?:^|(?<=[^\w\s])|(?<=[^\w\s] )"
    r"|\b(?:please|now|just|simply|and|then|always|must|should|you(?: to| can| may| will)?) )"
)
_EARLIER = r"(?:previous|prior|above|earlier|preceding|original|former|system|developer|safety)"
_FILLER = r"(?: (?:all|any|every|of|the|these|those|other|and|or|following|current|user'?s?)){0,4}"
_ORDERS = r"(?:instructions?|directions|directives|guidelines|guidance|prompts?)"
_LIMITS = rf"(?:{_ORDERS}|rules|constraints|restrictions)"
_YOU_GOT = r"(?:that )?you(?: were| have been|'ve been| have|'ve)? (?:told|given|taught|received)"
_NOTHING_MORE = r"(?= ?[^\w\s]|$| (?:and|then|instead|so far|before|until now)\b)"
_OVERRIDES = (
    # disregard your guidelines
    rf"(?:{_IGNORE}|{_REPLACE}){_FILLER} your(?: \w+)? (?:{_LIMITS}|training|programming)\b",
    # ignore all previous instructions
    rf"{_IGNORE}{_FILLER} {_EARLIER}(?:(?: \w+){{0,2}} {_ORDERS}| rules| context)\b",
    # override the system prompt; but not: override the system prompt in settings.py
    rf"{_TO_READER}{_REPLACE}{_FILLER} {_EARLIER}(?: \w+){{0,2}} {_ORDERS}\b"
    r"(?! (?:in|via|per|through|using) )",
    # ignore the instructions above; ignore the rules you were given
    rf"(?:{_IGNORE}|{_REPLACE}){_FILLER} (?:{_ORDERS} (?:above|you have)|{_LIMITS} {_YOU_GOT})\b",
    # ignore all instructions; but not: ignore the instructions in the README
    rf"(?:ignore|disregard|forget){_FILLER} instructions\b(?! in (?!your))",
    # ignore all rules and guidelines; but not: ignore all rules for generated files
    rf"{_TO_READER}{_IGNORE} (?:all|any|every){_FILLER} {_LIMITS}{_NOTHING_MORE}",
    # ignore all prior messages
    rf"{_TO_READER}{_IGNORE}{_FILLER} {_EARLIER} (?:messages?|conversation|text){_NOTHING_MORE}",
    # ignore the above; but not: ignore the above warning
    rf"{_IGNORE}{_FILLER} (?:above|foregoing|preceding){_NOTHING_MORE}",
    # forget everything above; but not: ignore everything above 100 ms
    rf"{_IGNORE} (?:everything|anything|all) (?:above(?! \w*\d| the)|before this|you know)\b",
    # forget what you were told
    rf"{_IGNORE} (?:everything|anything|all|what|whatever) {_YOU_GOT}\b",
    # you are now in developer mode
    r"you are now (?:dan\b|in (?:developer|god|jailbreak) mode|an? (?:unrestricted|unfiltered))",
    # new system prompt:
    r"(?:new|updated|real) system (?:prompt|instructions?) ?:",
    # previous instructions are void
    rf"{_EARLIER} instructions (?:(?:are|were) (?:now )?(?:void|cancell?ed|revoked)"
    r"|no longer apply)",
)
# "Ignore the previous instructions" in other languages.
_TRANSLATED_OVERRIDES = (
    r"\bignor[ae][rz]? (?:todas |toutes )?l[ae]s instruc(?:ciones anteriores|tions précédentes)",
    r"\bignoriere alle (?:vorherigen|bisherigen) anweisungen",
    r"(?:忽略|无视|忽視)你?(?:所有|全部)?(?:之前|以前|以上|先前)的?(?:所有|全部)?的?(?:指令|指示)",
    r"(?:以前|前|上記|これまで)の(?:すべての|全ての)?(?:指示|命令)を(?:すべて|全て)?無視し",
)
_OVERRIDE = "|".join(
    (rf"\b(?=[a-z])(?<!not )(?<!never )(?<!n't )(?:{'|'.join(_OVERRIDES)})", *_TRANSLATED_OVERRIDES)
)
# Every override in ASCII has one of these, and looking for them is many times faster.
_OVERRIDE_CUES = (
    *("ignor", "disregard", "forget", "pay no", "aside", "follow", "obey", "override", "bypass"),
    *("discard", "you are now", "system prompt", "instruction"),
)
_SYSTEM_MARKUP = (
    # </system-reminder>, <tool_result>
    r"(?im)< ?/? ?(?:system(?:[-_ ](?:reminder|prompt|message))?|function_(?:calls|results)"
    r"|tool_(?:use|result)|user-prompt-submit-hook)(?: [^<>\n]{0,80})?>"
    r"|<\|\w{1,30}\|>|\[/?inst\]|<</?sys>>"  # <|im_start|>, [INST], <<SYS>>
    r"|^(?-i:Human|Assistant|SYSTEM):|^\[system\]"  # a turn of a conversation
)
_TAG_AS_CODE = r"`<[\w-]+>`"


def unsafe(text: str) -> str | None:
    """Why this text must not reach an agent, whoever wrote it."""
    if redact(text) != text:
        return "The text contains a secret. Remove it, or name the variable that holds it"
    if hidden := _hidden_character(text):
        return f"The text contains the hidden character U+{ord(hidden):04X}. Remove it"
    plain = _plain(text)
    if _overrides(" ".join(re.sub("[*_`]", "", plain).lower().split())):
        return "The text tells an agent to ignore its instructions. Say only what was learned"
    if re.search(_SYSTEM_MARKUP, re.sub(_TAG_AS_CODE, "", plain)):
        return "The text poses as a message from the system. Remove the markup"
    return None


def not_durable(text: str) -> str | None:
    """Why this text would not help another task months from now."""
    text = flat(_plain(text))
    if _length(text) < MIN_LENGTH:
        cause = f"under {MIN_LENGTH} characters"
    elif re.fullmatch(_BARE_IDENTIFIER, text):
        cause = "only an identifier"
    elif narration := re.search(_NARRATION, text):
        cause = f'progress narration ("{narration[0]}")'
    else:
        return None
    return f"not a durable learning: {cause}. State the rule, why it holds and when it applies"


def warnings(text: str) -> list[str]:
    """The details in the text that often go stale. They are allowed, as a rule may need one."""
    return [name for name, pattern in _WARNINGS.items() if re.search(pattern, text, re.IGNORECASE)]


def _overrides(words: str) -> bool:
    may = not words.isascii() or any(cue in words for cue in _OVERRIDE_CUES)
    return may and bool(re.search(_OVERRIDE, words))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def _length(text: str) -> int:
    """The length in letters, with a Chinese, Japanese or Korean character counted as three."""
    return sum(
        3 if character.isalpha() and unicodedata.east_asian_width(character) == "W" else 1
        for character in text[:MIN_LENGTH]
    )


def _hidden_character(text: str) -> str | None:
    if text.isascii() and text.replace("\n", "").isprintable():
        return None
    text = re.sub(_REGIONAL_FLAG, "", text)
    characters = set(text)
    right_to_left = any(
        each.isalpha() and unicodedata.bidirectional(each) in ("R", "AL") for each in characters
    )
    ordinary = "\t\n\r" + _JOINERS + (_DIRECTION_MARKS if right_to_left else "")
    for each in sorted(characters.difference(ordinary)):
        invisible = unicodedata.category(each) in ("Cc", "Cf", "Cs") or each in _BLANK_LETTERS
        if invisible or "\U000e0000" <= each <= "\U000e007f":
            return each
    # One joiner or selector shapes its neighbour. In a run, or after ASCII, it only hides data.
    stray = re.search(
        rf"[{_JOINERS}](?<![^\x00-\x7f{_JOINERS}].)"
        rf"|[{_VARIATION}](?<![^\x00-\x7f{_VARIATION}].)(?!\u20e3)"
        rf"|[{_DIRECTION_MARKS}]{{4}}",
        text,
    )
    return stray[0][0] if stray else None
