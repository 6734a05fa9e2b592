"""Inputs for the tests of quantizing and of adapters, and what llama.cpp makes of them."""
