"""The keyword arguments of a model's calls. The library reads and checks them, and None leaves one at its default."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from norma._core import Error

Path = str | os.PathLike[str]
CacheType = Literal["f16", "f32", "q8_0", "q4_0"]


class Adapter(TypedDict):
    path: Path
    scale: float


class ModelOptions(TypedDict, total=False):
    """A size of 0 is chosen to suit the model and the machine."""

    threads: int
    context: int
    batch_size: int
    sequences: int
    max_waiting: int
    cache_tokens: int
    key_type: CacheType
    value_type: CacheType
    cached_prefixes: int
    cache_bytes: int
    speculate: bool | Literal["auto", "off"]
    draft_model: Path | None
    requires_draft_model: bool
    mmproj: Path | bool | None
    image_min_tokens: int
    image_max_tokens: int
    override_kv: Mapping[str, int | float | bool | str] | None
    rope_scaling: Literal["none", "linear", "yarn"] | None
    rope_scale: float
    rope_freq_base: float
    yarn_orig_ctx: int
    adapters: Sequence[Path | Adapter]
    chat_template: str | None
    task: Literal["generate", "embed", "rerank"] | None
    pooling: Literal["mean", "cls", "last"] | None
    repack: bool
    mmap: bool
    mlock: bool
    device: Literal["auto", "cpu", "cuda", "vulkan", "reference"]
    gpu_layers: int
    override_tensor: Sequence[str]
    n_cpu_moe: int
    n_cpu_ffn: int
    tensor_split: Sequence[float]
    split_mode: Literal["layer", "none"]
    main_gpu: int
    fit: bool
    fit_target: Sequence[int]
    fit_ctx: int


class GenerateOptions(TypedDict, total=False):
    max_tokens: int | None
    stop: str | Sequence[str] | None
    n: int
    seed: int | None
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    typical_p: float
    xtc_probability: float
    xtc_threshold: float
    repeat_penalty: float
    repeat_last_n: int
    frequency_penalty: float
    presence_penalty: float
    dry_multiplier: float
    dry_base: float
    dry_allowed_length: int
    dry_penalty_last_n: int
    dry_sequence_breakers: Sequence[str]
    top_n_sigma: float
    dynatemp_range: float
    dynatemp_exponent: float
    mirostat: Literal[0, 1, 2]
    mirostat_tau: float
    mirostat_eta: float
    samplers: Sequence[str]
    logit_bias: Mapping[int, float]
    ignore_eos: bool
    json_schema: Mapping[str, object] | str | None
    grammar: str | None
    regex: str | None
    logprobs: int | None
    prompt_logprobs: int | None
    show_special: bool
    cache_prompt: bool
    scope: str | None
    truncate: bool


class CompleteOptions(GenerateOptions, total=False):
    suffix: str | None
    n_keep: int


class ChatOptions(GenerateOptions, total=False):
    tools: Sequence[Mapping[str, object]] | None
    tool_choice: Literal["auto", "none", "required"] | Mapping[str, object] | None
    parallel_tool_calls: bool
    thinking: bool | None
    reasoning_budget: int | None
    chat_template_kwargs: Mapping[str, object] | None
    add_generation_prompt: bool
    continue_final_message: bool
    parse_special: bool


class EmbedOptions(TypedDict, total=False):
    truncate: bool
    dimensions: int | None
    normalize: bool


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers.
        return value.tolist()
    raise TypeError(f"norma cannot take a value of type {type(value).__name__}")


def as_json(value: object) -> str:
    try:
        return json.dumps(value, default=_plain, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise Error(f"an argument cannot be written as JSON: {error}") from None


def options_json(options: Mapping[str, Any]) -> str:
    plain = dict(options)
    if isinstance(biases := plain.get("logit_bias"), Mapping):  # JSON has no infinity, so false bans a token.
        plain["logit_bias"] = [[token, False if bias == -math.inf else bias] for token, bias in biases.items()]
    for name, value in plain.items():
        if isinstance(value, float) and not math.isfinite(value):
            raise Error(f"'{name}' is {value}, but it should be finite")
    return as_json(plain)
