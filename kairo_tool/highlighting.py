"""A Pygments lexer for .kairo sources. `editors/vscode` has the same rules as a TextMate grammar."""

from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace

KEYWORDS = (
    "at", "const", "else", "flow", "for", "if", "import", "in", "let", "out", "param", "rate", "rec",
    "return", "then", "until", "var",
)  # fmt: skip
TYPES = ("stream", "field", "tensor", "vec", "complex", "f16", "f32", "f64", "i32")


class KairoLexer(RegexLexer):  # type: ignore[misc]
    name, aliases, filenames = "Kairo", ("kairo",), ("*.kairo",)
    tokens = {  # noqa: RUF012
        "root": [
            (r"\s+", Whitespace),
            (r"(?:#|//).*", Comment.Single),
            (r'"[^"\n]*"?', String.Double),
            (
                r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?:[ \t]+(?:k?Hz|[mu]?s|samples|rad|deg|dB)\b|\w*)",
                Number,
            ),
            (r"(scene)(\s+)(\w+)", bygroups(Keyword, Whitespace, Name.Class)),
            (r"(fn)(\s+)(\w+)", bygroups(Keyword, Whitespace, Name.Function)),
            (words(KEYWORDS, suffix=r"\b"), Keyword),
            (words(("and", "or", "not"), suffix=r"\b"), Operator.Word),
            (words(("true", "false", "pi", "inf", "none"), suffix=r"\b"), Keyword.Constant),
            (words(TYPES, suffix=r"\b(?!\()"), Keyword.Type),
            (r"\w+(?=\()", Name.Function),
            (r"\w+", Name),
            (r"\|>|[<>=!]=|[-+*/%@<>=]", Operator),
            (r"[][(){},;:]", Punctuation),
        ]
    }
