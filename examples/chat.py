"""chat.py MODEL QUESTION: streams a reply, and then answers several questions in one batch."""

import sys

import norma

path, question = sys.argv[1:]
model = norma.Model(path, context=2048)

for chunk in model.chat(question, max_tokens=64, temperature=0, stream=True):
    print(chunk.text, end="", flush=True)
print()

things = ["the sky", "grass", "snow"]
replies = model.chat([f"What colour is {thing}?" for thing in things], regex="Blue|Green|White", temperature=0)
for thing, reply in zip(things, replies, strict=True):
    print(f"{thing}: {reply.text}")
