"""search.py EMBEDDING_MODEL QUERY TEXT...: prints the texts, the nearest to the query first."""

import sys

import norma

path, query, *texts = sys.argv[1:]
model = norma.Model(path)

similarities = model.embed(texts) @ model.embed(query)
for index in (-similarities).argsort():
    print(f"{similarities[index]:6.3f}  {texts[index]}")
