"""What a model's calls return."""

import json
import logging
import threading
from dataclasses import dataclass
from typing import Any, Literal, Self

from norma import _core

FinishReason = Literal["end_token", "stop_string", "max_tokens", "context_full", "unfinished_call"]

log = logging.getLogger("norma")


@dataclass(frozen=True)
class Info:
    """What was loaded, the sizes that were chosen, and how many completions are running and waiting."""

    architecture: str
    parameters: int
    task: Literal["generate", "embed", "rerank"]
    dimensions: int
    vocabulary_size: int
    has_vocabulary: bool
    has_chat_template: bool
    context: int
    trained_context: int
    threads: int
    sequences: int
    cache_tokens: int
    image_tower: str
    running: int
    waiting: int


@dataclass(frozen=True)
class Logprobs:
    """That of a token, and those of the likeliest tokens in its place, best first."""

    logprob: float
    top: dict[int, float]


@dataclass(frozen=True)
class Call:
    """A call of a function. Its arguments are a JSON object, unless the reply was cut short."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class CallPiece(Call):
    """The start of a call, with its id and name, or else more of its arguments."""

    index: int


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int
    cached_tokens: int
    generated_tokens: int
    drafted_tokens: int
    accepted_tokens: int
    queued_seconds: float
    prompt_seconds: float
    generation_seconds: float
    truncated_tokens: int = 0


@dataclass(frozen=True)
class Output:
    """One completion. Its tokens include those of a stop string, and the one that ended the text."""

    text: str
    reasoning: str
    calls: list[Call]
    tokens: list[int]
    logprobs: list[Logprobs]
    finish_reason: FinishReason
    stop_string: str

    @property
    def message(self) -> dict[str, Any]:
        """The reply, to add to a conversation."""
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in self.calls
        ]
        extras = {"reasoning_content": self.reasoning, "tool_calls": calls}
        return {"role": "assistant", "content": self.text} | {key: value for key, value in extras.items() if value}

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Completion(Output):
    """All that came of a prompt. It is the first of the `n` outputs, and lists them all."""

    outputs: list[Output]
    prompt_logprobs: list[Logprobs]
    usage: Usage


@dataclass(frozen=True)
class Chunk:
    """What one token adds to a completion. Each completion ends with a chunk that has a reason and no token."""

    completion: int
    text: str
    reasoning: str
    calls: list[CallPiece]
    token: int | None = None
    logprobs: Logprobs | None = None
    finish_reason: FinishReason | None = None

    def __str__(self) -> str:
        return self.text


def _logprobs(members: dict[str, Any]) -> Logprobs:
    return Logprobs(members["logprob"], dict(members["top"]))


def completion_from(text: str) -> Completion:
    result = json.loads(text)
    for output in result["outputs"]:
        output["calls"] = [Call(**call) for call in output["calls"]]
        output["logprobs"] = [_logprobs(each) for each in output["logprobs"]]
    return Completion(
        **result["outputs"][0],
        outputs=[Output(**output) for output in result["outputs"]],
        prompt_logprobs=[_logprobs(each) for each in result["prompt_logprobs"]],
        usage=Usage(**result["usage"]),
    )


def _chunk_from(text: str) -> Chunk:
    chunk = json.loads(text)
    del chunk["prompt"]
    chunk["calls"] = [CallPiece(**piece) for piece in chunk["calls"]]
    if chunk.get("logprobs"):
        chunk["logprobs"] = _logprobs(chunk["logprobs"])
    return Chunk(**chunk)


class Stream:
    """An iterator over a reply's chunks. Closing it, dropping it or Ctrl-C stops the model's work on it."""

    def __init__(self, reading: _core.Reading) -> None:
        self._reading: _core.Reading | None = reading
        self._result: Completion | None = None
        self._lock = threading.RLock()  # A signal's handler may read it in the middle of a read.

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Chunk:
        with self._lock:
            try:
                if reading := self._reading:
                    if chunk := reading.next_chunk(log.debug):
                        return _chunk_from(chunk)
                    if whole := reading.result():
                        self._result = completion_from(whole)
                raise StopIteration
            except BaseException:
                reading = self._reading = None  # The traceback would keep it running.
                raise

    def result(self) -> Completion:
        """Waits for the end, and returns the whole."""
        for _ in self:
            pass
        if self._result is None:
            raise _core.Error("the stream was closed before its end")
        return self._result

    def close(self) -> None:
        """Any thread may call it, and one that is waiting for a chunk then finds the end."""
        if reading := self._reading:
            reading.close()
        self._reading = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
