"""Records the fixtures of image towers: python -m tools.towers [PATTERN] [--norma PROGRAM].

Each has a folder in tests/towers:
  checkpoint.npz        The checkpoint's shapes, and transformers' logits for a conversation with two pictures
  tower.gguf            The tower as norma converts it
  picture.png           A third picture
  rows.npy              transformers' rows for it
  llama_cpp_rows.npy    llama.cpp's rows for it, from tower.gguf
  llama_cpp_logits.npy  llama.cpp's logits after it
"""

import argparse
import fnmatch
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tools.towers import mtmd
from tools.towers.cases import CASES, FOLDER, Case, conversation, picture, write_checkpoint
from tools.towers.publisher import Publisher, laid_out


def record(case: Case, norma: Path, scratch: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    golden = laid_out(case, scratch)
    publisher = Publisher(case, write_checkpoint(case, golden, scratch))
    golden.logits = publisher.logits(conversation())
    golden.save(folder / "checkpoint.npz")
    image = picture(*case.size)
    image.save(folder / "picture.png")
    np.save(folder / "rows.npy", publisher.rows(image))

    convert: list[str | Path] = [norma, "convert", scratch, "--outtype", "f32", "-o"]
    subprocess.run([*convert, scratch / "model.gguf"], check=True)
    subprocess.run([*convert, folder / "tower.gguf", "--mmproj"], check=True)
    breaks = "\n\n" * (case.family == "Gemma3")  # llama.cpp leaves them out.
    prompt = f"<s>user:\n{breaks}<__media__>{breaks}what is it?</s><s>assistant:"
    rows, logits = mtmd.run(scratch / "model.gguf", folder / "tower.gguf", prompt, image)
    if case.family == "Mistral3":  # Its rows there have a token's embedding after each line.
        rows = np.delete(rows, np.s_[case.size[0] // 8 :: case.size[0] // 8 + 1], axis=0)
    np.save(folder / "llama_cpp_rows.npy", rows)
    np.save(folder / "llama_cpp_logits.npy", logits)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("pattern", nargs="?", default="*")
parser.add_argument("--norma", type=Path, default=Path("build/norma"))
arguments = parser.parse_args()
for name in fnmatch.filter(CASES, arguments.pattern):
    with TemporaryDirectory() as temporary:
        record(CASES[name], arguments.norma, Path(temporary), FOLDER / name)
    print(name)
