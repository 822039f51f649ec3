"""Where a loader stands in its epochs, and how set_epoch, a resume and Lightning move it."""

from colout_cli.api.state import Position


class Cursor:
    """It holds two positions, since a pass that is broken off does not end its epoch."""

    def __init__(self) -> None:
        self.next = Position(0)
        """Where the next pass starts."""
        self.reached = Position(0)
        """The place after the last batch that was handed out."""
        self._loaded: Position | None = None
        self._passes = 0
        """How many passes have started since the loader was made, or a state was loaded."""

    def load(self, position: Position) -> None:
        self._loaded, self._passes = position, 0
        self.reached, self.next = position, position.next_start

    def set_epoch(self, epoch: int) -> None:
        """An epoch that was just resumed keeps its place."""
        resumed = None if self._passes else self._loaded
        self.next = resumed if resumed and resumed.epoch == epoch else Position(epoch)
        self.reached = self.next

    def start_pass(self) -> None:
        self.reached, self.next = self.next, Position(self.next.epoch + 1)
        self._passes += 1

    def follow_lightning(self, epoch: int) -> None:
        """Lightning is about to start `epoch`. Our own count is better, where we have one."""
        if self._loaded is None and epoch > self.next.epoch:
            # It loads no state after a finished epoch, and can make a new loader for each epoch.
            self.set_epoch(epoch)
        elif self._loaded and self._loaded.is_at_end and self._passes == self.reached.done == 1:
            # With `max_steps`, it ends the first epoch after such a state after a single batch.
            self.next = self.reached.next_start
