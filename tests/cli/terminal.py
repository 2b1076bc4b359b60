"""A program on a pseudo-terminal."""

import os
import pty
import re
import select
import subprocess
import termios

from tests.support import wait_until


class Terminal:
    def __init__(self, argv):
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 100))
        variables = os.environ | {"TERM": "xterm", "LC_ALL": "C.UTF-8"}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self.process = subprocess.Popen(["setsid", "--ctty", *argv], env=variables, **streams)
        self._theirs, self._received = theirs, b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)

    def type(self, text):
        os.write(self._ours, text.encode())

    def text(self):
        """All that it has shown, without colours and cursor movements."""
        while select.select([self._ours], [], [], 0)[0]:
            self._received += os.read(self._ours, 1 << 16)
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self._received.decode(errors="replace"))

    def wait_for(self, pattern):
        wait_until(lambda: re.search(pattern, self.text()), about=self.text)
