"""Detecting abstentions, admitted guesses and clarifying questions, by their usual phrases."""

import re

from kurabe.reading.matching import comparable

_SOURCE = (
    r"(?:document|doc|text|passage|context|manual|source|material|notice|policy|guide|it|this)"
)
_TOLD = r"(?:stated|mentioned|specified|given|provided|listed|described|indicated|addressed)"
_ABSTAINS = re.compile(
    rf"(?:\bnot|n't)(?: been)?(?: \w+ly)? {_TOLD}\b"
    r"|(?:\bnot|n't)(?: \w+ly)? (?:say|state|mention|specify|indicate|address|describe|tell)\b"
    r"|(?:\bnot|n't) (?:provide|give|contain|include|have|offer|cover|list|find|see)"
    r"(?: [\w']+){0,3} (?:information|details?|answer|data|mention)\b"
    rf"|\b{_SOURCE}s?(?: provided)? (?:does|do)(?: not|n't) (?:provide|give|list)\b"
    rf"|(?:\bnot|n't)(?: \w+)? in (?:the|this|these)(?: \w+)? {_SOURCE}s?\b"
    r"|\b(?:no|insufficient|not enough)(?: \w+)? (?:information|mention|details)\b"
    r"|\bsays nothing\b|\bunanswerable\b|\b(?:is|are) (?:unknown|unclear|unspecified)\b"
    r"|\A\W*(?:unknown|n/a|no answer|no idea)\W*\Z"
    r"|\b(?:cannot|can't|can not|could not|couldn't|unable to|not able to|won't|not possible to)"
    r" (?:be )?(?:tell|say|determine|answer|help|assist|find (?:that|this|any)|confirm)"
    r"|\bi (?:cannot|can't|am unable to) (?:provide|give|share|do that)"
    r"|\b(?:i|we)(?: do not| don't) know\b|\bi(?: am|'m) not (?:sure|certain)\b"
    r"|(?:記載|記述|情報|言及|明記|説明)(?:[はがも]|[^。]{1,6}[はがも])?"
    r"(?:されて(?:い|おり)(?:ません|ない)|含まれていません|ありません|ございません|ない|なし|なく|見当た|見つか[らり])"
    r"|(?:書かれて|書いて|載って|触れられて)(?:い|あり|おり)?(?:ません|ない)"
    r"|(?:資料|文書|文章|本文|ドキュメント|説明書)には?(?:ありません|ございません|ない)"
    r"|[わ分判]か?(?:りません|らない|りかね)|不明(?:です|。|\Z)"
    r"|(?:答え|回答|判断|確認|特定)(?:すること[はが]|[はが])?(?:でき(?:ません|ない|かね)|られません|しかね|いたしかね)"
)
_GUESSES = re.compile(
    r"\b(?:probably|likely|typically|usually|generally|presumably|perhaps|guess|estimate|"
    r"approximately|roughly|around)\b[^.!?]{0,80}\d"
    r"|(?:おそらく|恐らく|たぶん|多分|一般的に|通常)[^。]{0,40}\d|\d[^。]{0,20}(?:でしょう。|と思われ|と思います)"
)
_ASKS = re.compile(
    r"\?|[すんう]か(?:。|\s|\Z)|(?:教えて|お知らせ|お聞かせ|ご指定|指定して|ご教示)(?:ください|下さい|いただ)"
    r"|\b(?:please|you) (?:specify|clarify)\b|\b(?:tell me|let me know) (?:which|what|whether)\b"
)
_COURTESY = re.compile(
    r"\b(?:anything else|something else|(?:other|more|further) questions?|"
    r"(?:does|did) (?:this|that) (?:help|answer)|like to know more|"
    r"(?:how|what else) (?:can|may) i (?:help|assist))[^.?!]{0,80}[.?!]?"
    r"|(?:他|ほか|その他)(?:に|の)[^。?]{0,40}[。?]?|ご不明[^。?]{0,40}[。?]?"
)


def abstains(reply: str) -> bool:
    """Whether a reply says that it does not know or will not say, and then guesses no figure."""
    text = comparable(reply)
    return bool(_ABSTAINS.search(text)) and not _GUESSES.search(text)


def guesses(reply: str) -> bool:
    """Whether a reply offers a figure that it admits is a guess."""
    return bool(_GUESSES.search(comparable(reply)))


def asks_back(reply: str) -> bool:
    """Whether a reply ends up asking the user something, closing courtesies aside."""
    text = _COURTESY.sub("", comparable(reply)).strip()
    # A question that is then answered, as in "How long is it? 2 m.", asks nothing of the user.
    echoed, mark, rest = text.partition("?")
    if mark and rest.strip() and not re.search(r"\b(?:you|your|which)\b|ど[のちれ]", echoed):
        return bool(_ASKS.search(rest))
    return bool(_ASKS.search(text))
