"""How long work tells of its progress."""


class Progress:
    """Listens and says nothing; `Meter` is the version that draws."""

    def start(self, title: str, total: int | None = None, unit: str = "samples") -> None:
        """A new phase begins, which ends the one before."""

    def advance(self, amount: int) -> None:
        """`amount` more units of the current phase are done."""

    def tell(self, news: str) -> None:
        """Something that explains a wait, and stays on the screen."""
