"""A program on a terminal of its own."""

import os
import re
import select
import subprocess
import termios

PATIENCE = 30  # Seconds, after which a test has hung.


class PseudoTerminal:
    def __init__(self, *command):
        self.screen, keyboard = os.openpty()
        termios.tcsetwinsize(keyboard, (40, 200))
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)],
            stdin=keyboard,
            stdout=keyboard,
            stderr=keyboard,
            env=os.environ | {"TERM": "xterm"},
        )
        os.close(keyboard)
        self.unread = b""

    def type(self, keys):
        os.write(self.screen, keys.encode())

    def expect(self, pattern):
        while not (found := re.search(pattern.encode(), self.unread, re.DOTALL)):
            assert select.select([self.screen], [], [], PATIENCE)[0], self.unread
            self.unread += os.read(self.screen, 1 << 16)
        self.unread = self.unread[found.end() :]
        return [group.decode() for group in found.groups()]

    def await_prompt(self, prompt="> "):
        """The editor shows its prompt just before it takes over the keyboard."""
        self.expect(prompt)
        while termios.tcgetattr(self.screen)[3] & termios.ICANON:
            assert self.process.poll() is None
            select.select([], [], [], 0.001)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.screen)
