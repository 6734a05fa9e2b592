"""`norma run` on a terminal."""

import re
import select
from pathlib import Path

import pytest
from pseudo_terminal import PATIENCE, PseudoTerminal

UP, LEFT = "\033[A", "\033[D"


class Terminal(PseudoTerminal):
    def await_reading(self):
        """A signal interrupts the editor only once it is waiting for a key again."""
        while Path(f"/proc/{self.process.pid}/stat").read_text().split()[2] != "S":
            select.select([], [], [], 0.001)

    def send(self, keys):
        self.await_prompt()
        self.type(keys + "\r")

    def ask(self, keys):
        """The reply, and how many tokens the prompt had and how many were cached."""
        self.send(keys)
        reply, tokens, cached = self.expect(r"2004l([a-z]+)\r\n[^\n]*prompt: (\d+) tokens \((\d+) cached\)")
        return reply, int(tokens), int(cached)


@pytest.fixture
def start(build_dir, tiny):
    terminals = []

    def begin(*flags):
        terminals.append(Terminal(build_dir / "norma", "run", "-m", tiny, "-t", 1, "--temp", 0, *flags))
        return terminals[-1]

    yield begin
    for terminal in terminals:
        terminal.close()


@pytest.fixture
def answer(norma, tiny):
    """The reply to a prompt given with -p, and the prompt's size."""

    def run(prompt):
        process = norma("run", "-m", tiny, "--temp", 0, "-n", 12, "-p", prompt)
        return process.stdout.strip(), int(re.findall(r"prompt: (\d+)", process.stderr)[0])

    return run


def test_lines_can_be_edited_and_recalled_and_turns_are_not_recomputed(start, answer):
    terminal = start("-n", 12)
    reply, tokens, _ = terminal.ask(f"Hélo{LEFT}l")
    assert (reply, tokens) == answer("Héllo")
    assert terminal.ask("More")[2] == tokens + 11
    terminal.send("/clear")
    terminal.expect("/clear\r\n")
    assert terminal.ask(UP * 3)[:2] == (reply, tokens)
    terminal.await_prompt()
    terminal.type("\x04")
    assert terminal.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("keys", ["\033[200~one\r\ttwo\033[201~", "\033[200~one\r\n\ttwo\033[201~", "one\\\r\ttwo"])
def test_a_message_can_have_several_lines(start, answer, keys):
    terminal = start("-n", 12, "-st")
    assert terminal.ask(keys)[:2] == answer("one\n\ttwo")
    assert terminal.process.wait(PATIENCE) == 0


def test_ctrl_c_stops_a_reply_or_a_line_and_not_the_program(start):
    terminal = start()
    terminal.send("Go")
    terminal.expect("[a-z]{20}")
    terminal.type("\x03")
    terminal.expect(r"\(stopped\)")
    terminal.await_prompt()
    terminal.type("never mind")
    terminal.expect("never mind")
    terminal.await_reading()
    terminal.type("\x03")
    terminal.send("/exit")
    assert terminal.process.wait(PATIENCE) == 0


def test_a_message_that_does_not_fit_leaves_the_conversation_as_it_was(start, answer):
    terminal = start("-n", 12, "-c", 64)
    terminal.send("x" * 80)
    terminal.expect("exceeds the available context size of 64")
    assert terminal.ask("Hi")[:2] == answer("Hi")


def test_a_long_conversation_loses_its_oldest_turns(start):
    terminal = start("-n", 12, "-c", 200, "-sys", "Be brief")
    sizes = [terminal.ask(letter * 20)[1] for letter in "abc"]
    terminal.send("d" * 20)
    terminal.expect("no longer sees the oldest turn")
    assert terminal.expect(r"prompt: (\d+) tokens") == [str(sizes[-1])]


def test_no_command_reaches_the_model(start, answer):
    terminal = start("-n", 12)
    terminal.send("/help")
    terminal.expect("/image FILE +Add a picture")
    terminal.expect("/clear +Start again")
    terminal.send("/set system Rhyme")
    terminal.expect("there is no command '/set system Rhyme'")
    terminal.send("/Show-info")
    terminal.expect("there is no command '/Show-info'")
    assert terminal.ask("/usr/bin")[:2] == answer("/usr/bin")
    terminal.send("/bye ")
    assert terminal.process.wait(PATIENCE) == 0


def test_a_model_cannot_send_commands_to_the_terminal(start):
    terminal = start("-p", "Hi", "--grammar", r'root ::= "<\x1B]0;title\x07>"')
    assert terminal.expect("<(.*)>") == ["]0;title"]
