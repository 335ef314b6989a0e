import pytest

from threadglass.agent.compare.transcripts.read import read_transcript
from threadglass.agent.decoding import ENCODING_CHOICES, as_utf8
from threadglass.agent.problems import Problem

RUSSIAN = "Здравствуйте, ваш заказ уже в пути"
PADDINGS = pytest.mark.parametrize("padding", ["", "Some more words in English. " * 3_000], ids=len)


def chat(reply, padding=""):
    return f"User: {padding}Hi\nAssistant: {reply}\n"


def reply_of(transcript):
    return transcript.conversations[0].messages[-1].text


@pytest.mark.parametrize(
    ("text", "encoding", "name", "word"),
    [
        (RUSSIAN, "cp1251", "Windows-1251", "Здравствуйте"),
        (RUSSIAN, "koi8-r", "KOI8-R", "Здравствуйте"),
        (RUSSIAN, "cp866", "CP866", "Здравствуйте"),
        ("It’s a café", "cp1252", "Windows-1252", "café"),
        ("It costs £5", "cp1252", "Windows-1252", "£5"),
    ],
)
def test_a_guessed_code_page_is_named_beside_a_word(text, encoding, name, word):
    transcript = read_transcript(chat(text).encode(encoding))
    assert (reply_of(transcript), transcript.guessed_encoding) == (text, encoding)
    assert list(map(str, transcript.notes)) == [
        f"Line 1: The file is not UTF-8, and was read as {name}, which is a guess."
        f" Does “{word}” look wrong? Name the file's encoding, or save it as UTF-8."
    ]


@PADDINGS
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-32"])
def test_unicode_is_no_guess(encoding, padding):
    transcript = read_transcript(chat(RUSSIAN, padding).encode(encoding))
    assert (reply_of(transcript), transcript.guessed_encoding) == (RUSSIAN, None)
    assert not transcript.notes


@PADDINGS
@pytest.mark.parametrize("bad", [b"\xe9 yes", b"\xff", b"\x92s", "Да".encode()[:-1]])
def test_damaged_utf8_is_refused_at_its_line(bad, padding):
    with pytest.raises(Problem, match=r"Line 3 is not valid UTF-8 text\. Name the file's encoding"):
        read_transcript(chat(RUSSIAN, padding).encode() + b"User: " + bad)


def test_damaged_english_passes_for_a_code_page_and_the_note_shows_it():
    data = chat("un café").encode() + b"User: \xff"
    assert "Does “cafÃ©” look wrong?" in str(read_transcript(data).notes[0])
    with pytest.raises(Problem, match="Line 3 is not valid UTF-8"):
        read_transcript(data, encoding="utf-8")


def test_an_alphabet_that_is_not_listed_is_refused_until_it_is_named():
    text = "你好，我的订单在哪里"
    data = chat(text).encode("gbk")
    with pytest.raises(Problem, match="Line 2 is not valid UTF-8"):
        read_transcript(data)
    assert reply_of(read_transcript(data, encoding="gbk")) == text


@PADDINGS
@pytest.mark.parametrize("encoding", [*ENCODING_CHOICES, "Windows-1251", "UTF8"])
def test_a_named_encoding_replaces_the_guess(encoding, padding):
    text = "Grüße" if encoding == "cp1252" else "Да"
    transcript = read_transcript(chat(text, padding).encode(encoding), encoding=encoding)
    assert (reply_of(transcript), transcript.guessed_encoding, transcript.notes) == (text, None, ())


@pytest.mark.parametrize("name", ["klingon", "base64", "rot13", "zlib", "undefined", "", "a\0"])
def test_a_name_that_is_no_text_encoding_is_refused(name):
    with pytest.raises(Problem, match=r"is not a text encoding\. Use one such as utf-8, cp1251"):
        read_transcript(chat("Hello").encode(), encoding=name)


@pytest.mark.parametrize(
    ("encoding", "line"), [("utf-8", 2), ("ascii", 2), ("cp1252", 2), ("utf-16", 1)]
)
def test_bytes_that_do_not_fit_the_named_encoding_are_refused_at_their_line(encoding, line):
    with pytest.raises(Problem, match=f"Line {line} is not valid {encoding.upper()} text"):
        read_transcript(chat("Ба").encode("cp866"), encoding=encoding)


def test_where_no_encoding_can_be_named_the_advice_is_to_save_the_file_again():
    with pytest.raises(Problem, match=r"Line 2 is not valid UTF-8 text\. Save the file as UTF-8"):
        as_utf8(f"{RUSSIAN}\n".encode() + b"\xe9", "strict")
