"""Tiny Hugging Face checkpoints, with the logits that transformers computes for them."""
