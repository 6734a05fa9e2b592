"""Texts to embed."""

import random
from pathlib import Path
from pydoc_data.topics import topics

OTHER_SCRIPTS = [
    "Der schnelle braune Fuchs springt über den faulen Hund.",
    "Où est la bibliothèque ? C’est à côté de l’hôtel de ville…",
    "Быстрая коричневая лиса прыгает через ленивую собаку.",
    "敏捷的棕色狐狸跳过了懒狗。今天天气很好！",
    "すばやい茶色の狐が、ｶﾀｶﾅとＡＢＣ１２３を飛び越える。",
    "빠른 갈색 여우가 게으른 개를 뛰어넘는다.",
    "الثعلب البني السريع يقفز فوق الكلب الكسول.",
    "तेज़ भूरी लोमड़ी आलसी कुत्ते के ऊपर कूदती है।",
    "Tiếng Việt có nhiều dấu thanh; ภาษาไทยไม่มีช่องว่าง",
    "ﬁnal ½ price: 20 € ™ 😀🦊",
]

# For the tests of published models. The last text is past their lengths.
PROSE = " ".join((Path(__file__).parents[2] / "tests/python/real/text.txt").read_text().split())
REAL_TEXTS = [*PROSE.split(". ")[:8], *OTHER_SCRIPTS[:4], PROSE]
REAL_PAIRS = [("When was the new nation brought forth?", text) for text in REAL_TEXTS]


def paragraphs(count: int) -> list[str]:
    """Distinct paragraphs of the language reference, from a few words to a few hundred, in a random order."""
    found = sorted({" ".join(paragraph.split()) for page in topics.values() for paragraph in page.split("\n\n")} - {""})
    if count > len(found):
        raise ValueError(f"there are only {len(found)} paragraphs")
    return random.Random(0).sample(found, count)
