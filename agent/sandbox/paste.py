"""From text as people copy it to the Python in it. Each line keeps its number.

Text that parses is never changed. A string loses only a margin that the code around it has too.
"""

import ast
import keyword
import re
import sys
from itertools import groupby, takewhile
from os.path import commonprefix

from ..problems import Problem
from .faults import CodeProblem, at_line
from .source import parse

# A string that is never closed also matches, so that no text is scanned twice.
_STRING_OR_COMMENT = re.compile(
    r"""(?sx)(
      \#[^\n]*
    | \"{3} (?:\\.?|[^\\])*? (?:\"{3}|\Z) | '{3} (?:\\.?|[^\\])*? (?:'{3}|\Z)
    | " (?:\\.|[^"\\\n])* "? | ' (?:\\.|[^'\\\n])* '?
    )"""
)
_ODD_SPACE = re.compile("[\xa0\u2000-\u200a\u202f\u205f\u3000]")
_INVISIBLE = re.compile("[\xad\u200b-\u200f\u2060\ufeff]")
_FENCE = re.compile(r"\s*(?:`{3,}|~{3,})\s*(\w*)")
_NUMBER = re.compile(r"\s*(\d{1,5})")
_NUMBER_AND_BAR = re.compile(r"\s*(\d{1,5})\s*[|│:.]")
_PROMPT = re.compile(r"(\s*)(>>>|In\s?\[[\d\s*]*\]:|\[[\d\s*]+\]:)\s?")
_CONTINUATION = re.compile(r"(\s*)\.{3,}(:?)(\s|$)")
_RESULT = re.compile(r"\s*Out\s?\[\d+\]:")
_COMMAND = re.compile(
    r"(\s*)(!\s?\w|%%\w|\$ |%(pip|uv|conda|env|load_ext|autoreload|matplotlib)\b|export \w+="
    r"|(python3? -m |uv )?(pip3?|uv|conda|poetry) (install|add)\b)"
)
_CODE = re.compile(
    r"\s*(>>>|@\w|(async )?def \w|class \w+[(:]|import \w|from \S+ import "
    r"|[\w.]+(\(|\[|(: \S+)? ?[-+|]?=))"
)
_LONGEST_QUOTE = 40


def read_paste(text: str) -> tuple[str, ast.Module]:
    """Return the Python in the text, and its tree."""
    try:
        return text, parse(text, any_size=True)
    except CodeProblem:
        text = _with_plain_spaces(re.sub(r"\r\n?", "\n", text))
    lines = _python_in(text.split("\n"))
    text = "\n".join(lines)
    try:
        return text, parse(text, any_size=True)
    except CodeProblem as problem:
        raise _with_advice(problem, lines) from None


def _with_plain_spaces(text: str) -> str:
    parts = _STRING_OR_COMMENT.split(text)
    parts[::2] = [_ODD_SPACE.sub(" ", _INVISIBLE.sub("", code)) for code in parts[::2]]
    return "".join(parts)


def _in_string(lines: list[str]) -> list[bool]:
    """Return whether each line starts inside a string."""
    inside = [False]
    for at, part in enumerate(_STRING_OR_COMMENT.split("\n".join(lines))):
        inside += [at % 2 == 1] * part.count("\n")
    return inside[: len(lines)]


def _lines_parsed(lines: list[str]) -> int:
    """Return how far the parser gets, which is `sys.maxsize` if it finds no fault."""
    try:
        parse("\n".join(lines), any_size=True)
    except CodeProblem as problem:
        return problem.line or 0
    return sys.maxsize


def _may_be_code(lines: list[str]) -> bool:
    """Tell prose and output from code. Code with a slip counts, so that the slip is reported."""
    return any(map(_CODE.match, lines)) or _lines_parsed(lines) == sys.maxsize


def _python_in(lines: list[str]) -> list[str]:
    """Clean each block between Markdown's fences. Blank the fences, prose and other languages."""
    blocks: list[tuple[str, list[str]]] = [("", [])]
    for line, is_string in zip(lines, _in_string(lines), strict=True):
        if not is_string and (fence := _FENCE.match(line)):
            blocks.append((fence[1].lower(), [""]))
        else:
            blocks[-1][1].append(line)
    if len(blocks) == 1:
        return _cleaned(lines)
    kept = []
    for language, block in blocks:
        code = _cleaned(block)
        if language:
            is_python = "py" in language or _lines_parsed(code) == sys.maxsize
        else:
            is_python = _may_be_code(code)
        kept += code if is_python else [""] * len(code)
    return kept


def _cleaned(lines: list[str]) -> list[str]:
    """Return the first reading of a block that parses, or else the one that parses furthest."""
    readings = []
    for unnumbered in _without_numbers(lines):
        code = _without_commands(_without_prompts(unnumbered))
        readings += [_without_margin(code), _without_margin_after_first(code)]
    return max(readings, key=_lines_parsed)


