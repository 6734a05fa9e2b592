"""Trains a small EAGLE-3 head for a Llama-like chat model on its own replies, on the CPU."""

import argparse
import json
import random
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, AutoTokenizer

from tools.files import replacing
from tools.speculation.eagle3 import Head

VOCABULARY = 8192
BATCH = 16
HELD_OUT = 32
SHARPNESS = 1.3  # Of the model's distribution as a target, since chats are sampled below a temperature of 1.


@dataclass
class Text:
    tokens: Tensor
    prompt_size: int
    features: Tensor
    final: Tensor  # What the model's output reads.


def read_texts(model: Any, tokenizer: Any, replies: dict[str, str], layers: list[int]) -> list[Text]:
    texts = []
    for prompt, reply in replies.items():
        asked = tokenizer.apply_chat_template([{"role": "user", "content": prompt}], add_generation_prompt=True)[
            "input_ids"
        ]
        tokens = torch.tensor(asked + tokenizer.encode(reply, add_special_tokens=False))
        texts.append(Text(tokens, len(asked), torch.empty(0), torch.empty(0)))
    for batch in batches(texts):
        with torch.no_grad():
            found = model.model(
                pad_sequence([text.tokens for text in batch], True), output_hidden_states=True, use_cache=False
            )
        features = torch.cat([found.hidden_states[layer] for layer in layers], -1)
        for row, text in enumerate(batch):
            text.features = features[row, : len(text.tokens)].clone()
            text.final = found.last_hidden_state[row, : len(text.tokens)].clone()
    return texts


def batches(texts: list[Text]) -> list[list[Text]]:
    """Texts of like length go together, so that little is padding."""
    ordered = sorted(texts, key=lambda text: len(text.tokens) + 16 * random.random())
    found = [ordered[first : first + BATCH] for first in range(0, len(ordered), BATCH)]
    random.shuffle(found)
    return found


def likeliest_tokens(texts: list[Text], vocabulary_size: int) -> Tensor:
    """Those of the replies, and then those that the tokenizer merged first."""
    counts = torch.bincount(torch.cat([text.tokens for text in texts]), minlength=vocabulary_size)
    return (counts + 3000 / (1 + torch.arange(vocabulary_size))).topk(VOCABULARY).indices.sort().values


def losses(head: Head, batch: list[Text], steps: int) -> tuple[Tensor, list[float]]:
    """The cross entropy against the model's distribution, and at each step how often their best tokens agree."""
    features, tokens, final = (
        pad_sequence([getattr(text, part) for text in batch], True) for part in ("features", "tokens", "final")
    )
    if head.training:
        features = features + 0.3 * head.spreads * torch.randn_like(features)
    places = torch.arange(tokens.shape[1])
    in_reply = torch.stack([(places >= text.prompt_size) & (places < len(text.tokens)) for text in batch])
    wanted = torch.softmax((final[in_reply] @ head.output.T).float() * SHARPNESS, -1)
    row, place = in_reply.nonzero(as_tuple=True)
    total, agreements = torch.zeros(()), []
    with torch.autocast("cpu", torch.bfloat16):
        for step, result in enumerate(head(features, tokens, steps)):
            logits = (result[row, place - 1 - step] @ head.output.T).float()
            total = total + functional.cross_entropy(logits, wanted) * 0.8**step
            if not head.training:
                agreements.append((logits.argmax(-1) == wanted.argmax(-1)).float().mean().item())
    return total, agreements


def train(head: Head, texts: list[Text], epochs: list[int]) -> None:
    random.shuffle(texts)
    held_out, texts = texts[:HELD_OUT], texts[HELD_OUT:]
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.Muon(head.linear.parameters(), lr=0.012, weight_decay=0.05),
        torch.optim.AdamW(head.norm.parameters(), lr=0.004, weight_decay=0),
    ]
    count = len(epochs) * len(batches(texts))
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: min((done + 1) / 10, 1, 1.4 * (1 - done / count)))
        for optimizer in optimizers
    ]
    for steps in epochs:
        head.train()
        for batch in batches(texts):
            head.zero_grad()
            torch.autograd.backward(losses(head, batch, steps)[0])
            for optimizer, schedule in zip(optimizers, schedules, strict=True):
                optimizer.step()
                schedule.step()
        with torch.no_grad():
            agreements = ", ".join(f"{share:.1%}" for share in losses(head.eval(), held_out, 3)[1])
        print(f"after {time.process_time():.0f} s, held-out agreement at three steps: {agreements}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.speculation.train", description=__doc__)
    parser.add_argument("checkpoint", help="the model, for transformers")
    parser.add_argument("model", type=Path, help="the same as a GGUF file, for its vocabulary")
    parser.add_argument("replies", type=Path, help="from tools.speculation.corpus; features are kept beside it")
    parser.add_argument("head", type=Path, help="the file to write")
    parser.add_argument("--epochs", type=int, nargs="+", default=[1, 1, 1, 2], help="how far ahead each one trains")
    args = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)

    model = AutoModelForCausalLM.from_pretrained(args.checkpoint, dtype=torch.bfloat16)
    layers = [round(model.config.num_hidden_layers * depth) for depth in (0.4, 0.73, 0.93)]
    kept = args.replies.with_suffix(".pt")
    if not kept.exists():
        texts = read_texts(
            model, AutoTokenizer.from_pretrained(args.checkpoint), json.loads(args.replies.read_text()), layers
        )
        with replacing(kept) as path:
            torch.save([vars(text) for text in texts], path)
    texts = [Text(**fields) for fields in torch.load(kept, mmap=True)]

    spreads = torch.cat([text.features[text.prompt_size :] for text in texts[::16]]).float().square().mean(0).sqrt()
    embeddings, output = model.model.embed_tokens.weight.detach().float(), model.lm_head.weight.detach()
    head = Head(layers, spreads, embeddings, output, likeliest_tokens(texts, len(output)))
    train(head, texts, args.epochs)
    head.write(args.head, args.model)


if __name__ == "__main__":
    main()
