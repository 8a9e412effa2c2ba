from engine.toy import toy  # noqa: F401
