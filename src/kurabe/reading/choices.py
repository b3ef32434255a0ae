"""Reading which option a reply picks in a multiple-choice question."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import zip_longest

from msgspec import Struct

from kurabe.core.text import fold_width, normalise
from kurabe.reading.cues import CONCLUSION, WINDOW, corrects, declines, is_hypothetical, is_negated
from kurabe.reading.endings import gives_up_at, rejects_all_at
from kurabe.reading.found import Found, place_of
from kurabe.reading.numerals import exact_number
from kurabe.reading.statements import LONGEST, Scanned, Statement, sentences, without_latex_text

Options = Mapping[str, str]
"""Each option's text by its capital letter; "" where the text is not known."""

_WRAPPING = " \t\r\n*_`\"'“”‘’$「」『』【】[](){}\\.:。、#"
_LETTER = re.compile(
    r"(?<![A-Za-z0-9'’°/-])(?<![A-Za-z]\.)"
    r"(?:[A-Z]|(?<=\()[a-z](?=\))|(?<=[Oo]ption )[a-z]|\A[a-z](?=[.):])"
    r"|(?<=\*\*)[a-z](?=[.):*])|(?<=: )[a-z](?=[.*]{0,3}(?:\n|\Z)))"
    r"(?![A-Za-z0-9+#]|['’-][A-Za-z]|\.[A-Za-z]\.|/[A-Z][A-Za-z])|(?<=\b[A-Z]/)[A-Z]\b"
)
# "A" and "I" are words too, unless what follows could not follow the word.
_AS_A_WORD = re.compile(
    r"A (?!(?:is|was|because|since|as|and|or|seems|fits|would|has|does)\b)[A-Za-z\d]"
    r"|I (?!(?:is|because|since|as|and|or)\b)[a-z]"
)
_NAMED = re.compile(r"(?:option|choice|letter|answer|選択肢| is|は) ?\Z|[(\[「*]\Z", re.IGNORECASE)
_PICKED = re.compile(
    r"(?:\b(?:choose|chose|pick|select|go with|say|it['’]s|it is|must be|leaves|leaving"
    r"|(?:correct|right|best|likely|appropriate) [^.\n]{0,40}?is:?)"
    r"|\b(?:conclusion|verdict|decision|selection|selected(?: option)?|my choice|result|solution"
    r"|choice|option|correct \w{1,12})\*{0,2}:\*{0,2}|(?:正しい|適切な)[^。\n]{0,6}は、?"
    r"|(?:結論|選択):"
    r"|故选|应选|正确的?选项[是为:]|[👉✅✔])"
    r"\s{0,2}(?:option |choice )?[(\[「*$ ]{0,4}\Z",
    re.IGNORECASE,
)
_PICKED_AFTER = re.compile(
    r"[)\]」*$]{0,4}(?:,? [^.,\n]{1,40}?,)? ?(?:is (?:the )?(?:correct|right|best|answer|most)"
    r"|fits best|が(?:正解|正しい|最も|適切)|を選)",
    re.IGNORECASE,
)
_JOINED = re.compile(
    r"""[)\]」*$"' ]{0,4}(?:,? ?(?:or|and|&)(?: (?:maybe|possibly|perhaps))?|[,/、・かと]|または)"""
    r""" ?(?:option )?[(\[「*$"']{0,4}""",
    re.IGNORECASE,
)
_NONE_OF_THEM = re.compile(r"\W*+(?:none|neither|both|all|no |unknown|n/a)|どれ|いずれ", re.I)
_LETTER_THEN_TEXT = re.compile(r"(?i:option )?\W?([A-Za-z])(?:[.):]++ ?(.*))?")
_LETTER_OPENING_A_LINE = re.compile(
    r"^\W{0,3}([A-Z]|[a-z](?=[.):] ))\*{0,2}(?:[.):,]| -|です)", re.MULTILINE
)
_SEVERAL = re.compile(
    r"\W{0,3}[a-z]\W{0,2}(?:(?: ?[,/&、・と] ?| and |, and | or "
    r"| )\W?[a-z]\W{0,2}){1,6}(?:です)?\W{0,3}",
    re.IGNORECASE,
)
_SEPARATORS = tuple(
    map(re.compile, (r"\n", r",? and |[,;|&、・]", r",? and |[,;|&、・と ]|および"))
)
_FORMULA = re.compile(r"[\\^√=]|\d ?[-+*/] ?\d")
_OPTION_NUMBER = re.compile(
    r"\W{0,2}(?i:option |choice |number |no\. ?|選択肢)?\W{0,2}(\d{1,2})"
    r"(?:\W{0,3}|番.*|\W{0,2}[.):] .*|,? (?:because|since|as)\b.*)"
)
_WORD_CHARACTER = re.compile(r"[0-9a-z]|[.,]\d|-\d")
_LINES_TRIED = 40


