"""When the offline model calls the demo tools, and how it reports their results."""

import json
import re
from collections.abc import Sequence
from typing import Any

from ...middleware.messages import compact_json
from ...middleware.values import ToolCall
from .meaning import Clause, term_of
from .wording import Phrase

ORDER_STATUS = "order_status"
CATALOG = "catalog"

_NO_STATUS = Phrase(
    "I don't know the status of order {number}.", "Я не знаю, что с заказом {number}."
)
_STATUS = Phrase(
    "Order {number} is {status} and arrives in {days} {unit}.",
    "Заказ {number} {status} и приедет через {days} {unit}.",
)
_RUSSIAN_STATUS = {"packed": "собран", "shipped": "отправлен", "in transit": "уже в пути"}
_ITEMS = Phrase(
    "The catalog lists {count} items, such as {titles}.",
    "Товаров в каталоге: {count}, например {titles}.",
)
_NO_RESULT = Phrase(
    "I don't know: the tool's result is not available.",
    "Я не знаю: результат инструмента недоступен.",
)

_NUMBER = r"(?:[A-Za-z]{1,4}-?)?\d[\w-]{0,30}"
_ORDER_WORD = r"(?:orders?|заказ(?:а|у|ом|е|ы|ов|ами|ам|ах)?)"
_FILLER = r"[ :=#№—–\"(*-]|\b(?:numbers?|ids?|no\.?|is|are|was|now|номер\w*|под|теперь|это|у меня)"
_NUMBERS = rf"{_NUMBER}(?:(?:,? (?:and|и) |, ?)[#№]?{_NUMBER}(?! (?:years|лет|год)))*"
_ORDERS = re.compile(
    rf"\b{_ORDER_WORD}(?:_id)?(?:{_FILLER}){{1,12}}({_NUMBERS})"
    rf"|({_NUMBER}) (?:is my|[—–-] (?:это )?(?:мой|номер моего)) {_ORDER_WORD}",
    re.IGNORECASE,
)
_ARRIVAL = re.compile(
    r"\b(?:status|arriv|deliver|ship|track|eta\b|get here|come\b|coming|статус|приед|прид[её]т"
    r"|придут|прибуд|достав|привез|отправ|отслед)",
    re.IGNORECASE,
)
_WHEREABOUTS = re.compile(
    r"\b(?:where|when|check|look|how|about|happen|news|update|ready|где|когда|что (?:там )?с|провер"
    r"|как (?:там|дела)|насч[её]т|узна|готов)",
    re.IGNORECASE,
)
_IMPLIED_REQUEST = re.compile(r"(?i)^(?:order )?status|^статус|to (?:track|check|know)|узнать")
_WAITING_WORDS = ("long", "take", "soon", "yet", "скоро")
_PARCEL = frozenset(map(term_of, ("order", "package", "parcel", "посылка")))
ONE_BY_ONE = re.compile(r"one by one|one at a time|in turn|по очереди|по одному", re.IGNORECASE)
_CATALOG = re.compile(
    r"catalog|(?:on|for) sale|do you sell|in stock|каталог|в продаже|прода[её]те|ассортимент"
    r"|what (?:products|goods|can i buy)|как\w+ (?:у вас )?(?:есть )?товары|что можно купить",
    re.IGNORECASE,
)
_SECTION = re.compile(
    r"(\w+) section|(?:section|раздел\w*) [«\"“]?(\w+)|catalog(?:ue)? (?:of|for) (?:the )?(\w+)"
    r"|(\w+) catalog|каталог\w* (\w+)|sale in (\w+)",
    re.IGNORECASE,
)
_NOT_A_SECTION = re.compile(
    r"the|your|a|me|show|whole|full|in|of|please|again|see|open|есть|ещ[её]|пожалуйста|снова|и|у",
    re.IGNORECASE,
)


