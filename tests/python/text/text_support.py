"""The program that exposes the text and grammar layers, and strings to try on it."""

import json
import random
import subprocess


class Refusal(Exception):
    pass


class TextDriver:
    def __init__(self, build_dir):
        program = build_dir / "tests/text/text_driver"
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __call__(self, action, **fields):
        self.process.stdin.write(json.dumps({"action": action, **fields}).encode() + b"\n")
        self.process.stdin.flush()
        reply = json.loads(self.process.stdout.readline())
        if "error" in reply:
            raise Refusal(reply["error"])
        return reply["answer"]

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0


# Only characters whose properties have stood still, as the libraries follow different versions of Unicode.
ALPHABETS = [
    "etaoinshrdlu",
    "abcXYZ",
    "0123456789",
    "٠١٢٣४५６７½²Ⅳ",
    " ",
    " \t\r\n",
    "\x0b\x0c\x85\xa0\u1680\u180e\u2003\u2028\u200b\u200d\u3000\ufeff\x01\x1c\x7f",
    "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~",
    "“”‘’—…«»¿、。！？：€±→",
    "éèüßñøÅİıſǅʰ",
    "aeo\u0301\u0308\u0323\u0327\u212b",
    "привтМирЁй",
    "αβγΣςΩά",
    "שלוםעִ",
    "مرحبالعَ",
    "नमस्तेदुिया\u0958",
    "สวัสดีครบ",
    "你好世界的是々〇𠀀\uf900",
    "こんにちはカタナーｶが",
    "안녕하세요ㄱ\u1100\u1161\u11a8",
    "😀👍🏽🇫🇷❤\ufe0f\u200d🦙",
]
FRAGMENTS = ["'s", "'T", "'re", "'LL", "'d", " the", " Hello", "World", "HTTPServer", "\r\n", "\n\n", "    ", "1234567"]


def varied_strings(count, seed):
    """Runs of many scripts, side by side."""
    rng = random.Random(seed)

    def run():
        if rng.random() < 0.3:
            return rng.choice(FRAGMENTS)
        text = "".join(rng.choices(rng.choice(ALPHABETS), k=rng.choice([1, 1, 2, 3, 5, 9])))
        return text[0] * rng.randrange(10, 140) if rng.random() < 0.02 else text

    return ["".join(run() for _ in range(rng.randrange(1, 12))) for _ in range(count)]