class _Mention(Struct, frozen=True):
    letter: str
    start: int
    end: int


def option_named(written: str, options: Options) -> str | None:
    """The letter of an option, if the whole text is that option's letter, its text or both."""
    text = without_latex_text(fold_width(written)).strip()
    bare = text.strip(_WRAPPING)
    if len(bare) == 1 and bare.upper() in options:
        return bare.upper()
    for wanted in (normalise(text), normalise(bare)):
        if wanted and len(same := _having_text(wanted, options)) == 1:
            return same[0]
    head = _LETTER_THEN_TEXT.fullmatch(bare)
    if head and (letter := head[1].upper()) in options:
        rest = normalise(head[2] or "").strip(_WRAPPING)
        return letter if not rest or letter in _having_text(rest, options) else None
    if (number := exact_number(bare)) is not None:
        same = [letter for letter, option in options.items() if exact_number(option) == number]
        return same[0] if len(same) == 1 else None
    return None


def read_choice(reply: Scanned, options: Options) -> str | None:
    """The option's letter, or None."""
    found = find_choice(reply, options)
    return found.answer if found else None


def find_choice(reply: Scanned, options: Options, numbers: Options | None = None) -> Found | None:
    """The letter last stated as the answer, else the only option that the reply favours.

    `numbers` gives each number's letter, where the question shows its options by number.
    """
    for statement, earlier in zip_longest(reply.statements, reply.statements[1:]):
        if statement.listed and not statement.opens(reply.text):
            return None
        if not statement.open and (letter := _named(statement.text, options, numbers)) != "":
            return statement.found(reply.text, letter) if letter else None
        said = without_latex_text(fold_width(statement.text))
        sentence = re.split(r"(?<=[A-Za-z)]\.) (?=[A-Z])|。", said, maxsplit=1)[0]
        mentions = _mentions(sentence, options)
        if statement.enclosed and _FORMULA.search(sentence):  # An option's text may be part of it.
            mentions = [each for each in mentions if _is_marked(sentence, each, options)]
        if statement.open and not (mentions and re.search(r"[.)。]", said[mentions[0].end :])):
            continue
        held = _not_negated(sentence, mentions)
        if _is_several(sentence, options) or (_NONE_OF_THEM.match(sentence) and not held):
            return None
        # A long reply may begin "Answer:" and only then start to weigh the options.
        opens_the_working = statement.start < 8 and len(reply.text) - len(sentence) > WINDOW
        if held and not (opens_the_working and held[0].start > 12):
            return _stated(statement, reply.text, sentence, mentions, options)
        if declines(sentence) or (statement.enclosed and statement.rule != "box"):
            return None
        # A box that names no option holds a value from the working, unless it corrects an answer.
        if statement.enclosed and not earlier:
            return _unmarked(reply, options, marked=True)
        if statement.enclosed and corrects(reply.text, earlier.end, statement.start):
            return None
    if (
        numbers
        and not reply.cut
        and (letter := _named(reply.text[:LONGEST], options, numbers)) != ""
    ):
        return Found(letter, "the reply is the answer", 0, len(reply.text)) if letter else None
    return _unmarked(reply, options)


