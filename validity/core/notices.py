"""Warnings that travel with a result."""


class Notice(str):
    """A warning: a `code` for programs and a `text` for people.

    It is also its documented string, "code: text", so results list it as it is.
    """

    code: str
    text: str

    def __new__(cls, code: str, text: str) -> "Notice":
        notice = super().__new__(cls, f"{code}: {text}")
        notice.code, notice.text = code, text
        return notice

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.code, self.text

    @classmethod
    def parse(cls, saved: str) -> "Notice":
        """Return the notice that was saved as this string."""
        code, _, text = saved.partition(": ")
        return cls(code, text)
