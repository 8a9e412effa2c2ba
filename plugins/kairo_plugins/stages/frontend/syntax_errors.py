"""Says what is wrong with a statement that does not parse."""

from collections.abc import Callable, Collection

from lark import Token, UnexpectedToken

from kairo_plugins.stages.frontend import habits
from kairo_plugins.stages.frontend.tokens import HEADINGS, KEYWORDS
from kairo_tool.api import did_you_mean

_COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")
_ARITHMETIC = ("+", "-", "*", "/", "%", "@", "**", "and", "or")
_TERMINALS = {"NAME": "a name", "NUMBER": "a number", "STRING": "a string", "$END": "the line's end"}
_MOST_LISTED = 5
_QUOTES = 'strings take plain double quotes: "text"'
_STRAY_HINTS = {
    "^": "a power is written **",
    "'": _QUOTES,
    "\N{LEFT DOUBLE QUOTATION MARK}": _QUOTES,
    '"': "the string is not closed on this line",
    "&": "write 'and'",
    "|": "write 'or', or '|>' for a pipe",
    "!": "write 'not'",
    "?": "write: if c then a else b",
    "\N{MULTIPLICATION SIGN}": "write '*'",
    "\N{MINUS SIGN}": "write '-'",
    "\N{EN DASH}": "write '-'",
    "\N{DEGREE SIGN}": "write 'deg'",
}


def explain(
    error: UnexpectedToken, words: list[Token], rule: str, spell: Callable[[str], str]
) -> tuple[Token, str, str]:
    """The token to point at, the message and a hint. `spell` gives the text of a terminal by its name."""
    token, first = error.token, words[0]
    expected = _expected(error.expected, spell)
    if (
        rule == "statement"
        and first in HEADINGS
        and first.type != "NAME"
        and (token is first or token.type == "$END")
    ):
        return first, f"'{first}' needs a block", "put its statements in { }"
    if token.type == "$END":
        if bracket := _unclosed(words):
            return bracket, f"this '{bracket}' is never closed", ""
        lacks_else = sum(word == "if" for word in words) > sum(word == "else" for word in words)
        hint = "write: if c then a else b" if lacks_else else expected
        hint = hint if "=" in words else habits.for_declaration(first) or hint
        return words[-1], f"the line ends after '{words[-1]}'", hint
    position = next(k for k, word in enumerate(words) if word is token)
    is_statement = rule in ("statement", "heading")
    foreign = habits.for_syntax(words, position) if is_statement else ""
    if token.type == "STRAY":
        return (
            token,
            f"unexpected character {str(token)!r}",
            foreign if token in ".'~" and foreign else _STRAY_HINTS.get(token, ""),
        )
    if is_statement and position == 1 and first.type == "NAME" and token.type == "NAME":
        hint = (
            habits.STATEMENTS.get(first)
            or did_you_mean(first, (*KEYWORDS, "for", "until"))
            or "a value is named with 'let', and a function with 'fn'"
        )
        return first, f"unknown statement '{first}'", hint
    if is_statement and (hint := _habit(words, position) or foreign):
        return token, f"unexpected '{token}'", hint
    if token in KEYWORDS and "NAME" in error.expected:
        return token, f"'{token}' is a keyword, and cannot stand here", expected
    return token, f"unexpected '{token}'", expected


def _habit(words: list[Token], position: int) -> str:
    """A hint for what other languages allow."""
    token, before = words[position], words[:position]
    following = words[position + 1] if position + 1 < len(words) else None
    if not before:
        return "to continue a line, end it with the operator" if token in _ARITHMETIC else ""
    if token in _ARITHMETIC and following == "=":
        return f"write a = a {token} b, where a is a 'var'"
    if token == "*" and before[-1] == "/":
        return "a comment starts with # or //"
    if token == "if" and before[-1] in (*_ARITHMETIC, *_COMPARISONS):
        return "put the whole 'if' in parentheses"
    if token == ":" and "=" not in before and words[0] in ("let", "var", "out", "const", "fn"):
        return "only 'in', 'param' and 'let rec' state a type"
    if words[0] in ("in", "param") and "=" not in before:
        return ""
    if token in _COMPARISONS and any(word in _COMPARISONS for word in before):
        return "comparisons do not chain: write a < b and b < c"
    if token == "=" and "=" in before:
        return "a comparison is written '=='"
    if token.type == "NAME" and before[-1].type == "NUMBER":
        return "an operator is missing, or the unit is misspelt"
    return ""


def _unclosed(words: list[Token]) -> Token | None:
    opened = []
    for word in words:
        if word in ("(", "["):
            opened.append(word)
        elif word in (")", "]"):
            opened.pop()
    return opened[-1] if opened else None


def _expected(names: Collection[str], spell: Callable[[str], str]) -> str:
    if "STRING" in names and "NUMBER" in names:
        return "expected a value"
    if "PIPE" in names or len(names) > _MOST_LISTED:
        return ""
    return "expected " + " or ".join(_TERMINALS.get(name) or f"'{spell(name)}'" for name in sorted(names))