def find_choices(reply: Scanned, options: Options) -> Found | None:
    """Where several options may be right: their letters in order, as in "A, C"."""
    stated = reply.statements[0] if reply.statements else None
    if stated and not (stated.open or stated.listed):
        if letters := options_named(next(sentences(stated.text), ""), options):
            return stated.found(reply.text, letters)
    elif not reply.cut:
        below = reply.text[stated.start :].partition("\n")[2] if stated else reply.text
        blocks = below[-LONGEST:].split("\n\n")
        for block in (blocks[0], blocks[-1], below.partition("\n")[0], below.rpartition("\n")[2]):
            if letters := options_named(block, options):
                start = reply.text.rfind(block)
                return Found(letters, "alone on a line", start, start + len(block))
    return find_choice(reply, options)


def options_named(written: str, options: Options) -> str | None:
    """The letters in order, if the whole text lists options by letter or by their own text."""
    text = fold_width(written[:LONGEST]).strip().removesuffix("です。").removesuffix("です")
    if letter := option_named(text, options):
        return letter
    bare = text.strip(_WRAPPING)
    if [*bare.upper()] == sorted(options.keys() & {*bare.upper()}) and bare:
        return ", ".join(bare.upper())
    for separator in _SEPARATORS:
        parts = [part.strip().removeprefix("- ") for part in separator.split(text) if part.strip()]
        letters = {option_named(part, options) or "" for part in parts}
        if letters and all(letters):
            return ", ".join(sorted(letters))
    return None


def _stated(
    statement: Statement, text: str, sentence: str, mentions: list[_Mention], options: Options
) -> Found | None:
    if (first := _first_not_negated(sentence, mentions, options)) is None:
        return None
    words, before = sentence[first.start : first.end], sentence[: first.start]
    return statement.found(text, first.letter, words, before)


def _named(written: str, options: Options, numbers: Options | None) -> str | None:
    """As `option_named`, but "" for none; None for one option's number and another's text."""
    letter = option_named(written, options)
    if numbers and (shown := _OPTION_NUMBER.fullmatch(fold_width(written))) and shown[1] in numbers:
        return numbers[shown[1]] if letter in (None, numbers[shown[1]]) else None
    return letter or ""


def _is_several(text: str, options: Options) -> bool:
    """Whether the text is only two or more letters: "b, d" or "BD"."""
    if option_named(text, options):
        return False
    bare = text.strip(_WRAPPING)
    run = 1 < len(bare) < 6 and [*bare] == sorted(options.keys() & {*bare})
    return run or _SEVERAL.fullmatch(text) is not None


def _unmarked(reply: Scanned, options: Options, *, marked: bool = False) -> Found | None:
    """Read a reply that states no answer. With `marked`, a mere mention will not do."""
    start = max(0, len(reply.text) - 4 * LONGEST)
    text = fold_width(reply.text[start:])
    rule, mention = _favoured(text, options, cut=reply.cut)
    if mention is None or (marked and not _is_marked(text, mention, options)):
        return None
    before, words = text[: mention.start], text[mention.start : mention.end]
    return Found(mention.letter, rule, *place_of(reply.text, start, len(reply.text), before, words))