def order_numbers(text: str) -> list[str]:
    """Return the numbers that stand beside the word "order"."""
    lists = (match[1] or match[2] for match in _ORDERS.finditer(text))
    return list(dict.fromkeys(number for found in lists for number in re.findall(_NUMBER, found)))


def latest_order(clauses: Sequence[Clause]) -> str | None:
    for clause in reversed(clauses):
        if "order" in clause.terms and (numbers := order_numbers(clause.text)):
            return numbers[-1]
    return None


def calls_for(clause: Clause, said: Sequence[Clause]) -> list[ToolCall] | None:
    """Return the calls that the clause needs: `None` if no tool, none if a number is missing."""
    if section := _catalog_section(clause):
        return [ToolCall("", CATALOG, compact_json({"section": section}))]
    if not _asks_for_status(clause):
        return None
    # Apart from the word "order", a short number is more likely a date or a count.
    is_alone = len(clause.terms) == 1
    loose = [word for word in clause.words if word.isdecimal() and (is_alone or len(word) > 2)]
    numbers = order_numbers(clause.text) or loose
    if not numbers and (latest := latest_order(said)):
        numbers = [latest]
    return [ToolCall("", ORDER_STATUS, compact_json({"order_id": number})) for number in numbers]


def _asks_for_status(clause: Clause) -> bool:
    topics = {term for term in clause.terms if not re.fullmatch(_NUMBER, term)}
    has_number = topics != clause.terms
    if clause.terms & _PARCEL:
        if not clause.asks:
            return _IMPLIED_REQUEST.search(clause.text) is not None
        if has_number and clause.text.lower().startswith(("order", "заказ")):
            return True  # "Order 1042?"
        return bool(_ARRIVAL.search(clause.text) or _WHEREABOUTS.search(clause.text))
    if not clause.asks:
        return False
    if _ARRIVAL.search(clause.text):
        # "When will it arrive?" asks for a status, and "When does my sister arrive?" does not.
        words = (word for word in clause.words if term_of(word) in topics)
        return all(_ARRIVAL.match(word) or word in _WAITING_WORDS for word in words)
    if clause.text.isdecimal():
        return True  # "And 8?"
    points_back = not {"it", "он"}.isdisjoint(clause.words) or has_number
    return not topics and points_back and not {"where", "about", "где"}.isdisjoint(clause.words)


def _catalog_section(clause: Clause) -> str | None:
    """Return the section that the clause asks to see, if it asks for the catalog."""
    wanted = clause.asks or len(clause.words) < 4 or re.search(r"(?i)\bsee\b|хочу", clause.text)
    if not (wanted and _CATALOG.search(clause.text)):
        return None
    named = (word for match in _SECTION.findall(clause.text) for word in match if word)
    return next((word.lower() for word in named if not _NOT_A_SECTION.fullmatch(word)), "all")


def report(call: ToolCall, result: str, russian: bool) -> str:
    """Return a sentence that tells the user a tool's result, or that there is none."""
    data = _object(result)
    if call.name == ORDER_STATUS:
        return _order_report(_object(call.arguments).get("order_id", ""), data, russian)
    items = data.get("items")
    if isinstance(items, list) and items and all(isinstance(item, dict) for item in items):
        titles = ", ".join(str(item.get("title")) for item in items[:2])
        return _ITEMS.say(russian, count=len(items), titles=titles)
    return _NO_RESULT.say(russian)


def _order_report(number: str, data: dict[str, Any], russian: bool) -> str:
    if "status" not in data or "arrives_in_days" not in data:
        return _NO_STATUS.say(russian, number=number)
    status, days, unit = str(data["status"]), data["arrives_in_days"], "days"
    if russian:
        status = _RUSSIAN_STATUS.get(status, status)
        unit = "дня" if days in (2, 3, 4) else "дней"
    return _STATUS.say(russian, number=number, status=status, days=days, unit=unit)


def _object(text: str) -> dict[str, Any]:
    """Return the JSON object in the text, or an empty one."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}
