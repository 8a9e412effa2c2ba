"""Parts of the language that are not built yet, so that using one is not reported as a misspelling.

A plugin that provides one of these ops takes precedence over this list.
"""

from kairo_tool.api import CompileError, Span

FUNCTIONS = ("size", "sample_rate", "index", "add_at", "record", "convolve")
LIBRARY = "std/"
DIALECT_OPS = tuple(f"kairo.*.{name}" for name in FUNCTIONS)
"""As shell patterns."""


def not_available(what: str, span: Span, hint: str = "") -> CompileError:
    return CompileError.at(span, f"{what} is not available yet", hint)
