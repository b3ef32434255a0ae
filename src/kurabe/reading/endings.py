"""How a reply may end other than in its answer: with a sign-off, or by giving up."""

import re

_TAIL = 800
_MOST_SENTENCES = 8
_BREAK = re.compile(r"\n\s*+|(?<=[。！？])(?![*_)）」])|(?:[.!?][*_`\"'”)$]{0,3}+|\*\*) ++(?=\D)")
# Words after the first are matched in lower case only, which tells them from a title.
_PLEASANTRY = re.compile(
    r"\b(?:(?i:let) (?:me|us) know|(?i:feel) free|(?i:do not|don['’]t) hesitate|(?i:just) ask"
    r"|(?i:hope|hopefully,?|trust) (?:this|that|it|these|my|the above|you|I)\b"
    r"|(?i:happy|glad|here) (?:to (?:help|assist|explain|clarify)|I could)"
    r"|(?i:thanks|thank you) for (?:asking|your|the question|reading)|(?i:you)['’]re welcome"
    r"|(?i:if) you(?: have| need| want|['’]d like| would like| wish)\b[^.]{0,120}"
    r"(?:\b(?:I can|I['’]ll|I['’]d|I['’]m|ask|tell me|reach out|say so)\b|questions?\b)"
    r"|I can also\b|(?i:ask) (?:me )?(?:away|if|any)|(?i:tell) me if|(?i:reach) out if)"
    r"|\A\W{0,4}(?:(?:Would|Do|Did) you (?:like|want|need|have|also|prefer)|(?:Shall|Should|Can) I"
    r"|Is there (?:any|some)|Anything else|(?:Want|Need|Any) (?:me|a|an|any|more|help|to|other)\b"
    r"|Does (?:this|that) (?:help|make|answer|clear|work)|(?:How|What) else|Was this helpful"
    r"|Is (?:this|that) (?:clear|what|helpful)|Any questions|Makes? sense"
    r"|(?!.*\b(?:mean|provide|send|share|clarify|specify|tell|confirm|give)\b)"
    r"(?:What|Are|Is|Would|Do|Have|How|Which)\b[^?]{0,80}\byour?\b).*\?"
    r"|\A\W{0,4}(?:(?:Good|Best of) luck|Have an? \w+ (?:day|one|week|evening)"
    r"|Happy [a-z]+ing|Keep (?:up|practi[cs]ing))\b"
    r"|\A\W{0,4}(?:(?:Cheers|Thanks|Thank you|Enjoy)!|(?:Best|Kind) regards)\W*+\Z"
    r"|ご質問|ご不明|不明な点|お気軽に|遠慮なく|お役に立|参考に(?:なれば|して|なりま)"
    r"|幸いです|お手伝い"
    r"|(?:あれば|ましたら|なら|場合は)[^。]{0,20}(?:お知らせ|教えて|聞いて|お申し付け"
    r"|質問して|どうぞ)"
    r"|いかが(?:でしょう|でした|です)か|(?:頑張|がんば)って|(?:他|ほか)に[^。]{0,30}か[？?。]"
)
_ORNAMENT = re.compile(r"[-*_=]{3,}|[\u2600-\u27bf\U0001f300-\U0001faff\ufe0f\u200d ]++")
_STATES = re.compile(r"\banswer(?: is|\W{0,3}:)|=|\\boxed|答え[は:：]|正解[は:：]", re.IGNORECASE)
_AWAITS = re.compile(r"(?:[:：]|\banswer(?: is)?)[*_]{0,2}\Z", re.IGNORECASE)

