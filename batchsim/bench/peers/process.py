"""A peer in a process of its own, where it can neither disturb others nor end the run."""

import json
import math
import queue
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from typing import Any

_MESSAGE_LENGTH = 200


class PeerProcess:
    """Once a request has failed, `problem` says why, and the rest of that case is skipped."""

    def __init__(self, name: str, timeout: float) -> None:
        self.problem: str | None = None
        self._timeout = timeout
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it.)
        self._process: Any = subprocess.Popen(
            [sys.executable, "-m", "batchsim.bench.peers.server", name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )
        self._replies: queue.SimpleQueue[str] = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def start_building(self, task: str, lanes: int, options: dict[str, Any]) -> None:
        """Begin a new case. `wait` must follow."""
        if self._process.poll() is None:
            self.problem = None
        self._send("build", task, lanes, options)

    def wait(self, seconds: float = 0.0) -> Any:
        """The answer to the latest request, which asked for about `seconds` of work."""
        if self.problem:
            return None
        try:
            line = self._replies.get(timeout=self._timeout + 10 * seconds)
        except queue.Empty:
            self._stop()
            self.problem = f"stopped after {self._timeout:g} s without an answer"
            return None
        reply = json.loads(line) if line else {"error": self._last_words()}
        if "error" in reply:
            self.problem = " ".join(reply["error"].split())[:_MESSAGE_LENGTH]
        return reply.get("value")

    def tune(self, seconds: float) -> str:
        """Have it try each of its settings in samples of `seconds`; the name of the fastest."""
        self._send("tune", seconds)
        return self.wait(seconds) or ""

    def sample(self, seconds: float) -> float:
        self._send("sample", seconds)
        return self.wait(seconds) or math.nan

    def close(self) -> None:
        self._stop()
        with suppress(OSError):
            self._process.stdin.close()
        self._log.close()

    def _send(self, *request: Any) -> None:
        if not self.problem:
            with suppress(OSError):  # It has died, as `wait` will find.
                print(json.dumps(request), file=self._process.stdin, flush=True)

    def _read(self) -> None:
        with self._process.stdout as lines:
            for line in lines:
                self._replies.put(line)
        self._replies.put("")

    def _stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def _last_words(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(self._timeout)
        self._stop()
        self._log.seek(0)
        last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"its process ended with status {self._process.returncode}. {last}"
