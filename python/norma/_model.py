from __future__ import annotations

import json
import numbers
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, overload

from norma import _core
from norma._command import pull
from norma._images import Prompts
from norma._options import ChatOptions, CompleteOptions, EmbedOptions, ModelOptions, Path, as_json, options_json
from norma._results import Completion, Info, Stream, completion_from, log

if TYPE_CHECKING:  # NumPy is slow to import, and the command has no use for it.
    import numpy as np
    from numpy.typing import NDArray

Prompt = str | Sequence[int]
Conversation = str | Sequence[Mapping[str, Any]]
OnProgress = Callable[[int, int], object] | None


class Model:
    """A loaded model. Any number of threads may use it at once, and their work is batched together."""

    def __init__(self, path: Path, **options: Unpack[ModelOptions]) -> None:
        self._core: _core.Model | None = _core.Model.load(os.fspath(path), options_json(options), log.warning)
        log.info(self._core.describe())

    @classmethod
    def from_hub(
        cls, repo: str, *, file: str | None = None, offline: bool = False, **options: Unpack[ModelOptions]
    ) -> Self:
        """Loads "owner/repo" or "owner/repo:Q4_K_M" from Hugging Face, through the cache of `norma pull`."""
        with_head = options.get("speculate") not in (False, "off") and not options.get("draft_model")
        path, tower, head = pull(repo, file, offline, options.get("mmproj") in (None, True), with_head)
        if head:
            options["draft_model"], options["requires_draft_model"] = head, False
        if tower:
            options["mmproj"] = tower
        return cls(path, **options)

    @property
    def info(self) -> Info:
        return Info(**json.loads(self._open().info()))

    def metadata(self, *, arrays: bool = False) -> dict[str, Any]:
        """The file's keys, with the overrides. Arrays, such as the vocabulary, are None unless they are asked for."""
        return dict(json.loads(self._open().metadata(as_json({"arrays": arrays}))))

    def tokenize(self, text: str, *, add_special: bool = True, parse_special: bool = True) -> list[int]:
        options = as_json({"add_special": add_special, "parse_special": parse_special})
        return self._open().tokenize(_text(text), options)

    def detokenize(self, tokens: Iterable[int], *, show_special: bool = False) -> str:
        ids = list(map(operator.index, tokens))
        if (largest := max(ids, key=abs, default=0)).bit_length() > 31:
            raise _core.Error(f"token {largest} is outside the vocabulary")
        return self._open().detokenize(ids, as_json({"show_special": show_special}))

    def render(self, messages: Conversation, **options: Unpack[ChatOptions]) -> str:
        """The text that `chat` would give the model."""
        given = Prompts()
        return self._open().render(given.json(_conversation(messages)), given.images, options_json(options))

    # A string is also a sequence of strings, so the order of these overloads matters.
    @overload
    def complete(self, prompt: Prompt, *, stream: Literal[True], **options: Unpack[CompleteOptions]) -> Stream: ...
    @overload
    def complete(  # type: ignore[overload-overlap]
        self, prompt: Prompt, *, stream: Literal[False] = False, **options: Unpack[CompleteOptions]
    ) -> Completion: ...
    @overload
    def complete(
        self, prompt: Iterable[Prompt], *, on_progress: OnProgress = None, **options: Unpack[CompleteOptions]
    ) -> list[Completion]: ...
    def complete(
        self, prompt: Any, *, stream: bool = False, on_progress: OnProgress = None, **options: Any
    ) -> Completion | list[Completion] | Stream:
        """Continues a text or a list of tokens, with no chat template. A list of prompts gives a list of results."""
        prompt = _listed(prompt)
        if _is_one_prompt(prompt):
            return self._generate(prompt, stream, on_progress, options)
        return self._generate_all(prompt, stream, on_progress, options)

    @overload
    def chat(self, messages: Conversation, *, stream: Literal[True], **options: Unpack[ChatOptions]) -> Stream: ...
    @overload
    def chat(  # type: ignore[overload-overlap]
        self, messages: Conversation, *, stream: Literal[False] = False, **options: Unpack[ChatOptions]
    ) -> Completion: ...
    @overload
    def chat(
        self, messages: Iterable[Conversation], *, on_progress: OnProgress = None, **options: Unpack[ChatOptions]
    ) -> list[Completion]: ...
    def chat(
        self, messages: Any, *, stream: bool = False, on_progress: OnProgress = None, **options: Any
    ) -> Completion | list[Completion] | Stream:
        """Replies to messages as OpenAI has them, or to one text from the user. A list of those gives a list."""
        messages = _listed(messages)
        if isinstance(messages, str) or (messages and isinstance(messages[0], Mapping)):
            return self._generate(_conversation(messages), stream, on_progress, options)
        return self._generate_all(map(_conversation, messages), stream, on_progress, options)

    def logits(self, prompt: Prompt | Conversation) -> NDArray[np.float32]:
        """A row for each token: the scores of the tokens that could follow it."""
        prompt = _listed(prompt)
        if prompt and not _is_one_prompt(prompt) and not isinstance(prompt[0], Mapping):
            raise TypeError("logits are for one prompt: a str, a list of tokens, or a list of messages")
        given = Prompts()
        return self._open().logits(given.json(prompt), given.images)

    def embed(
        self, texts: str | Iterable[str], *, on_progress: OnProgress = None, **options: Unpack[EmbedOptions]
    ) -> NDArray[np.float32]:
        """The vector of a text, or a row for each of several."""
        if isinstance(texts, str):
            return self.embed([texts], on_progress=on_progress, **options).reshape(-1)
        return self._open().embed(list(map(_text, texts)), options_json(options), on_progress)

    def rerank(
        self, query: str, documents: Iterable[str], *, truncate: bool = False, on_progress: OnProgress = None
    ) -> NDArray[np.float32]:
        """Each document's score, in the order given. A higher one answers the query better."""
        if isinstance(documents, str):
            raise TypeError("the documents should be a list of strings, not one string")
        options = as_json({"truncate": truncate})
        return self._open().rerank(_text(query), list(map(_text, documents)), options, on_progress).reshape(-1)

    def close(self) -> None:
        """Unloads the model, as soon as the calls and streams that are using it have ended."""
        self._core = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> _core.Model:
        if (core := self._core) is None:
            raise _core.Error("the model is closed")
        return core

    def _generate(
        self, prompt: object, stream: bool, on_progress: OnProgress, options: Mapping[str, Any]
    ) -> Completion | Stream:
        if stream:
            given = Prompts()
            return Stream(self._open().stream(given.json(prompt), given.images, options_json(options)))
        return self._generate_all([prompt], False, on_progress, options)[0]

    def _generate_all(
        self, prompts: Iterable[object], stream: bool, on_progress: OnProgress, options: Mapping[str, Any]
    ) -> list[Completion]:
        if stream:
            raise _core.Error("a stream takes one prompt, not a list")
        given = Prompts()
        texts = list(map(given.json, prompts))
        results = self._open().complete(texts, given.images, options_json(options), on_progress, log.debug)
        return list(map(completion_from, results))


def _text(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"a text should be a str, not {type(text).__name__}")
    if not text.isascii():
        text.encode()  # Says where a lone surrogate is.
    return text


def _listed(items: Any) -> Any:
    """Bytes would be taken for tokens, and a mapping for its keys."""
    if isinstance(items, bytes | bytearray | Mapping) or not isinstance(items, Iterable):
        raise TypeError(f"a prompt should be a str or a list, not {type(items).__name__}")
    return items if isinstance(items, str) else list(items)


def _is_one_prompt(prompt: Sequence[object]) -> bool:
    return isinstance(prompt, str) or (len(prompt) > 0 and isinstance(prompt[0], numbers.Integral))


def _conversation(messages: Any) -> list[Mapping[str, Any]]:
    messages = _listed(messages)
    if isinstance(messages, str):
        return [{"role": "user", "content": messages}]
    if not messages or not all(isinstance(message, Mapping) for message in messages):
        raise TypeError("a conversation should be a str, or a list of messages that is not empty")
    return list(messages)
