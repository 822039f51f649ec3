"""Getting one verified file from the first mirror that has it."""

import hashlib
import time
from collections.abc import Sequence
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import Request, build_opener

from colout_cli.errors import ColoutError, cause_of, in_bytes
from colout_cli.formats.atomic import writing
from colout_cli.formats.causes import wrong_kind_of_file
from colout_cli.runtime.progress import Progress
from colout_cli.version import __version__

ROUNDS = 3
LONGEST_WAIT_SECONDS = 120
MOST_BYTES = 100_000_000
SLOWEST_BYTES_PER_SECOND = 1000


class _Failure(Exception):
    def __init__(self, cause: str, may_pass: bool = False) -> None:
        super().__init__(cause)
        self.may_pass = may_pass


class Mirrors:
    """Tries mirrors in turn, and again, a few times, those whose failure may pass."""

    def __init__(self, places: Sequence[str], timeout: float, progress: Progress) -> None:
        self.places, self.timeout, self.progress = list(places), timeout, progress
        self._ready_at: dict[str, float] = {}
        """When a mirror that sent `Retry-After` may be asked again, on the monotonic clock."""

    def fetch(self, path: Path, md5: str) -> bool:
        """Make `path` the file with this checksum. Returns whether it had to be fetched."""
        if path.is_file() and _md5(path.read_bytes()) == md5:
            return False
        failures: dict[str, _Failure] = {}
        for round_ in range(ROUNDS):
            due = [
                place for place in self.places if place not in failures or failures[place].may_pass
            ]
            time.sleep(round_ / 2 if due else 0)
            for place in sorted(due, key=self._seconds_until_ready):
                try:
                    self._wait_for(place)
                    data = self._get(place, path.name)
                    if _md5(data) != md5:
                        raise _Failure(wrong_kind_of_file(data[:64]) or "its checksum is wrong")
                except _Failure as failure:
                    failures[place] = failure
                    continue
                with writing(path) as file:
                    file.write(data)
                self.places.sort(key=lambda each: each in failures)  # the next file need not wait
                return True
        raise ColoutError(
            f"No mirror gave {path.name}:",
            "Try again later, or put the .gz files into a folder and give it as --mirror FOLDER.",
            [f"{place}: {failure}" for place, failure in failures.items()],
        )

    def _seconds_until_ready(self, place: str) -> float:
        return max(0, self._ready_at.get(place, 0) - time.monotonic())

    def _wait_for(self, place: str) -> None:
        seconds = self._seconds_until_ready(place)
        if seconds > LONGEST_WAIT_SECONDS:
            raise _Failure(f"it asks to be left alone for {seconds:,.0f} s")
        if seconds:
            self.progress.start(f"Waiting {seconds:.0f} s, as the mirror asks")
            time.sleep(seconds)

    def _get(self, place: str, name: str) -> bytes:
        url = (
            f"{place.rstrip('/')}/{name}"
            if "://" in place
            else Path(place, name).absolute().as_uri()
        )
        try:
            request = Request(url, headers={"User-Agent": f"colout/{__version__}"})
            # A new opener reads the proxies from the environment.
            with build_opener().open(request, timeout=self.timeout) as response:
                promised = int(response.headers.get("Content-Length") or 0)
                self.progress.start(name, promised or None, "bytes")
                data, start = bytearray(), time.monotonic()
                while chunk := response.read1(1 << 20):
                    data += chunk
                    self.progress.advance(len(chunk))
                    if len(data) > MOST_BYTES:
                        raise _Failure(f"it sent over {in_bytes(MOST_BYTES)}")
                    if (
                        time.monotonic() - start
                        > self.timeout + len(data) / SLOWEST_BYTES_PER_SECOND
                    ):
                        raise TimeoutError
        except HTTPError as error:
            if wait := _retry_seconds(error.headers.get("Retry-After", "")):
                self._ready_at[place] = time.monotonic() + wait
            raise _Failure(
                f"HTTP {error.code} {error.reason}", error.code >= 500 or error.code == 429
            ) from None
        except (OSError, HTTPException, ValueError) as error:
            reason = error.reason if isinstance(error, URLError) else error
            if isinstance(reason, TimeoutError):
                raise _Failure(f"it stalled for {self.timeout:g} s") from None
            cause = cause_of(reason) if isinstance(reason, Exception) else str(reason)
            raise _Failure(cause, isinstance(reason, ConnectionError | IncompleteRead)) from None
        if len(data) < promised:
            raise _Failure(f"it sent {len(data):,} of {promised:,} bytes", may_pass=True)
        return bytes(data)


def _retry_seconds(header: str) -> float:
    """`Retry-After` holds a number of seconds or a date. Anything else counts as 0."""
    if header.strip().isdecimal():
        return float(header)
    try:
        date = parsedate_tz(header)
        return max(0, mktime_tz(date) - time.time()) if date else 0
    except ValueError, OverflowError:
        return 0


def _md5(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()
