"""Where a loader stands in its epochs, and how set_epoch, a trainer and a resume move it."""

from colout_cli.api.state import Position


class Cursor:
    def __init__(self) -> None:
        self.next = Position(0)
        """Where the next pass starts."""
        self.reached = Position(0)
        """The place after the last batch that was handed out."""
        self._loaded: Position | None = None
        self._passes_since_loading = 0
        self._trainer_lead = 0

    def load(self, position: Position) -> None:
        self._loaded, self._passes_since_loading = position, 0
        self.reached, self.next = position, position.onward

    def set_epoch(self, epoch: int) -> None:
        """An epoch that was just resumed keeps its place."""
        resumed = self._resumed
        self.next = resumed if resumed and resumed.epoch == epoch else Position(epoch)
        self.reached = self.next

    def follow_trainer(self, epoch: int) -> None:
        """Like `set_epoch`, but the rest of a resumed epoch comes first, whatever its number.

        Lightning counts an epoch that `max_steps` cut short as done, and asks for its rest under
        the next number. From then on, its numbers are ahead of ours.
        """
        if self._was_cut_after_resuming():
            self.load(self.reached)
        if self._resumed:
            self._trainer_lead = max(0, epoch - self._resumed.onward.epoch)
        self.set_epoch(epoch - self._trainer_lead)

    def start_pass(self) -> None:
        self.reached, self.next = self.next, Position(self.next.epoch + 1)
        self._passes_since_loading += 1

    @property
    def _resumed(self) -> Position | None:
        return None if self._passes_since_loading else self._loaded

    def _was_cut_after_resuming(self) -> bool:
        """Resumed with `max_steps` at an epoch's end, Lightning ends the next after one batch."""
        from_an_end = self._loaded is not None and self._loaded.is_at_end
        return from_an_end and self._passes_since_loading == 1 and self.reached.done == 1
