"""The same calls through each of norma's interfaces and llama.cpp's. One that lacks a call says NotImplementedError."""

import ctypes
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import llama_cpp

import norma
from tools.bench.servers import Server

CONTEXT = 4096


@dataclass
class Models:
    chat: Path
    embed: Path
    rerank: Path
    threads: int

    def options(self) -> dict[str, Any]:
        return {"threads": self.threads, "context": CONTEXT, "speculate": False}


class Caller(Protocol):
    def chat(self, text: str, tokens: int, **options: Any) -> object:
        """Greedy, with no cached prefix. The options are those of norma's library."""

    def embed(self, texts: list[str]) -> object: ...
    def rerank(self, query: str, documents: list[str]) -> object: ...
    def tokenize(self, text: str) -> object: ...


def from_user(text: str) -> Any:
    return [{"role": "user", "content": text}]


def greedy(tokens: int, options: dict[str, Any]) -> dict[str, Any]:
    return {"max_tokens": tokens, "temperature": 0, "cache_prompt": False, **options}


def as_openai(options: dict[str, Any]) -> dict[str, Any]:
    return options | {"logprobs": True, "top_logprobs": options["logprobs"]} if "logprobs" in options else options


@dataclass
class Http:
    chatting: Server
    embedding: Server
    reranking: Server

    def chat(self, text: str, tokens: int, **options: Any) -> object:
        return self.chatting.call(
            "/v1/chat/completions", messages=from_user(text), **greedy(tokens, as_openai(options))
        )

    def embed(self, texts: list[str]) -> object:
        return self.embedding.call("/v1/embeddings", input=texts, encoding_format="base64")

    def rerank(self, query: str, documents: list[str]) -> object:
        return self.reranking.call("/v1/rerank", query=query, documents=documents)

    def tokenize(self, text: str) -> object:
        return self.chatting.call("/tokenize", content=text)


class Python:
    def __init__(self, models: Models) -> None:
        self.model = norma.Model(models.chat, **models.options())
        self.embedder = norma.Model(models.embed, threads=models.threads)
        self.reranker = norma.Model(models.rerank, threads=models.threads)

    def chat(self, text: str, tokens: int, **options: Any) -> object:
        return self.model.chat(text, **greedy(tokens, options))

    def embed(self, texts: list[str]) -> object:
        return self.embedder.embed(texts)

    def rerank(self, query: str, documents: list[str]) -> object:
        return self.reranker.rerank(query, documents)

    def tokenize(self, text: str) -> object:
        return self.model.tokenize(text)


class LlamaCppPython:
    def __init__(self, models: Models) -> None:
        shared: dict[str, Any] = {"n_threads": models.threads, "n_threads_batch": models.threads, "verbose": False}
        self.model = llama_cpp.Llama(str(models.chat), n_ctx=CONTEXT, flash_attn=True, **shared)
        self.embedder = llama_cpp.Llama(str(models.embed), embedding=True, **shared)

    def chat(self, text: str, tokens: int, **options: Any) -> object:
        if options.keys() & {"logprobs", "tools"}:  # It needs every prompt token's logits, or a function's name.
            raise NotImplementedError
        asked: dict[str, Any] = {"max_tokens": tokens, "temperature": 0}
        if "ignore_eos" in options:
            asked["logit_bias"] = {self.model.token_eos(): -100}
        if "json_schema" in options:
            asked["response_format"] = {"type": "json_object", "schema": options["json_schema"]}
        self.model.reset()
        return self.model.create_chat_completion(from_user(text), **asked)

    def embed(self, texts: list[str]) -> object:
        return self.embedder.embed(texts)

    def rerank(self, query: str, documents: list[str]) -> object:
        raise NotImplementedError

    def tokenize(self, text: str) -> object:
        return self.model.tokenize(text.encode())


def c_texts(texts: list[str]) -> tuple[object, object]:
    return (ctypes.c_char_p * len(texts))(*map(str.encode, texts)), ctypes.c_size_t(len(texts))


class C:
    def __init__(self, models: Models, library: Path) -> None:
        self.api = ctypes.CDLL(str(library))
        threads = json.dumps({"threads": models.threads}).encode()
        self.model = self.made("load", bytes(models.chat), json.dumps(models.options()).encode(), None)
        self.embedder = self.made("load", bytes(models.embed), threads, None)
        self.reranker = self.made("load", bytes(models.rerank), threads, None)

    def made(self, name: str, *arguments: object) -> ctypes.c_void_p:
        function, result = self.api[f"norma_{name}"], ctypes.c_void_p()
        function.restype = ctypes.POINTER(ctypes.c_char_p)  # A norma_error, whose second member is its message.
        if error := function(*arguments, ctypes.byref(result)):
            raise SystemExit(error[1].decode())
        return result

    def chat(self, text: str, tokens: int, **options: Any) -> object:
        messages, asked = json.dumps(from_user(text)).encode(), json.dumps(greedy(tokens, options)).encode()
        return self.api.norma_free_text(self.made("chat", self.model, messages, asked, None))

    def embed(self, texts: list[str]) -> object:
        return self.api.norma_free_matrix(self.made("embed", self.embedder, *c_texts(texts), None, None))

    def rerank(self, query: str, documents: list[str]) -> object:
        scores = self.made("rerank", self.reranker, query.encode(), *c_texts(documents), None, None)
        return self.api.norma_free_matrix(scores)

    def tokenize(self, text: str) -> object:
        data = text.encode()
        return self.api.norma_free_tokens(self.made("tokenize", self.model, data, ctypes.c_size_t(len(data)), None))


@dataclass
class Command:
    """Each call is a new process, which loads its model."""

    models: Models
    program: Path

    def run(self, *words: object, text: str = "") -> object:
        return subprocess.run([self.program, *map(str, words)], input=text.encode(), capture_output=True, check=True)

    def chat(self, text: str, tokens: int, **options: Any) -> object:
        if options.keys() & {"logprobs", "tools"}:
            raise NotImplementedError
        flags = ["-t", self.models.threads, "-c", CONTEXT, "-n", tokens, "--temp", 0, "--speculate", "off"]
        flags += ["-j", json.dumps(options["json_schema"])] if "json_schema" in options else ["--ignore-eos"]
        return self.run("run", "-m", self.models.chat, "-st", "-p", text, *flags)

    def embed(self, texts: list[str]) -> object:
        return self.run("embed", "-m", self.models.embed, "-t", self.models.threads, "-f", "-", text="\n".join(texts))

    def rerank(self, query: str, documents: list[str]) -> object:
        flags = ["-m", self.models.rerank, "-t", self.models.threads, "-q", query, "-f", "-"]
        return self.run("rerank", *flags, text="\n".join(documents))

    def tokenize(self, text: str) -> object:
        return self.run("tokenize", "-m", self.models.chat, "--ids", "--stdin", text=text)
