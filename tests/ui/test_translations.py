import ast
import re
from pathlib import Path
from string import Formatter

from tests.ui.catalog import russian, source_messages, wording_calls
from threadglass.agent.workspace.scenarios.files import built_in, built_in_names


def fields(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name}


def test_every_sentence_has_a_translation_and_none_is_left_over():
    assert russian().keys() == source_messages().keys()


def test_translations_are_russian_and_keep_their_fields_and_plural_forms():
    translations = russian()
    for first, forms in source_messages().items():
        assert len(translations[first]) == (3 if len(forms) > 1 else 1), first
        for translated in translations[first]:
            assert fields(translated) == fields(first), first
            has_words = re.search("[a-z]", re.sub(r"\{\w+\}", "", first))
            assert re.search("[а-я]", translated) or not has_words, first


def test_sentences_are_literals_so_that_none_escapes_the_catalog():
    computed = {path for path, texts in wording_calls() if not isinstance(texts[0], ast.Constant)}
    assert computed == {Path("ui/language.py")}


def test_every_scenario_speaks_both_languages():
    for name in built_in_names():
        english, russian_one = built_in(name, "en"), built_in(name, "ru")
        assert re.search("[а-я]", russian_one.title), name
        for one, other in zip(english.users, russian_one.users, strict=True):
            for line, translated in zip(one.lines, other.lines, strict=True):
                assert bool(line) == bool(re.search("[а-я]", translated)), name
