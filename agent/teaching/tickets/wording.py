"""Everything that the nodes write, and what they ask a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Language = Literal["en", "ru"]
Category = Literal["payment", "support", "sales"]


@dataclass(frozen=True, slots=True)
class Wording:
    categories: Mapping[Category, str]
    title: str
    sentence: str
    greeting: str
    cited: str
    deadline: str
    vague: str
    classified: str
    defaulted: str
    classified_by_rules: str
    drafted: str
    drafted_blind: str
    drafted_by_rules: str
    approved: str
    missing: str
    rejected: str
    unverifiable: str
    no_verdict: str
    gave_up: str
    classify_prompt: str
    draft_prompt: str
    check_prompt: str


WORDING: Mapping[Language, Wording] = {
    "en": Wording(
        categories={"payment": "payment", "support": "tech support", "sales": "sales"},
        title="“{title}”",
        sentence="The knowledge base has something on this: {titles}.",
        greeting="Hello, and thank you for writing.",
        cited="{answer} (See {id}.)",
        deadline="Allow up to {deadline}.",
        vague="{sentence} We will send the details later.",
        classified="Classifier: {category}. Documents found: {count}.",
        defaulted="Classifier: no familiar words, so it goes to {category}.",
        classified_by_rules="Classifier: the model named no category; the rules chose {category}.",
        drafted="Drafter: draft {number}, based on {ids}.",
        drafted_blind="Drafter: draft {number}. A sentence has no answer or deadline to cite.",
        drafted_by_rules="Drafter: the model returned nothing; the rules wrote draft {number}.",
        approved="Checker: the draft agrees with {ids}.",
        missing="Checker: the draft leaves out: {facts}.",
        rejected="Checker: redraft. {remark}",
        unverifiable="Checker: a sentence has no fields to check the draft against.",
        no_verdict="Checker: the model gave no verdict, so the draft is not approved.",
        gave_up="That was the last of {limit} attempts: the ticket needs a person.",
        classify_prompt="Classify the support request. Answer with one of these and nothing "
        "else: payment, tech support, sales.",
        draft_prompt="You get a support ticket as JSON. Write a short reply in English to the "
        "request in zayavka. Use only the facts in dokumenty, and cite each document's id and "
        "deadline if it has them. If there is a chernovik, correct it as zametki asks. Return "
        "only the reply.",
        check_prompt="You get a support ticket as JSON. Check that the reply in chernovik gives "
        "each document's id and deadline from dokumenty, and invents nothing. On the first line "
        "write ok or dorabotat. After dorabotat, say in one English sentence what to correct.",
    ),
    "ru": Wording(
        categories={"payment": "оплата", "support": "техподдержка", "sales": "продажи"},
        title="«{title}»",
        sentence="В базе знаний об этом кое-что есть: {titles}.",
        greeting="Здравствуйте! Спасибо, что написали.",
        cited="{answer} (См. {id}.)",
        deadline="Срок — {deadline}.",
        vague="{sentence} Подробности сообщим позже.",
        classified="Классификатор: {category}. Найдено документов: {count}.",
        defaulted="Классификатор: знакомых слов нет, категория по умолчанию — {category}.",
        classified_by_rules="Классификатор: модель не назвала категорию, по правилам это "
        "{category}.",
        drafted="Составитель: черновик № {number}, источники: {ids}.",
        drafted_blind="Составитель: черновик № {number}. Из готовой фразы не взять ни решения, "
        "ни срока.",
        drafted_by_rules="Составитель: модель промолчала, черновик № {number} собран по правилам.",
        approved="Проверяющий: черновик сверен с {ids}, замечаний нет.",
        missing="Проверяющий: в черновике не указано: {facts}.",
        rejected="Проверяющий: нужно доработать. {remark}",
        unverifiable="Проверяющий: в готовой фразе нет полей, сверить черновик не с чем.",
        no_verdict="Проверяющий: модель не вынесла вердикта, черновик не принят.",
        gave_up="Это была последняя попытка из {limit}: дальше нужен человек.",
        classify_prompt="Определи категорию обращения. Ответь одним словом: оплата, "
        "техподдержка или продажи.",
        draft_prompt="Перед тобой карточка обращения в JSON. Коротко ответь по-русски на "
        "обращение из поля zayavka. Опирайся только на dokumenty; если у документов есть id и "
        "срок (deadline), назови их. Если есть chernovik, исправь его по замечанию из zametki. "
        "Верни только текст ответа.",
        check_prompt="Перед тобой карточка обращения в JSON. Проверь, что в ответе из поля "
        "chernovik названы id и срок (deadline) каждого документа из dokumenty и ничего не "
        "выдумано. В первой строке напиши ok или dorabotat. После dorabotat одной фразой "
        "по-русски объясни, что исправить.",
    ),
}
