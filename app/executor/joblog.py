"""A job's output, bounded: its start, and its end, where the cause of a crash is."""

HEAD_BYTES = 768 * 1024
TAIL_BYTES = 256 * 1024


class JobLog:
    def __init__(self) -> None:
        self._unsent = bytearray()
        self._tail = bytearray()
        self._total_bytes = 0

    def write(self, chunk: bytes) -> None:
        room = max(HEAD_BYTES - self._total_bytes, 0)
        self._total_bytes += len(chunk)
        self._unsent += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[:-TAIL_BYTES]

    def take(self) -> bytes:
        """What can be stored now."""
        taken, self._unsent = bytes(self._unsent), bytearray()
        return taken

    def take_rest(self) -> bytes:
        skipped = self._total_bytes - HEAD_BYTES - TAIL_BYTES
        gap = f"\n[benchd left out {skipped:,} bytes]\n".encode() if skipped > 0 else b""
        return self.take() + gap + self._tail