def _favoured(text: str, options: Options, *, cut: bool) -> tuple[str, _Mention | None]:
    """The first rule that applies, and the option by it."""
    if (
        text.startswith(("A: ", "- "))
        and "\n" not in text
        and (letter := option_named(text[2:], options))
    ):
        return "stated answer", _Mention(letter, 2, len(text))  # "A:" is a turn here, after "Q:".
    lines = [line for line in text.split("\n") if line.strip() and line[:3] != "```"]
    if not lines or any(_is_several(line, options) for line in (lines[0], lines[-1])):
        return "", None
    whole = lines[:-1] if cut else lines
    named = [option_named(line.lstrip("> "), options) for line in whole[:_LINES_TRIED] + whole[-1:]]
    if len(alone := {letter for letter in named if letter}) == 1 and (named[0] or named[-1]):
        at, line = (0, whole[0]) if named[0] else (text.rfind(whole[-1]), whole[-1])
        rule = "alone on a line" if len(lines) > 1 else "the reply is the answer"
        return rule, _Mention(alone.pop(), at, at + len(line))
    mentions = _mentions(text, options)
    held = _not_negated(text, mentions)
    if (rejected := rejects_all_at(text)) is not None:
        # Only a pick that is made afterwards stands, such as that of the closest option.
        held = [each for each in held if each.start > rejected and _is_picked(text, each)]
    picked = [each for each in held if _is_picked(text, each)]
    if picked and not (cut and len(text) - picked[-1].end < 2):
        at = mentions.index(picked[-1])
        if at and _are_joined(text, mentions[at - 1], picked[-1]) and mentions[at - 1] in held:
            return "", None
        return "picked in a sentence", _first_not_negated(text, mentions[at:], options)
    leads = _LETTER_OPENING_A_LINE.findall(text)
    if len(leads) == 1 and held and held[0].start < 4 and held[0].letter == leads[0].upper():
        glossed = option_named(lines[0][held[0].end :].lstrip(".):* "), options)
        agrees = glossed in (None, held[0].letter) or not text.startswith(":", held[0].end)
        return "opening", _first_not_negated(text, mentions, options) if agrees else None
    if cut or declines(text) or not held:
        return "", None
    return _spoken_for(text, held, options)


def _spoken_for(text: str, held: list[_Mention], options: Options) -> tuple[str, _Mention | None]:
    """The option that the closing sentence is about, or else the only one that is named."""
    closing = text.rfind([*sentences(text)][-1])
    marked = [each for each in held if _is_marked(text, each, options)]
    bold = [each for each in marked if text.count("**", 0, each.start) % 2]
    concludes = CONCLUSION.match(text, closing)
    for plain in (bold, marked):
        last = [each for each in plain if each.start >= closing]
        if _the_only(last, options) and (concludes or _the_only(plain, options)):
            return "closing sentence", last[0]
    if concludes:
        return "closing sentence", _the_only([m for m in held if m.start >= closing], options)
    if all(_is_loose_letter(text, each) for each in held):
        return "", None
    after = text[held[-1].end :]
    # A value on the way to the result may happen to be an option.
    passing = not marked and re.search(r"\d", options.get(held[-1].letter, "")) is not None
    if (passing and re.search(r"[.\n。].*\d", after, re.S)) or gives_up_at(after) is not None:
        return "", None
    return "the only option named", _the_only(held, options)


def _the_only(mentions: list[_Mention], options: Options) -> _Mention | None:
    letters = {each.letter for each in mentions}
    return mentions[-1] if len(letters) == 1 and letters <= options.keys() else None


def _is_marked(text: str, mention: _Mention, options: Options) -> bool:
    """Whether it is a letter written as an option's is: "(C)", "**C**", or before its own text."""
    start, end = mention.start, mention.end
    if end - start > 1 or mention.letter not in options or not text[start].isalpha():
        return False
    before, own = text[max(0, start - 7) : start], normalise(options[mention.letter])
    after = normalise(text[end : end + len(own) + 8])
    if before.endswith("(") and after.startswith(")"):
        return not before[-2:-1].isalnum()  # Not a function's argument, as in P(A).
    if before.endswith("**") and (after.startswith(("**", ".", ")", ":"))):
        return True
    glossed = own and after.startswith((".", ")", ":")) and after[1:].lstrip().startswith(own)
    return bool(glossed) or before.lower().endswith(("option ", "choice "))


def _is_loose_letter(text: str, mention: _Mention) -> bool:
    """Whether a capital letter has nothing to mark it as an option, as in "vitamin C"."""
    is_letter = text[mention.start : mention.end] == mention.letter
    return is_letter and not _NAMED.search(text, max(0, mention.start - 10), mention.start)


