"""A guess at whether an answer left out a fact that it was sent and asked for."""

import re

from ..middleware.text import FUNCTION_WORDS, LONGEST_WORD, plain, sentences_of, words_of
from .matching import mentions
from .requests import Answer, Holds

_CLAUSE_JOINT = re.compile(r"[,;] |\b(?:and|и|а)\b", re.IGNORECASE)
_SHORTEST_TELLING_WORD = 4


def is_ignored(fact: str, answer: Answer, holds: Holds) -> bool:
    """Return whether the user's question shares a word with the clause that stated the fact."""
    reply, read = answer.reply, answer.input.certain
    if not reply or reply.tool_calls or holds([reply]):
        return False
    question = next((message for message in reversed(read) if message.role == "user"), None)
    if not question or "?" not in question.text or holds([question]):
        return False
    statements = (message.text for message in read if message.role == "user" and holds([message]))
    words = {word for text in statements for word in _words_beside(fact, text)}
    return any(mentions(question.text, word) for word in words)


def _words_beside(fact: str, text: str) -> set[str]:
    """Return the telling words of the clauses that state the fact."""
    clauses = (part for sentence in sentences_of(text) for part in _CLAUSE_JOINT.split(sentence))
    words = words_of(" ".join(clause for clause in clauses if mentions(clause, fact)))
    return {word for word in words if _is_telling(plain(word))}


def _is_telling(word: str) -> bool:
    is_sized = _SHORTEST_TELLING_WORD <= len(word) <= LONGEST_WORD
    return is_sized and word.isalpha() and word not in FUNCTION_WORDS
