"""Compares a published model with transformers on ten pictures: python -m tools.towers.real CHECKPOINT MMPROJ MODEL...

It needs the `norma` package. Each picture's prompt is followed by the first MODEL's description of it, and the top
token is compared at every position, the image's too.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_image

import norma


def pictures() -> list[Image.Image]:
    """Mostly long or tall, as those have few tiles."""
    temple, flower = (Image.fromarray(load_sample_image(name)) for name in ("china.jpg", "flower.jpg"))
    sign = Image.new("RGB", (900, 220), "white")
    ImageDraw.Draw(sign).text((40, 50), "Open on Sunday", "black", font_size=100)
    shapes = Image.new("RGB", (131, 600), "white")
    ImageDraw.Draw(shapes).ellipse((10, 240, 120, 350), "red")
    return [
        flower,
        temple.crop((0, 100, 640, 250)),
        temple.crop((120, 0, 220, 427)),
        temple.resize((3001, 700)),
        flower.crop((150, 170, 470, 245)),
        flower.resize((333, 1500)),
        flower.resize((64, 15)),
        temple.convert("L").convert("RGB").crop((0, 60, 640, 360)),
        sign,
        shapes,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.towers.real", description=__doc__)
    for name in ("checkpoint", "mmproj"):
        parser.add_argument(name, type=Path)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("-t", type=int, default=1, help="threads")
    args = parser.parse_args()

    torch.set_num_threads(args.t)
    processor = transformers.AutoProcessor.from_pretrained(args.checkpoint, backend="pil")
    theirs = transformers.AutoModelForImageTextToText.from_pretrained(args.checkpoint, dtype=torch.float32)
    ours = {path.name: norma.Model(path, mmproj=args.mmproj, threads=args.t) for path in args.models}
    agreements: dict[str, list[bool]] = {name: [] for name in ours}
    for image in pictures():
        messages = [
            {"role": "user", "content": [{"type": "image", "image": image}, {"type": "text", "text": "Describe it."}]}
        ]
        reply = ours[args.models[0].name].chat(messages, temperature=0, max_tokens=24).text.strip()
        messages.append({"role": "assistant", "content": [{"type": "text", "text": reply}]})
        inputs = processor.apply_chat_template(
            messages, continue_final_message=True, tokenize=True, return_dict=True, return_tensors="pt"
        )
        with torch.no_grad():
            expected = theirs(**inputs, use_cache=False).logits[0].argmax(dim=1).numpy()
        print(f"{image.width}x{image.height}, {len(expected)} positions: {reply!r}")
        for name, model in ours.items():
            agrees = model.logits(messages).argmax(axis=1) == expected
            agreements[name] += agrees.tolist()
            print(f"  {name}: {agrees.mean():.2%}", flush=True)
    for name, each in agreements.items():
        print(f"{name}: {np.mean(each):.2%} of {len(each)}")


main()
