"""A small knowledge base, searched by word beginnings in both languages at once."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from .card import Document
from .wording import Category, Language

MAX_DOCUMENTS = 2


@dataclass(frozen=True, slots=True)
class Article:
    id: str
    category: Category
    cues: str
    en: tuple[str, str, str]
    ru: tuple[str, str, str]
    """The title, the answer and the deadline."""
    scope: Literal["specific", "general"] = "specific"

    def hits(self, request: str) -> int:
        return len(set(re.findall(rf"\b(?:{self.cues})", request.casefold().replace("ё", "е"))))


ARTICLES = (
    Article(
        "PAY-1",
        "payment",
        r"twice|double|duplicate|(?:two|2) (?:times|charges|payments)|charged (?:me )?again|дважды"
        r"|двойн|задво|(?:два|2) (?:раза|списани|платеж)|повторн\w+ (?:спис|снял|платеж)",
        ("Double charge", "We will cancel the second charge.", "3 business days"),
        ("Двойное списание", "Повторное списание мы отменим.", "3 рабочих дня"),
    ),
    Article(
        "PAY-2",
        "payment",
        r"refund|(?:money|payment|it) back|pay me back|reimburs|compensat|chargeback"
        r"|return(?:ed)?\b(?! an? error)|возврат|верн(?:и|ите|ете|ут|уть|ули)\b|возме[сщ]|компенс"
        r"|деньги (?:назад|обратно)",
        ("Refunds", "The money will go back to the card you paid with.", "10 days"),
        ("Возврат денег", "Деньги вернутся на карту, с которой вы платили.", "10 дней"),
    ),
    Article(
        "PAY-4",
        "payment",
        r"(?:cancel|stop|end|pause|turn off)\w* (?:\w+ ){0,3}(?:subscri|plan|member|renew|trial)"
        r"|unsubscri|auto-?renew|(?:отмен|отключ|отказ|приостанов|прекрат)\w+ (?:\w+ ){0,2}"
        r"(?:подписк|тариф|продлен)|подписку (?:отмен|отключ)|отпис[ак]|автопродл|автоплат",
        ("Cancelling a subscription", "We will stop the renewals.", "1 hour"),
        ("Отмена подписки", "Мы отключим продление подписки.", "1 час"),
    ),
    Article(
        "PAY-3",
        "payment",
        r"pay|paid|charg|bill|invoice|receipt|card|money|transaction|debit|balance|fees?\b"
        r"|vat\b|bank|оплат|оплач|плат[еи]|заплат|переплат|спис[аы]|сняли|карт(?!ин)|счет|чек|деньг"
        r"|денег|средств|баланс|квитанц|комисси|ндс|банк|закрывающ",
        ("Checking a payment", "Send us the date and amount, and we will trace it.", "24 hours"),
        ("Проверка платежа", "Пришлите дату и сумму, и мы найдём платёж.", "24 часа"),
        "general",
    ),
    Article(
        "TECH-1",
        "support",
        r"password|log(?:s|ged|ging)?(?: me)?[ -]?(?:in|on|out)|sign(?:ed|ing)?[ -]?in|locked"
        r"|blocked|hacked|unlock|credentials"
        r"|(?:access|get into) (?:to )?(?:my|the|our) account|2fa|two-factor|verification|парол"
        r"|войти|зайти|захо[дж]|вход(?!ит|ят)|логин|залогин|авториз|заблокир|взлома|не пускает"
        r"|(?:нет|восстанов\w+|потерял\w*|пропал) доступ|(?:приходит|пришел) (?:код|смс)"
        r"|код подтвержд",
        ("Signing in", "We will email you a link to reset your password.", "15 minutes"),
        ("Вход в аккаунт", "Мы пришлём на почту ссылку для смены пароля.", "15 минут"),
    ),
    Article(
        "TECH-2",
        "support",
        r"crash|error|bug|freez|slow|broken|froze|stuck|hangs|glitch|blank|disappear"
        r"|(?:not|cannot|stopped|\w+n.t) (?:work|open|load|start|respond|sync|sav|upload|download)"
        r"|(?:is|are) down|не (?:могу|получается|удается) (?:скача|загрузи|откры|сохрани|запусти)"
        r"|ошибк|вылета|завис[ал]|виснет|тормоз|слома|сбой|глюч|баг(?!аж)|пада[ею]т|медленн|пропал"
        r"|белый экран|(?:не|перестал\w*) (?:работа|открыва|загружа|грузи|запуска|сохраня|синхрон)",
        ("Errors and crashes", "Send us a screenshot, and an engineer will look.", "4 hours"),
        ("Ошибки и сбои", "Пришлите снимок экрана, и наш инженер разберётся.", "4 часа"),
    ),
    Article(
        "TECH-3",
        "support",
        r"install|settings|update|set ?up|configur|export|notification|profile|integrat|human"
        r"|(?:delete|change) (?:my|the) (?:account|e-?mail|phone)|установ|настро|обнов|экспорт"
        r"|выгруз|уведомлен|профил|интеграц|кабинет|оператор|(?:удалить|сменить|изменить|поменять) "
        r"(?:аккаунт|почт|номер|телефон)",
        ("Other questions", "A specialist will read your request and reply.", "1 business day"),
        ("Прочие вопросы", "Специалист изучит обращение и ответит вам.", "1 рабочий день"),
        "general",
    ),
    Article(
        "SALE-1",
        "sales",
        r"discount|bulk|licen[cs]e|seats|corporate|enterprise|promo|coupon|for (?:\w+ ){1,2}team"
        r"|скидк|опт[оа]|лицензи|корпоратив|промокод|акци[яию]|для (?:\w+ )?(?:команд|компани)",
        ("Team discounts", "We will work out a discount for your team.", "2 business days"),
        ("Скидки для команд", "Мы рассчитаем скидку для вашей команды.", "2 рабочих дня"),
    ),
    Article(
        "SALE-2",
        "sales",
        r"demo|trial|try (?:it|the|your|before|for)|демо|пробн|тестовый|попробовать|протестир",
        ("Trial access", "We will open a free trial for you.", "30 minutes"),
        ("Пробный доступ", "Мы откроем вам бесплатный пробный доступ.", "30 минут"),
    ),
    Article(
        "SALE-4",
        "sales",
        # The bare word "order" is no cue: requests about money mention one too.
        r"deliver|shipping|shipped|parcel|courier|arriv|damaged|(?:where is|track|cancel) "
        r"(?:\w+ )?order|доставк|достави|посылк|курьер|брак|(?:где|отменит\w|отследить) "
        r"(?:\w+ )?заказ|(?:заказ|товар) (?:\w+ ){0,4}(?:приш|приех|прид)",
        ("Orders and delivery", "A manager will check your order and call you.", "3 hours"),
        ("Заказы и доставка", "Менеджер проверит заказ и позвонит вам.", "3 часа"),
    ),
    Article(
        "SALE-3",
        "sales",
        r"pric|cost|buy|purchas|plans?\b|upgrad|quote|how much|цен[аыуе]|стоимост|стоит|купи"
        r"|subscri|sign up|renew|premium|annual|покуп|приобре|тариф|прайс|подписк|подписат|продли"
        r"|премиум|коммерческ",
        ("Plans and prices", "A manager will send you the price list.", "2 hours"),
        ("Тарифы и цены", "Менеджер пришлёт вам тарифы с ценами.", "2 часа"),
        "general",
    ),
)


def guess_category(request: str) -> Category | None:
    scores: Counter[Category] = Counter()
    for article in ARTICLES:
        # "Cancel my annual plan" is about cancelling, however many general words surround it.
        hits = article.hits(request)
        scores[article.category] += 3 * hits if article.scope == "specific" else min(hits, 2)
    category, score = scores.most_common(1)[0]
    return category if score else None


def find_documents(request: str, category: Category, language: Language) -> list[Document]:
    """The category's articles that the request touches, or else its general one."""
    own = [article for article in ARTICLES if article.category == category]
    found = [article for article in own if article.hits(request)]
    found = found or [article for article in own if article.scope == "general"]
    return [
        dict(zip(("id", "title", "answer", "deadline"), (a.id, *getattr(a, language)), strict=True))
        for a in found[:MAX_DOCUMENTS]
    ]
