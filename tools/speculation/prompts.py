"""The prompts that speculation is tuned on."""

import argparse
import random
from pathlib import Path

TOPICS = """volcanoes, the Moon, gardening, chess, saving money, the Renaissance, sleep, photography, electric cars,
learning a language, the water cycle, public speaking, ancient Egypt, dogs, databases, climate change, jazz, camping,
the human heart, starting a business, poetry, earthquakes, meditation, the printing press, baking, machine learning,
football, democracy, black holes, moving house, teamwork, evolution, painting, computer security, rivers, nutrition,
the Industrial Revolution, time management, film making, electricity, travel in Japan, probability, social media,
recycling, Greek myths, buying a home, forests, stress, the internet, architecture, bird migration, taxes, Shakespeare,
cycling, genetics, online shopping, the Second World War, weather, studying for exams, programming, whales, marketing,
philosophy, home repairs, deserts, video games, first aid, world trade, family life, chemistry"""
FORMS = """Explain {} to a beginner.
Give me some tips on {}.
What is a common misunderstanding about {}?
Write a short story that involves {}.
Why should anyone care about {}?
I'm struggling with {}. Can you help me?
What are the good and bad sides of {}?
Write a friendly note to a colleague about {}.
How has our view of {} changed over time?
Ask and answer a hard question about {}.
What are the most important facts about {}?
Where do I start if I want to learn about {}?
Give three facts about {} as a JSON array of objects, with nothing else.
Write a short Python function that has to do with {}.
Show a JSON object that describes an event about {}, with nothing else."""
TOPIC_OF = {form.format(topic.strip()): topic for form in FORMS.splitlines() for topic in TOPICS.split(",")}

# A model goes on from these to write prompts of its own.
OPENINGS = [
    *("What", "What is", "What are", "Why", "Why do", "How", "How do I", "How does", "Who", "When", "Should I"),
    *("Can you", "Could you explain", "Tell me about", "Describe", "Write", "Suggest", "I want to", "I have", "My"),
]

# The simulator's, which neither the stock phrases nor a trained head have seen.
UNSEEN_TOPICS = "glaciers, knitting, inflation, the piano, owls, email, tides, Rome, batteries, gratitude, maps, tea"
UNSEEN_FORMS = ["I'm curious about {}. What should I know?", "Teach me something about {}.", "Discuss {} briefly."]
UNSEEN = [form.format(topic) for form in UNSEEN_FORMS for topic in UNSEEN_TOPICS.split(", ")]
OTHER_WORK = [
    "Explique-moi comment se forment les nuages.",
    "Escribe un párrafo sobre los beneficios de leer.",
    "请简单介绍一下太阳系。",
    "Correct the grammar and change nothing else: Me and my brother goes to the market every saturday, where we buys "
    "apples, cheese and a loaf of bread. The baker, who know us well, always give us a extra roll for the way home.",
    "Add type hints to this function, and show all of it.\n\ndef merge(left, right):\n    result = []\n"
    "    while left and right:\n        result.append(left.pop(0) if left[0] <= right[0] else right.pop(0))\n"
    "    return result + left + right",
]


def main() -> None:
    import norma

    parser = argparse.ArgumentParser(description="Prints some of them as a model's tokens, for simulate_speculation.")
    parser.add_argument("model", type=Path)
    parser.add_argument("--count", type=int, default=32, help="of the chat prompts")
    args = parser.parse_args()
    model = norma.Model(args.model)
    for prompt in [*random.Random(args.count).sample(UNSEEN, args.count), *OTHER_WORK]:
        print(*model.tokenize(model.render([{"role": "user", "content": prompt}]), add_special=False))


if __name__ == "__main__":
    main()