def _without_numbers(lines: list[str]) -> list[list[str]]:
    """Return the readings without line numbers, which may or may not be padded to one width."""
    filled = [at for at, line in enumerate(lines) if _is_statement(line)]
    if not filled:
        return [lines]
    pattern = _NUMBER_AND_BAR if _NUMBER_AND_BAR.match(lines[filled[0]]) else _NUMBER
    offsets = set()
    removed, padded = list(lines), list(lines)
    for at in filled:
        match = pattern.match(lines[at])
        if not match:
            return [lines]
        offsets.add(int(match[1]) - at)
        removed[at] = lines[at][match.end() :]
        padded[at] = " " * match.end() + removed[at]
    return [removed, padded] if len(offsets) == 1 else [lines]


def _without_prompts(lines: list[str]) -> list[str]:
    """Take the prompts from a console's or a notebook's lines, and blank what it answered."""
    inside = _in_string(lines)
    prompts = _prompts(lines, inside)
    if not any(prompts):
        return lines
    code: list[str] = []
    for has_prompt, group in groupby(range(len(lines)), lambda at: bool(prompts[at])):
        places = list(group)
        run = [lines[at].removeprefix(prompts[at]) for at in places]
        # Some pages show a prompt only on a statement's first line.
        goes_on = inside[places[0]] or run[0].startswith((" ", "\t"))
        run = list(takewhile(lambda line: not _RESULT.match(line), run))
        if not (has_prompt or goes_on or _may_be_code(run)):
            run = []
        code += run + [""] * (len(places) - len(run))
    return code


def _prompts(lines: list[str], inside: list[bool]) -> list[str]:
    """Return each line's prompt, which is empty if it has none."""
    prompts = []
    last = None
    for line, is_string in zip(lines, inside, strict=True):
        dots = _CONTINUATION.match(line)
        if not is_string and (match := _PROMPT.match(line)):
            last = match
            prompts.append(match[0])
        # Python has dots of its own. A prompt's have a colon, or stand right under `>>>`.
        elif dots and last and (dots[2] or (last[2] == ">>>" and last[1] == dots[1])):
            prompts.append(dots[0])
        else:
            prompts.append("")
    return prompts


def _without_commands(lines: list[str]) -> list[str]:
    """Blank the lines that are for a shell or a notebook. An indented one may be a whole block."""
    code = []
    for line, is_string in zip(lines, _in_string(lines), strict=True):
        command = None if is_string else _COMMAND.match(line)
        if command:
            code.append(f"{command[1]}pass" if command[1] else "")
        else:
            code.append(line)
    return code


def _is_statement(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")


def _margin(lines: list[str], start: int = 0) -> str:
    """Return the indent that all code has, from the line at `start` on."""
    pairs = list(zip(lines, _in_string(lines), strict=True))[start:]
    code = [line for line, is_string in pairs if _is_statement(line) and not is_string]
    return commonprefix([line.removesuffix(line.lstrip()) for line in code])  # noqa: RUF071


def _without_margin(lines: list[str]) -> list[str]:
    margin = _margin(lines)
    pairs = list(zip(lines, _in_string(lines), strict=True))
    # If a string reaches into the margin, the strings were not indented along with the code.
    in_strings_too = all(
        line.startswith(margin) for line, is_string in pairs if is_string and line.strip()
    )
    return [
        line.removeprefix(margin) if in_strings_too or not is_string else line
        for line, is_string in pairs
    ]


def _without_margin_after_first(lines: list[str]) -> list[str]:
    """A selection that starts at a block's first letter leaves out that line's indent."""
    first = next((at for at, line in enumerate(lines) if _is_statement(line)), None)
    if first is None:
        return lines
    margin = _margin(lines, first + 1)
    # Under a line such as `def f():`, an odd indent is more likely a slip in its body.
    if lines[first].partition("#")[0].rstrip().endswith(":") and len(margin.expandtabs()) % 4:
        return lines
    return _without_margin([*lines[:first], margin + lines[first].lstrip(), *lines[first + 1 :]])


def _with_advice(problem: CodeProblem, lines: list[str]) -> CodeProblem:
    """Add to a syntax error what to remove or replace, if copying may have caused it."""
    number, error = problem.line or 1, problem.values["cause"]
    line = "".join(lines[number - 1 : number])
    if re.search("invalid character '[“”‘’„«»]'", str(error)):
        cause = Problem("Python needs straight quotes. Replace the curly ones with \" or '.")
        return at_line(number, cause)
    mark = _PROMPT.match(line) or _CONTINUATION.match(line) or _NUMBER.match(line)
    starts_code = keyword.iskeyword(re.split(r"\W", line)[0]) or _CODE.match(line)
    if mark and not line.startswith(" "):
        extra = mark[0]
    elif line[:1].strip(" \t)]}\"'") and not starts_code:
        extra = line
    else:
        return problem
    cause = Problem(
        "{error}. If “{text}” was copied along with the code, remove it and all like it.",
        error=error,
        text=extra.strip()[:_LONGEST_QUOTE],
    )
    return at_line(number, cause)
