"""Measures how much norma's rounding adds to a quantized file's KL divergence from the unquantized model.

Each figure is the divergence of the file, over that of the same weights decoded to F32, beside which no activation
is rounded. Fails if one is above the limit.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

LIMIT = 1.25
MIXES = ["Q8_0", "Q6_K", "Q4_K_M"]


class Trial:
    """One checkpoint. What is slow to make stays in the folder, for the next run."""

    def __init__(self, checkpoint: Path, arguments: argparse.Namespace) -> None:
        self.norma, self.stem = arguments.norma, arguments.folder / checkpoint.name
        self.exact, self.base = self.file("F32.gguf"), self.file("base.kld")
        if not self.base.exists():
            self.run("convert", checkpoint, "-o", self.exact, "--outtype", "f32")
            text = ["-f", arguments.text, "--chunks", arguments.chunks]
            self.run("perplexity", "-m", self.exact, *text, "--kl-divergence-base", self.base)

    def file(self, ending: str) -> Path:
        return Path(f"{self.stem}-{ending}")

    def run(self, *words: object, isa: str = "") -> str:
        command = [str(word) for word in (self.norma, *words)]
        process = subprocess.run(command, env=os.environ | {"NORMA_ISA": isa}, capture_output=True, text=True)
        if process.returncode != 0:
            sys.exit(process.stderr.strip())
        return process.stdout

    def divergence(self, model: Path, isa: str = "") -> float:
        report = self.run("perplexity", "-m", model, "--kl-divergence-base", self.base, "--kl-divergence", isa=isa)
        return float(re.findall(r"Mean +KLD *: +(\S+)", report)[0])

    def of_weights_alone(self, mix: str) -> float:
        quantized, decoded, found = (self.file(mix + ending) for ending in (".gguf", "-decoded.gguf", ".txt"))
        if not found.exists():
            self.run("quantize", self.exact, quantized, mix)
            self.run("quantize", "--allow-requantize", quantized, decoded, "F32")
            found.write_text(str(self.divergence(decoded)))
            decoded.unlink()
        return float(found.read_text())

    def ratio(self, mix: str, isa: str) -> float:
        least = self.of_weights_alone(mix)
        return self.divergence(self.file(f"{mix}.gguf"), isa) / least


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.added_error", description=__doc__)
    parser.add_argument("checkpoints", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--text", type=Path, default=Path("/usr/share/common-licenses/GPL-3"))
    parser.add_argument("--chunks", type=int, default=4, help="of 512 tokens")
    parser.add_argument("--isa", nargs="+", default=[""], help="values of NORMA_ISA")
    parser.add_argument("--mixes", nargs="+", default=MIXES)
    parser.add_argument("--norma", type=Path, default=Path("build/norma"))
    parser.add_argument("--folder", type=Path, default=Path("build/models"), help="for the files that it makes")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    worst = 0.0
    print("| Model | Mix |", " | ".join(isa or "Ratio" for isa in arguments.isa), "|")
    print("|---" * (2 + len(arguments.isa)) + "|")
    for checkpoint in arguments.checkpoints:
        trial = Trial(checkpoint, arguments)
        for mix in arguments.mixes:
            ratios = [trial.ratio(mix, isa) for isa in arguments.isa]
            print(f"| {checkpoint.name} | {mix} |", " | ".join(f"{ratio:.2f}" for ratio in ratios), "|", flush=True)
            worst = max(worst, *ratios)
    sys.exit(f"the worst is {worst:.2f}, and the limit {LIMIT}" if worst > LIMIT else 0)


if __name__ == "__main__":
    main()
