"""Searching `knowledge.toml`, by word beginnings in both languages at once."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from ...middleware.text import fold
from ..translated import Language, read_translated
from .ticket import Document

MAX_DOCUMENTS = 2
_ARTICLES = Path(__file__).with_name("knowledge.toml")
# "Cancel my annual plan" is about cancelling, however many general words surround it.
_MOST_GENERAL_HITS = 2
_SPECIFIC_HIT_WEIGHT = 3


def guess_category(request: str) -> str | None:
    """Return the category whose articles fit the request best, or `None` if none fits."""
    scores: Counter[str] = Counter()
    for article in read_translated(_ARTICLES, "en").values():
        hits = _hits(article, request)
        if article.get("general"):
            scores[article["category"]] += min(hits, _MOST_GENERAL_HITS)
        else:
            scores[article["category"]] += _SPECIFIC_HIT_WEIGHT * hits
    category, score = scores.most_common(1)[0]
    return category if score else None


def find_documents(request: str, category: str, language: Language) -> list[Document]:
    """Return the category's articles that the request touches, or else its general one."""
    articles = read_translated(_ARTICLES, language)
    own = [name for name, article in articles.items() if article["category"] == category]
    found = [name for name in own if _hits(articles[name], request)]
    found = found or [name for name in own if articles[name].get("general")]
    return [
        {"id": name} | {field: articles[name][field] for field in ("title", "answer", "deadline")}
        for name in found[:MAX_DOCUMENTS]
    ]


def _hits(article: dict[str, Any], request: str) -> int:
    """Count the article's distinct cues with which a word of the request begins."""
    cues = "|".join(article["cues"])
    return len(set(re.findall(rf"\b(?:{cues})", fold(request))))
