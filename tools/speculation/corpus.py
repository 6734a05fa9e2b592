"""Records a chat model's replies to the tuning prompts, and to prompts that it makes up."""

import argparse
import json
from pathlib import Path

import norma
from tools.files import replacing
from tools.speculation.prompts import OPENINGS, TOPIC_OF

ROUND = 320  # Replies between saves.


def made_up_prompts(model: norma.Model, count: int) -> list[str]:
    mark = "\0"
    before_the_user = model.render([{"role": "user", "content": mark}]).split(mark)[0]
    prompts: list[str] = []
    for seed, opening in enumerate(OPENINGS):
        ends = model.complete(
            before_the_user + opening,
            n=count // len(OPENINGS),
            seed=seed * count,
            temperature=1.0,
            top_k=200,
            min_p=0.0,
            max_tokens=32,
            stop=["\n", "?", "."],
        )
        prompts += [opening + end.text + (end.stop_string or "").strip() for end in ends.outputs]
    return list(dict.fromkeys(prompts))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.speculation.corpus", description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("replies", type=Path, help="a JSON object of each prompt's reply, which a second run adds to")
    parser.add_argument("--made-up", type=int, default=2000, help="how many prompts the model writes")
    parser.add_argument("--tokens", type=int, default=160, help="the most in a reply")
    args = parser.parse_args()

    model = norma.Model(args.model, sequences=64, context=512, speculate=False)
    replies = json.loads(args.replies.read_text()) if args.replies.exists() else {}
    missing = [prompt for prompt in [*TOPIC_OF, *made_up_prompts(model, args.made_up)] if prompt not in replies]
    for first in range(0, len(missing), ROUND):
        prompts = missing[first : first + ROUND]
        conversations = [[{"role": "user", "content": prompt}] for prompt in prompts]
        written = model.chat(conversations, temperature=0.3, max_tokens=args.tokens, seed=first)
        replies |= {prompt: reply.text for prompt, reply in zip(prompts, written, strict=True)}
        with replacing(args.replies) as path:
            path.write_text(json.dumps(replies))
        print(f"{len(replies)} replies", flush=True)


if __name__ == "__main__":
    main()
