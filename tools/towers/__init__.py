"""Tiny models that read images, and what transformers and llama.cpp make of them."""
