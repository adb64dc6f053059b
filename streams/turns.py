"""A lock that serves in the order of arrival. With a plain one, a busy pipeline would keep questions out for good."""

import threading
from collections import deque


class Turns:
    def __init__(self) -> None:
        self._moved = threading.Condition()
        self._line: deque[object] = deque()

    def __enter__(self) -> None:
        with self._moved:
            self._line.append(ticket := object())
            try:
                self._moved.wait_for(lambda: self._line[0] is ticket)
            except BaseException:  # such as Ctrl-C in a notebook
                self._line.remove(ticket)
                self._moved.notify_all()
                raise

    def __exit__(self, *_: object) -> None:
        with self._moved:
            self._line.popleft()
            self._moved.notify_all()