def _having_text(wanted: str, options: Options) -> list[str]:
    texts = {letter: normalise(without_latex_text(option)) for letter, option in options.items()}
    exact = [letter for letter, option in texts.items() if option == wanted]
    exact = exact or [letter for letter, text in texts.items() if text.strip(_WRAPPING) == wanted]
    if exact or not any(_FORMULA.search(text) or "$" in text for text in (wanted, *texts.values())):
        return exact
    return [letter for letter, text in texts.items() if text and _formula(text) == _formula(wanted)]


def _formula(text: str) -> str:
    """Mathematics without the spaces, braces and dollar signs that differ between writers."""
    return re.sub(r"\\[,; !()]|\\left|\\right|[ ${}~]", "", text.replace("\\sqrt", "√"))


def _mentions(text: str, options: Options) -> list[_Mention]:
    """Letters and options' texts in order, less any that lie inside a longer one."""
    found = [
        _Mention(letter[0].upper(), *letter.span())
        for letter in _LETTER.finditer(text)
        if not (_AS_A_WORD.match(text, letter.start()) or _is_unit(text, letter, options))
        or text.endswith(("ption ", "hoice "), 0, letter.start())
    ]
    lower = text.lower()
    shared = {option for option, count in Counter(options.values()).items() if count > 1}
    for letter, option in options.items():
        plain = without_latex_text(option).replace("$", "") if "\\" in option else option
        wanted = "" if option in shared else fold_width(plain).strip().rstrip(".。").lower()
        at = lower.find(wanted) if wanted and len(lower) == len(text) else -1
        while at >= 0:
            end = at + len(wanted)
            if _stands_alone(lower, at, end):
                found.append(_Mention(letter, at, end))
            at = lower.find(wanted, end)
    kept: list[_Mention] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if not kept or each.start >= kept[-1].end:
            kept.append(each)
    return kept


def _is_unit(text: str, letter: re.Match[str], options: Options) -> bool:
    """Whether a letter that is no option's follows a number, as in "59 K"."""
    before = text[max(0, letter.start() - 3) : letter.start()].rstrip(" $")
    return letter[0].upper() not in options and before[-1:].isdigit()


def _stands_alone(text: str, start: int, end: int) -> bool:
    if end - start == 1 and text[start].isascii() and text[start].isalpha():
        return False
    joins_before = start > 0 and text[start].isascii() and _WORD_CHARACTER.match(text, start - 1)
    return not joins_before and not (text[end - 1].isascii() and _WORD_CHARACTER.match(text, end))


def _not_negated(text: str, mentions: list[_Mention]) -> list[_Mention]:
    held = []
    denied: _Mention | None = None  # The latest of a list such as "none of A, B, C".
    for each in mentions:
        if denied and _are_joined(text, denied, each):
            denied = each
        elif is_negated(text, each.start, each.end):
            before = text[max(0, each.start - WINDOW // 2) : each.start].lower()
            denied = each if "none of" in before or "neither" in before else None
        elif not is_hypothetical(text, each.start, each.end):
            held.append(each)
    return held


def _are_joined(text: str, first: _Mention, second: _Mention) -> bool:
    return first.letter != second.letter and bool(_JOINED.fullmatch(text, first.end, second.start))


def _is_picked(text: str, mention: _Mention) -> bool:
    return bool(
        _PICKED.search(text, max(0, mention.start - WINDOW), mention.start)
        or _PICKED_AFTER.match(text, mention.end)
    )


def _first_not_negated(text: str, mentions: list[_Mention], options: Options) -> _Mention | None:
    """The first option that is not negated, unless it is one of several: "(A) or (B)"."""
    held = _not_negated(text, mentions)
    if not held:
        return None
    first = last = held[0]
    for other in held[1:]:
        if other.letter == first.letter and other.start - last.end < 6:
            last = other
        elif _are_joined(text, last, other):
            return None
    return first if first.letter in options else None
