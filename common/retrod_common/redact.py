"""Removing what is surely a secret from text. Evidence goes through `redact_broadly` instead.

Python's engine finds a literal prefix many times faster than anything else, so each pattern that
scans a whole text starts with one. Patterns are compiled on first use.
"""

import re
from collections.abc import Iterable, Iterator

from retrod_common.patterns import lazy_regex, lazy_regexes
from retrod_common.randomness import Spans, random_literals

REDACTED = "[redacted]"

_VENDOR_TOKENS = (
    r"sk-ant-[\w-]{12}",  # Anthropic
    r"sk-(?:proj|svcacct|admin|or-v1)-[\w-]{20}|sk-[A-Za-z0-9]{20}",  # OpenAI and its likes
    r"gh[pousr]_[A-Za-z0-9]{20}|github_pat_\w{22}",
    r"gl(?:pat|dt|rt|ptt|cbt)-[\w-]{20}",  # GitLab
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b",  # AWS
    r"AIza[\w-]{30}|ya29\.[\w.-]{20}|GOCSPX-[\w-]{20}",  # Google
    r"(?:xox[abeoprs]|xapp)-\d[\w-]{12}",  # Slack
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{14}|whsec_[A-Za-z0-9]{20}",  # Stripe
    r"(?:npm|hf|gsk|r8|lin_api|ntn|sbp|do[opr]_v1|shp(?:at|ca|pa|ss))_[A-Za-z0-9]{30}",
    r"(?:xai|pplx)-[A-Za-z0-9]{40}|pypi-AgE[\w-]{30}|PMAK-[\w-]{40}|ATATT3[\w=-]{30}",
    r"(?:dckr_pat|sb_secret|glsa|sntry[su])_(?=[\w-]{0,40}\d)[\w-]{24}",
    r"SG\.[\w-]{16,32}\.[\w-]{16}",  # SendGrid
    r"(?:SK|dapi|key-)[0-9a-f]{32}\b",  # Twilio, Databricks, Mailgun
    r"hv[sb]\.(?=[\w-]{0,40}\d)[\w-]{24}|AGE-SECRET-KEY-1[A-Z0-9]{20}",  # Vault, age
    r"\d{8,10}:AA[\w-]{30}",  # Telegram
    r"eyJ[\w-]{8,}+(?:\.[\w-]++){0,4}(?<=[\w.-]{40})",  # JWT, whole or cut off
)
# A word also starts after an escape such as \n, %3D or a terminal colour.
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[\[;]\dm)|(?<=\d\dm))"
_VENDOR_TOKEN = lazy_regex(rf"(?a){_WORD_START}(?:{'|'.join(_VENDOR_TOKENS)})[\w-]*+")
_WORDS_AS_W = bytes(
    ord("w" if chr(byte).isalnum() or chr(byte) in "_.:=-" else " ") for byte in range(256)
)
_LONG_WORD = lazy_regex(b"w" * 20 + b"+")

