"""Embedding and reranking beside sentence-transformers, llama.cpp and ONNX Runtime."""
