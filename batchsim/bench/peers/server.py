"""The program in which one peer is timed. It answers each line of JSON with another."""

import gc
import json
import os
import signal
import sys
from typing import Any

from batchsim.bench.peers import ALL_PEERS, Peer
from batchsim.bench.timing import TimedLoop

_WARM_UP_SECONDS = 0.03


class Server:
    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._loops: dict[str, TimedLoop] = {}

    def build(self, task: str, lanes: int, options: dict[str, Any]) -> None:
        """Import, construct and compile: all that may be done while other peers do the same."""
        self._loops = {}
        gc.unfreeze()
        self._loops = dict(self._peer.settings(task, lanes, **options))
        for loop in self._loops.values():
            loop.run(calls=2)
        gc.freeze()  # The peer is not to pay for collections that walk the pool of actions.

    def tune(self, seconds: float) -> str:
        """Keep only the fastest setting, and name it."""
        for loop in self._loops.values():
            loop.run(_WARM_UP_SECONDS)
        best = dict.fromkeys(self._loops, 0.0)
        for _ in range(3 if len(best) > 1 else 0):
            for name, loop in self._loops.items():
                best[name] = max(best[name], loop.sample(seconds))
        name = max(best, key=best.__getitem__)
        self._loops = {name: self._loops[name]}
        return name

    def sample(self, seconds: float) -> float:
        (loop,) = self._loops.values()
        return loop.sample(seconds)


def main(name: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever the peer prints stays out of the replies.
    server = Server(ALL_PEERS[name])
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            reply = {"value": getattr(server, method)(*arguments)}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
