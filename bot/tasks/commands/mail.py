"""Finds the earlier message in a comment that was sent by email.

Many clients quote with no `>` marks, under a header in the sender's language. The parsers on PyPI know a few languages
each, so headers are also recognised by their shape, and the quote by the footer of GitHub's notification.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

# Only the ends of a longer line are searched.
_LONGEST_HEADER = 300
# GitHub cuts a comment at 65,536 characters, and so may have cut the footer off.
_MAYBE_CUT = 60_000
_MARKED = re.compile(r"\s*>")
_FOOTER = re.compile(
    r"reply\s+to\s+this\s+email\s+directly|you\s+are\s+receiving\s+this\s+because|^\W*Message ID: *[<*]", re.IGNORECASE
)
# GitHub masks the addresses in a comment that came by email.
_ADDRESS = r"(?:\*@\*|(?<!\bgit)(?<=\w)@[\w-]+\.[a-z])"
_WROTE = (
    "(?:wrote|writes)(?= ?:)|schrieb|[ée]crit|escribi[óo]|escreveu|scritto|schreef|geschreven|skrev|kirjoitti"
    "|napisał|pisze|napsal|írta|yazdı|scris|έγραψε|написал|пишет|пише|đã viết|menulis|כתב|كتب"
)
_FROM = (
    "from|von|de|da|van|från|fra|od|lähettäjä|feladó|kimden|de la|από|от|від|từ|dari|מאת|من"
    "|发件人|寄件者|差出人|送信者|보낸 ?사람"
)
_HEADERS = (
    # Outlook's rule, and "-----Original Message-----" or "---- Forwarded message ----" in any language.
    r"^_{8,}$|^[-=—]{2,} ?[^\W\d_].*[-=—]{2,}$",
    r"^(?:begin )?(?:forwarded|original) message\W*$",
    # "From: ...", by its word or by the address after it.
    rf"^[*_| ]*(?:{_FROM})[*_ ]*[:：|]|^[^:：]{{1,25}}[:：].*{_ADDRESS}",
    # "On DATE, NAME <ADDRESS> wrote:", by its verb, its address or its date. It may be wrapped.
    rf"(?:\b(?:{_WROTE})\b|写道|寫道|書きました|작성).{{0,80}}[:：]$",
    rf"{_ADDRESS}.*[:：>\]]$|\*@\*|@(?:\w*reply\.)github\.com|notifications@",
    r"^(?=.*\d:\d\d)(?=.*(?:\b20\d\d|\d[./]\d+[./]\d)).*[:：]$",
    # The subject and the first line of GitHub's notification.
    r"[:：] ?\[[\w.-]+/[\w.-]+\] |^\S+ left a comment \(|^\S+ \w+(?: changes)?(?: on)? this pull request\.$",
)
_HEADER = re.compile("|".join(_HEADERS), re.IGNORECASE)
_FIELD = re.compile(r"[^:：]{1,25}[:：]\s*\S")
_DATE = re.compile(r"\b20\d\d.*\d:\d\d")


@dataclass(frozen=True)
class MailQuote:
    """Lines from `start` on may be someone else's. Those in `certain` are: they lie between a header and the footer."""

    start: int
    certain: range = range(0)


def find_mail_quote(lines: Sequence[str], fenced: Collection[int], searched: int) -> MailQuote:
    """Return where a quote without `>` marks begins. Headers count in the first `searched` lines, outside `fenced`."""
    plain = [None if _MARKED.match(line) else " ".join(line.replace("\ufeff", "").split()) for line in lines]
    footer = max((index for index, line in enumerate(plain) if line and _FOOTER.search(line)), default=None)
    trusts_marks = footer is None and sum(map(len, lines)) + len(lines) < _MAYBE_CUT
    for index in range(min(len(lines) if footer is None else footer, searched)):
        if index not in fenced and _is_header(plain, index) and not (trusts_marks and _introduces_marks(plain, index)):
            return MailQuote(index, range(index, footer or index))
    # A footer with no header above it: nothing shows where the sender's own words end.
    return MailQuote(len(lines) if footer is None else 0)


def _is_header(plain: Sequence[str | None], index: int) -> bool:
    line = plain[index] or ""
    if len(line) > _LONGEST_HEADER:
        line = line[: _LONGEST_HEADER // 2] + line[-_LONGEST_HEADER // 2 :]
    fields = [field[:_LONGEST_HEADER] for field in plain[index : index + 3] if field and _FIELD.match(field)]
    return bool(_HEADER.search(line)) or (len(fields) == 3 and any(map(_DATE.search, fields)))


def _introduces_marks(plain: Sequence[str | None], index: int) -> bool:
    """Return whether this line, which may wrap once, ends in a colon and is followed by a quote with `>` marks."""
    for end in (index, index + 1):
        if end < len(plain) and (plain[end] or "").endswith((":", "：")):
            return next((line for line in plain[end + 1 : end + 5] if line != ""), "") is None
    return False
