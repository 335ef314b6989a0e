"""The words that the offline model knows. All others are compared by their stems."""

import re
from collections.abc import Mapping
from functools import lru_cache

import snowballstemmer

from ...activity import give_way

_WORD = re.compile(r"\w+(?:['’@.:/-]\w+)*")
_CONTRACTION = re.compile(r"'(?:s|m|re|ve|ll|d)$")
_CYRILLIC = re.compile("[а-яё]", re.IGNORECASE)


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


FIRST_PERSON = word_set(
    "i im me my mine myself we our us я меня мне мной мой моя мое мои моего моей моему мою моих "
    "моем моим мы нас нам наш наша наше наши нашего нашей нашу"
)
SECOND_PERSON = word_set(
    "you your yours ты тебя тебе твой твоя твое твои вы вас вам ваш ваша ваше ваши вашего вашей "
    "вашу вашему вашем ваших"
)
THE_USER = word_set("user пользователь пользователя пользователю")
THIRD_PERSON = word_set(
    "he she his her him they their them it its он она они его ее ему ей их него нее"
)
ASKING = word_set(
    "what whats who whom whose where wheres when which why how как какой какая какое какие какого "
    "каком какую каких каким каков какова кто кем кого чем что чего где куда откуда когда сколько "
    "скольки почему зачем чей"
)
AUXILIARY = word_set("is are am was were do does did can could will would have has should")
REQUESTS = word_set(
    "remind tell show give list repeat recall check track find look say name напомни напомните "
    "скажи скажите подскажи подскажите назови назовите покажи покажите повтори повторите расскажи "
    "расскажите проверь проверьте вспомни помнишь помните знаешь знаете перечисли узнай найди"
)
PLACE_PREPOSITIONS = word_set(
    "in at on from to near under behind for by в во на из у под за около к"
)
PREPOSITIONS = PLACE_PREPOSITIONS | word_set("with of about с со о об от до по для про")
FUNCTION_WORDS = (
    (FIRST_PERSON | SECOND_PERSON | THE_USER | THIRD_PERSON | ASKING | AUXILIARY | PREPOSITIONS)
    | (REQUESTS - {"name"})
    | word_set(
        """a an the and or but so as if that this these those there here be been being had got not
        no yes don't doesn't didn't isn't can't dont please again now currently still just really
        very also too then ever any some many much kind sort type know remember forgot forget said
        told mention mentioned earlier before exactly actually right ok okay well hi hello hey
        thanks thank most best all everything anything far way one more once already anymore own
        people ask asked want need wonder going get gave think guess use
        и а но или же ли бы не ни нет да ну вот это этот эта этого то там тут есть был была было
        были будет пожалуйста еще уже сейчас теперь снова опять раз очень тоже также вообще все
        всего больше самый самая самое говорил говорила сказал сказала называл называла
        упоминал упоминала забыл забыла помню знаю
        можешь можете напомнить сказать подсказать знать известно обо такой такая такое
        привет здравствуйте спасибо кстати именно ко просил просила запомнить
        раньше ранее хочу запомнил так себе"""
    )
)

# Each line is one concept, known by its first word.
_BEINGS = """
    cat kitten kitty кот кошка кошек котенок котенка котик
    dog puppy собака пес пса псу щенок щенка
    parrot попугай попугая
    hamster хомяк
    rabbit кролик
    turtle черепаха
    horse лошадь конь
    pet animal питомец питомца животное
    sister сестра сестер
    brother брат братьев
    mother mom mum мама мать матери
    father dad папа отец отца
    wife жена
    husband муж
    son сын сыновей
    daughter дочь дочери дочка
    child children kid ребенок ребенка дети детей
    grandmother grandma бабушка
    grandfather grandpa дедушка дед
    aunt тетя
    uncle дядя
    cousin nephew niece племянник племянница
    parent родители
    friend друг друзья подруга
    partner girlfriend boyfriend девушка парень парня
    boss manager начальник начальница руководитель
    colleague coworker коллега
    neighbour neighbor сосед соседка
"""
_TOPICS = """
    name named called nickname зовут звать имя имени кличка называется зови называй
    surname фамилия
    home live reside moved relocated based hometown живу живет живешь живете живем живут проживаю \
        переехал переехала переехали
    age old aged возраст
    job work occupation profession career employer работаю работа работаете профессия занимаюсь
    birthday born birth рождения родился родилась родились др
    favourite favorite fav like love prefer enjoy adore любимый люблю любит нравится обожаю \
        предпочитаю
    order заказ
    phone telephone mobile телефон
    email e-mail mail почта имейл
    address адрес
    allergy allergic аллергия
    hobby хобби увлекаюсь увлечение
    car drive машина автомобиль вожу езжу
    study учусь учится учитесь
    password пароль
    flight fly рейс лечу вылет
    number id номер
    city town город
    country страна
    colour color цвет
    food dish meal eat еда блюдо
    drink напиток пью пить
    sport спорт
    language speak язык говорю
"""
# A word on the right is an instance of the concept on the left.
_INSTANCES = {
    "pet": "cat dog parrot hamster rabbit turtle horse",
    "child": "son daughter",
    "colour": "red orange yellow green blue purple pink black white grey gray brown красный "
    "оранжевый желтый зеленый синий голубой фиолетовый розовый черный белый серый",
    "food": "pizza sushi pasta soup salad burger chocolate пицца суши паста суп борщ пельмени",
    "drink": "tea coffee juice wine beer latte чай кофе сок вино пиво",
    "sport": "football soccer tennis hockey chess swimming running футбол теннис хоккей плавание",
    "job": "engineer developer programmer teacher doctor nurse designer lawyer student accountant "
    "driver analyst writer chef scientist pilot architect инженер программист разработчик учитель "
    "учительница врач дизайнер юрист студент студентка бухгалтер водитель аналитик повар медсестра",
}