# The patterns below run on lower-case text.
_KEY_EDGE = r" [a-z0-9 ]{0,20}private key(?: block)?-----"
_KEY_LINE = (
    r"(?:[\s\"',#>*+-]|\\+[nr]|\d{1,6}[\t:?])*+"  # line ends, diff marks, quotes, line numbers
    r"(?:(?:proc-type|dek-info|version|comment): [^\n\\]*+|(?:[a-z0-9+/=]|\\/){%s}+)"
)
_PRIVATE_KEY = (
    rf"-----begin{_KEY_EDGE}(?:{_KEY_LINE % '16,'})++"
    rf"(?:(?:{_KEY_LINE % '1,15'}){{0,2}}[^a-z]{{0,20}}?(?:\\+[nr][^a-z]{{0,20}}?)*?"
    rf"-----end{_KEY_EDGE}|(?:\s|\\+[nr])++[+-]?[a-z0-9+/=]++(?![ ,:]))?"
)
_KEY_END = rf"-----end{_KEY_EDGE}"
_KEY_TAIL_BACKWARDS = (
    r"(?:[\s\\-]*+[a-z0-9+/=]{1,39}+(?=[\s\\-])){0,6}"  # the last, short line and escaped line ends
    r"(?:[\s\\-]*+(?:r\\+)?[a-z0-9+/=]{40,}+)++"
)
# In "the --password flag" and "sshpass -p leaks it", no value follows the option.
_WORD_AFTER_FLAG = (
    r"(?:flag|option|argument|parameter|switch|with|when|from|that|instead|only|because|since"
    r"|unless|and|for|leaks|exposes|puts|shows|prints|warns|takes|needs|fails|works)"
)
_OPTION_VALUE = rf"[ =]?[\"']?(?!{_WORD_AFTER_FLAG}\b|-)([^\s\"'`\\]{{4,}}+)"
_ARGUMENTS = r"(?: [^\s|;&`]{1,100}+){0,10}?"
_IN_CONTEXT = lazy_regexes(
    rf"redis-cli{_ARGUMENTS} (?:-a|--pass(?= )){_OPTION_VALUE}",
    rf"sshpass -p{_OPTION_VALUE}",
    rf"login(?<![\w/-]login)(?: -[\w-]++(?: [^\s|;&`]++)?| \w++[.:][^\s|;&`]++){{0,8}}?"
    rf" -p(?= (?!\d{{1,5}}\b)){_OPTION_VALUE}",  # docker login -u bob -p X
    rf"mongo(?:sh|dump|restore|export|import){_ARGUMENTS} -p(?= ){_OPTION_VALUE}",
    r"://[^\s:/@\"'<>]{0,100}+:(?!\d+[/,])([^\s\"'<>\\]{1,200}?)(?<!/)@(?![^\s/@]{0,200}+@)",
    r"://([0-9a-z]{32,100})@",
    r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{20,})",
    r"/api/webhooks/\d+/([\w-]{20,})",
    r"bearer +(?=[\w.~+/-]{0,80}\d[^-])([\w.~+/-]{12,}+=*)",
    r"authorization[\\\"'\]]*+ ?[:=,] *+[\\\"']*+(?:basic|bearer|token) +([\w.~+/-]{8,}+=*)",
    r"curl [^\n|;]{0,200}?(?<= )(?:-u|--user) ?[\"']?[^\s:]{1,100}+:([^\s\"'\\]++)",
    r"mysql[^\n|;]{0,200}? -p[\"']?(?!\d+:)([^\s\"'`\\]{4,}+)",
    r"cookie: (?:[^\n]{0,300}?[ ;])?[\w.-]{0,40}(?:sess|sid|auth)[\w.-]*+=([\w.%+/=-]{16,}+)",
    r"<password>([^\s<]{4,}+)</",
    r"sig=([\w%+/]{30,}+=*)",
)
_LABELS = (
    r"pass(?:word|wd|phrase|(?<=_pass))",
    r"pwd(?<=[_;]pwd)",
    r"secret(?:_key_base)?",
    r"token",
    r"key(?:(?<=apikey)|(?<=(?:secret|access|client|master)key)|(?<=(?:private|account)key)"
    r"|(?<=[_ -]key))",
)
# Words for a secret in the languages that code is most often written in.
_SURE_LABELS = (
    *("passw", "passphrase", "passcode", "pwd", "secret", "credential", "identified by"),
    *("creds", "zugangsdaten", "securestring"),
    *("kennwort", "geheim", "wachtwoord", "lösenord", "passord", "adgangskode", "salasana"),
    *("contraseña", "contrasena", "senha", "segredo", "mot de passe", "mot_de_passe", "motdepasse"),
    *("parola", "hasło", "haslo", "heslo", "jelszó", "jelszo", "lozinka", "şifre", "sifre"),
    *("пароль", "парола", "пароля", "секрет", "κωδικ", "סיסמ", "كلمة المرور", "كلمة السر"),
    *("رمز عبور", "पासवर्ड", "รหัสผ่าน", "mật khẩu", "kata sandi", "パスワード", "暗証番号"),
    *("シークレット", "秘密鍵", "密码", "密碼", "口令", "密钥", "秘钥", "金鑰", "비밀번호", "암호"),
)
# These often mean something else.
_OTHER_LABELS = (
    *("key", "token", "auth", "pass", "pw", "psk", "pin", "salt", "cookie", "mdp", "schlüssel"),
    *("clave", "chave", "chiave", "clé", "jeton", "klucz", "anahtar", "ключ", "токен", "令牌"),
    *("キー", "トークン", "토큰"),
)
_ASCII_LABELS = tuple(filter(str.isascii, _SURE_LABELS + _OTHER_LABELS))
_OTHER_LETTER = lazy_regex(r"[^\x00-\x7f\W]")
_MAKES_SURE = (
    r"(?:(?:api|access|private|master|signing|encryption|license|auth|app)[_ -]?key"
    r"|(?:api|access|auth|refresh|bot|bearer)[_ -]?token"
    r"|[_.]pass|(?:require|store|key)pass|[_.-]pw|psk|mdp)\Z"
)
_VALUE = (
    r"(?:\\*+[\"']|\*\*)?\]?"
    r"(?P<sign>(?:: ?str(?:ing)?)?[ \t]{0,40}+(?::=|=>|:\*\* |[:=])(?![=:])[ \t]{0,40}+"
    r"|(?P<prose>(?: (?:for|of|to|on|in|at)(?: [\w.@'`/-]{1,40}+){1,6}?)?(?: is:?| was|:) )| to | )"
    r"(?:(?P<quote>\\*+[\"'`])(?P<quoted>(?:(?!(?P=quote))(?:[^\n\\]|\\[^\nn]))++)"
    r"|(?P<bare>(?:[^\s\"'`\\,;&)\]}]|[,;&](?=\w)(?!\w++[=:]))++))"
)
_LABELLED = lazy_regexes(*(label + _VALUE for label in _LABELS))
_SECRET_KEY_NAME = (
    r"(?:api|secret|access|private|client|master|account|auth|app|signing|encryption|license"
    r"|service|role|subscription)[_ -]?key$"
)
_PLACEHOLDER = (
    r"(?i)^(?:[<{]|[\[(][a-z_ ]*+(?:\W|$)|[$%][a-z_{(]*+(?:\W|$)|(?-i:[~.]*/[a-z._-]+/)|https?:"
    r"|--|your|(?:my[_-]?)?(?:none|null|nil|true|false|undefined|str|string|required|optional"
    r"|pass(?:word|wd)?|pwd|test|token|secret|value|(?:api[_-]?)?key)\W*$)"
    r"|xxxx|\*\*\*|\.\.\.|\?\?|\$\{|\{\{|example|change_?me|placeholder|dummy|redacted|[_-]here$"
)
# The logins that local databases come with, and passwords that say that they are for tests.
_STOCK = (
    r"(?i)postgres(?:ql)?|mysql|mariadb|mongo(?:db)?|redis|rabbitmq|minio(?:admin|123)?|neo4j"
    r"|elastic|root|admin|guest|user|dev|local|docker"
    r"|(?:test|fake|sample|demo|dev|local|wrong|valid|invalid)?[_-]?"
    r"(?:p[a@]ss(?:w[o0]rd)?|secret|test(?:ing)?)[_-]?(?:1(?:2(?:3(?:4(?:56?)?)?)?)?)?!?"
)
_MESSAGE = r"^ |[ :.]$|(?i:password)|^[A-Z][a-z]+ "
_CODE = r"[A-Za-z_][\w.:]*+[(\[<].*|[A-Za-z_]\w*(?:(?:\??\.|->|::)[A-Za-z_]\w{0,30})+[.!:]?"
_IN_A_CALL = r"\w\([^()]*+$|(?:\n|\\n)[+-]?[ \t]++\w*+$"
_JUMBLE = r"\d[A-Za-z.]++\d|(?:[a-z][A-Z].{0,2}){5}(?<![a-z]{2})"
# 256-bit, base64-encoded, prod/db/v2, 1Password
_DESCRIPTION = r"(?:[\d.-]+[a-z-]*|[a-zA-Z]+\d+-[a-z]+|[a-z]+(?:/[a-z\d_.-]+)+|1Password)\W?"
_NAMED = r"[a-z_-]+(?:123)?"
_NAME = r"_*[A-Za-z]+\d{0,3}(?:[_.-][A-Za-z]+\d{0,3})+|(?:[A-Z]?[a-z]{2,}+){2,}+"