_SOURCE = (
    r"(?:text|passage|problem|question|prompt|statement|table|chart|graph|figure|image|picture"
    r"|document|article|context|information|data|details?|report|source|excerpt)"
)
_GIVES_UP = re.compile(
    rf"\b(?:(?:{_SOURCE}(?: \w+){{0,2}}|it|you) (?:do(?:es)?|did|ha(?:s|ve))(?: not|n['’]t) "
    r"(?:\w+ly )?(?:say|said|stat|specif|mention|provid|giv|contain|includ|show|list|tell|indicat)"
    rf"|{_SOURCE}(?: \w+){{0,2}} (?:is|are|seems|appears|looks)(?: to be)? "
    r"(?:incomplete|missing|unclear|ambiguous|cut off|insufficient|inconsistent|unavailable)"
    rf"|{_SOURCE} (?:gives|provides|contains|has|makes) no\b|{_SOURCE} lacks"
    r"|(?:I|we)(?: (?:am|are)|['’]m|['’]re)? (?:not able|unable|cannot|can['’]t|can not)\b"
    r"|I (?:do not|don['’]t) (?:have|see)|I have no\b|I(?: would|['’]d)? need (?:more|to know)"
    r"|(?:no|missing|without(?: more| further| additional)?|need(?:s|ed)? more) "
    r"(?:\w+ )?(?:information|data|details|context|mention)\b"
    r"|(?:is|are|was|were)(?: not|n['’]t) (?:\w+ly )?"
    r"(?:given|provided|specified|stated|mentioned|shown|available|known|defined)\b"
    r"|(?:please|could you|can you)(?: please)? (?:provide|send|share|clarify|specify|supply|paste)"
    r"|no (?:\w+ )?(?:solutions?|answer)\b|no such (?:number|value|integer)|infinitely many"
    r"|(?:is|are):? (?:undefined|unknown|indeterminate|impossible|unsolvable)\b|diverges"
    r"|(?:does not|doesn['’]t) (?:exist|converge)|(?:cannot|can['’]t) be (?:found|computed))"
    r"|(?:記載|記述|言及|情報|データ|明記)[^。]{0,8}(?:ありません|ない|いません|不足|足りません)"
    r"|(?:書かれ|示され|与えられ)て(?:いません|いない|おらず)|求め(?:られ|ることはでき)ません"
    r"|解(?:は|が)?(?:なし|ありません|存在しません)|不明です",
    re.IGNORECASE,
)
_OPTIONS = r"(?:options?|choices?|answers?|alternatives|list)"
_NONE_FITS = re.compile(
    rf"\b(?:(?:none|neither) of (?!the (?:other|rest|remaining))"
    rf"(?:(?:\w+ ){{0,3}}{_OPTIONS}|these|them|those|the above|\W?(?-i:A)\b)"
    rf"|no (?!other)(?:\w+ )?(?:option|choice|answer)s? (?:is|are|match|fit|correspond|given|here)"
    rf"|(?:not|n['’]t|missing|absent) (?:\w+ ){{0,2}}(?:among|in|from|one of|any of|on) "
    rf"(?:\w+ ){{0,3}}{_OPTIONS}|(?:not|n['’]t) (?:listed|an? (?:\w+ )?(?:option|choice)\b)"
    rf"|all (?:of )?(?:the )?(?:\w+ )?{_OPTIONS} are (?:wrong|incorrect)"
    rf"|(?:error|mistake|typo) in the (?:question|problem|{_OPTIONS})"
    rf"|(?:question|problem|{_OPTIONS}) (?:\w+ ){{0,2}}(?:contains?|ha(?:s|ve)) an? "
    r"(?:error|mistake|typo))"
    r"|選択肢[^。]{0,10}(?:ありません|存在しません|見当たりません)|該当(?:なし"
    r"|する[^。]{0,6}ありません)"
    r"|(?:どれ|いずれ)(?:に|で)?も[^。]{0,8}(?:ません|ない|誤り)",
    re.IGNORECASE,
)


def without_sign_off(text: str) -> str:
    """The text less its closing pleasantries and offers of more help, if anything precedes them."""
    breaks = [found.end() for found in _BREAK.finditer(text, max(0, len(text) - _TAIL))]
    end = len(text)
    for start in reversed(breaks[-_MOST_SENTENCES:]):
        if not (sentence := text[start:end].strip()):
            continue
        closes = _PLEASANTRY.search(sentence) or _ORNAMENT.fullmatch(sentence)
        before = text[max(0, start - 40) : start].rstrip()
        if not closes or _STATES.search(sentence) or _AWAITS.search(before):
            break
        end = start
    return text[:end].rstrip()


def gives_up_at(text: str) -> int | None:
    """Where a text last says, near its end, that the question cannot be answered as it stands."""
    return _last_end(_GIVES_UP, text)


def rejects_all_at(text: str) -> int | None:
    """Where a text last says, near its end, that no option is right."""
    return _last_end(_NONE_FITS, text)


def _last_end(pattern: re.Pattern[str], text: str) -> int | None:
    ends = [found.end() for found in pattern.finditer(text, max(0, len(text) - _TAIL))]
    return ends[-1] if ends else None