NUMERALS = word_set(
    "one two three four five six seven eight nine ten eleven twelve twenty thirty forty fifty "
    "один одна два две три четыре пять шесть семь восемь девять десять двое трое двадцать "
    "тридцать сорок пятьдесят"
)
# Russian drops "я" before a verb whose ending says as much.
IMPLIED_I = re.compile(
    r"(?:теперь |сейчас |недавно )?"
    r"(?=(?:\w{2,}(?:[ая]ю|[ую]сь|ился|илась|[ае]хала?)|живу|люблю)\b)",
    re.IGNORECASE,
)
TIME = re.compile(
    r"\d|\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun|to|yester)day|tomorrow|tonight|noon|morning"
    r"|evening|week|month|year|january|february|march|april|may|june|july|august|september"
    r"|october|november|december|spring|summer|autumn|winter|понедельник|вторник|сред[ау]|четверг"
    r"|пятниц|суббот|воскресень|завтра|послезавтра|сегодня|вчера|утр|вечер|недел|месяц|январ|феврал"
    r"|март|апрел|ма[йяе]\b|июн|июл|август|сентябр|октябр|ноябр|декабр|весн|летом|осен|зим)",
    re.IGNORECASE,
)


def is_russian(text: str) -> bool:
    return _CYRILLIC.search(text) is not None


def words_of(text: str) -> list[str]:
    return _WORD.findall(text)


def plain(word: str) -> str:
    """The word as the lists above spell it."""
    return _CONTRACTION.sub("", word.lower().replace("ё", "е").replace("’", "'"))


def _stem(word: str) -> str:
    # A stemmer holds the word it works on, so threads cannot share one.
    return str(snowballstemmer.stemmer("russian" if is_russian(word) else "english").stemWord(word))


def _concepts(table: str) -> Mapping[str, str]:
    lines = (line.split() for line in table.strip().splitlines())
    return {_stem(word): line[0] for line in lines for word in line}


BEINGS = frozenset(_concepts(_BEINGS).values())
TOPICS = frozenset(_concepts(_TOPICS).values())
_CONCEPTS = _concepts(_BEINGS + _TOPICS.lstrip("\n"))
_PAST_AND_PRESENT = """
    bought buy went go ate eat drank drink drove drive flew fly left leave lost lose made make
    met meet paid pay ran run saw see sent send sold sell spent spend took take won win wrote write
    found find chose choose grew grow taught teach kept keep broke break brought bring wore wear
"""
_IRREGULAR = dict(re.findall(r"(\w+) (\w+)", _PAST_AND_PRESENT))
# These share a stem with a concept and not its meaning.
_FALSE_FRIENDS = word_set(
    "call calls calling ordered заказал заказала женат другой другая другое почти"
)


@lru_cache(maxsize=20_000)
def term_of(word: str) -> str:
    """The concept that a plain word names, or else its stem."""
    if word in _FALSE_FRIENDS or len(word) > 40 or not word[0].isalpha():
        return word
    give_way()
    stem = _stem(_IRREGULAR.get(word, word))
    return _CONCEPTS.get(stem, stem)


KIND_OF = {term_of(word): kind for kind, words in _INSTANCES.items() for word in words.split()}