def redact(text: str) -> str:
    """The text with each secret replaced by `[redacted]`."""
    # Removing one secret can uncover the start of another.
    while spans := list(_secrets(text)):
        text = replace(text, spans)
    return text


def replace(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """The text with `[redacted]` in place of these spans, which may overlap."""
    kept: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start >= position:
            kept += text[position:start], REDACTED
        position = max(position, end)
    return "".join(kept) + text[position:]


def labels(text: str) -> Iterator[tuple[int, int, bool]]:
    """Where each word for a secret starts and ends, and whether it surely means one."""
    lower = text.replace("İ", "i").lower()  # İ alone would change the length.
    is_plain = text.isascii() or not _OTHER_LETTER.search(lower)
    for label in _ASCII_LABELS if is_plain else _SURE_LABELS + _OTHER_LABELS:
        start = lower.find(label)
        while start >= 0:
            end = start + len(label)
            if label in _SURE_LABELS:
                yield start, end, True
            elif not (label.isascii() and text[end : end + 1].islower()):  # keyboard, author
                name = lower[max(0, start - 12) : end]
                is_variable = text[start:end] == "TOKEN" and not text[end : end + 1].isalpha()
                yield start, end, is_variable or bool(re.search(_MAKES_SURE, name))
            start = lower.find(label, end)


def without_private(text: str) -> str:
    """The text without its `<private>` sections. One that is never closed runs to the end."""
    kept, position, depth = [], 0, 0
    for tag in re.finditer(r"<(/?)(?i:private)>", text):
        if not tag[1]:
            if not depth:
                kept.append(text[position : tag.start()])
            depth += 1
        elif depth:
            depth -= 1
            position = tag.end()
    return "".join(kept) + ("" if depth else text[position:])


def _secrets(text: str) -> Spans:
    plain = text.encode("ascii", "replace")  # one byte for each character, so offsets carry over
    lower = plain.lower().decode()
    long_words = list(_LONG_WORD.finditer(plain.translate(_WORDS_AS_W)))
    for word in long_words:
        for token in _VENDOR_TOKEN.finditer(text, *word.span()):
            if not re.search(r"(?i)[_-]your[_-]", token[0]):
                yield token.span()
    if "private key" in lower:
        yield from _private_keys(lower)
    for pattern in _IN_CONTEXT:
        for found in pattern.finditer(lower):
            if not _is_placeholder(text[slice(*found.span(1))]) and not _is_local(found):
                yield found.span(1)
    for pattern in _LABELLED:
        yield from _labelled(pattern, text, lower)
    for word in long_words:
        yield from _random_after_label(text, *word.span())


def _is_local(login: re.Match[str]) -> bool:
    """Whether a login is like shop:shop@localhost, which guards nothing."""
    user = re.match(r"://([\w-]+):", login[0])
    host = login.string[login.end() : login.end() + 30]
    is_here = re.match(r"(?:localhost|127\.0\.0\.1|\[::1\]|[a-z_-]+)(?![\w.-])", host)
    return bool(
        user and is_here and login[1].startswith(user[1]) and re.fullmatch(_NAMED, login[1])
    )


def _random_after_label(text: str, start: int, end: int) -> Spans:
    for first, last in random_literals(text[start:end]):
        before = text[max(0, start + first - 40) : start + first]
        value = text[start + first : start + last]
        is_mixed = value not in (value.lower(), value.upper())
        if len(value) >= 16 and is_mixed and any(is_sure for *_, is_sure in labels(before)):
            yield start + first, start + last


def _private_keys(lower: str) -> Spans:
    for block in re.finditer(_PRIVATE_KEY, lower):
        yield block.span()
    # A diff or an excerpt may hold the end of a key without its beginning.
    previous = 0
    for end in re.finditer(_KEY_END, lower):
        if tail := re.match(_KEY_TAIL_BACKWARDS, lower[previous : end.start()][::-1]):
            start = end.start() - tail.end()
            yield start + (lower[start - 1 : start] == "\\"), end.end()
        previous = end.end()


def _labelled(pattern: re.Pattern[str], text: str, lower: str) -> Spans:
    position = 0
    while found := pattern.search(lower, position):
        # A harmless value can hold another label, as in `the token ?token=...`.
        position = max(found.start("sign"), found.end() - 200)
        span = found.span("quoted" if found["quote"] else "bare")
        before = text[max(0, found.start() - 40) : found.start("sign")].rstrip("\\\"']")
        name = re.split(r"\\[nrt]|[^\w-](?!(?i:key)$)", before)[-1]
        value = text[slice(*span)]
        sign = " is " if found["prose"] else found["sign"]
        if sign == "=" and re.search(_IN_A_CALL, text[max(0, found.start() - 200) : found.start()]):
            sign = " = " if name.islower() else sign  # a keyword argument is an assignment
        if _is_secret(name, sign, value, quoted=bool(found["quote"])):
            position = found.end()
            yield span


def _is_secret(name: str, sign: str, value: str, *, quoted: bool) -> bool:
    """Whether the value given to a name such as `api_key` is a secret rather than code or prose."""
    label = name.lower()
    is_password = "pass" in label or label.endswith("pwd")
    is_flag = name.startswith("--") and not name.startswith("--no-")
    is_variable = name.isupper() and sign in ("=", ": ")
    is_jumble = bool(re.search(_JUMBLE, value[:64]))
    # token=abc, TOKEN=<token>, RESET_PASSWORD = "reset-password"
    too_short = len(value) < (4 if is_password else 8)
    if too_short or _is_placeholder(value) or _letters(value) in _letters(name):
        return False
    # token = get_token(), password = settings.password2
    if not quoted and re.fullmatch(_CODE, value) and not (is_jumble and "(" not in value):
        return False
    is_name = bool(re.fullmatch(_NAME, value))
    is_word = bool(re.fullmatch(r"(?!.*(?:pass|pw|secret|hash))[a-z]{6,}+\.?", value))
    looks_random = is_jumble or bool(re.search(r"\d|\w[!@#$%^*]", value) and not is_name)
    if label.endswith("key") and not re.search(_SECRET_KEY_NAME, label):
        # STRIPE_KEY=a1B2c3D4, but not cache_key="user:12345678"
        is_mixed = value not in (value.lower(), value.upper())
        return name.isupper() and "PUBLIC" not in name and is_jumble and is_mixed
    in_prose = sign in (" is ", " to ") or (sign == " " and not is_flag)
    if " " in value:
        # password = 'correct horse battery', but not password: "Must be longer."
        return is_password and not in_prose and not re.search(_MESSAGE, value)
    if in_prose:
        if is_password and quoted and is_word:  # log in with the password `swordfish`
            return True
        if re.fullmatch(_DESCRIPTION, value) and not is_jumble:  # the token is base64-encoded
            return False
        if sign == " is ":  # the password for staging is hunter2
            return looks_random
        # use the token 9f8e7d6c5b4a3928, but not: the token sha256sum
        is_plain = bool(re.fullmatch(r"[\w!@#$%^*+/=-]++\.?", value))
        if is_password:
            return is_plain and (is_jumble or (quoted and looks_random))
        return is_plain and is_jumble and len(value) >= 16
    if quoted:
        # secret = "swordfish", but not secret = "secret_name" or token = "identifier"
        return is_password or looks_random or is_variable or (label != "token" and not is_name)
    if is_variable:
        # DB_PASSWORD=swordfish, but not DB_PASSWORD=OTHER_VARIABLE
        is_constant = re.fullmatch(r"[A-Z_]{1,15}|[A-Z]+_[A-Z_]+|[A-Z][a-z]{1,6}", value)
        return looks_random or not is_constant
    if is_flag and not re.match(rf"{_WORD_AFTER_FLAG}\b", value):
        # --password swordfish, but not --password PASSWD
        return looks_random or (is_password and not value.isupper())
    # token: 9f8e7d6c or password=swordfish, but not password = entered
    return looks_random or (is_password and sign == "=" and is_word)


def _letters(text: str) -> str:
    """The text without case or joints, so `RESET_PASSWORD = "reset-password"` names itself."""
    return re.sub("[_-]", "", text.lower())


def _is_placeholder(value: str) -> bool:
    # Only the start: in a long random value, `xxxx` could turn up by chance.
    return bool(re.search(_PLACEHOLDER, value[:32]) or re.fullmatch(_STOCK, value))
