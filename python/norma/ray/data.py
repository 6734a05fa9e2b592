"""Ray Data stages. Each worker loads the model once, and Ray redoes the batches of a worker that dies."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import pyarrow as pa
import ray.data

import norma
from norma.ray import device_for, locate

Columns = dict[str, Any]


@dataclass(frozen=True)
class Workers:
    """The processes that run a model. Each reserves a CPU for each of its threads."""

    model: str | os.PathLike[str]
    count: int = 1
    threads: int = 1
    rows_at_once: int = 64
    options: norma.ModelOptions | None = None
    remote_args: Mapping[str, Any] | None = None  # For Ray, such as {"num_gpus": 1}.


def generate(
    dataset: ray.data.Dataset,
    workers: Workers,
    *,
    column: str = "prompt",
    chat: bool = False,
    keep_errors: bool = False,
    **options: Unpack[norma.ChatOptions],
) -> ray.data.Dataset:
    """Adds "generated_text", "finish_reason" and "generated_tokens", and for a chat "reasoning" and "calls".

    The column holds what `Model.complete` takes, or with `chat` what `Model.chat` takes. The seed is 0 unless it is
    given, so that a row's text is the same however often and wherever it is computed.
    """
    if options.get("n", 1) != 1:
        raise norma.Error("a stage gives one completion for each row, so 'n' should be 1")
    return _mapped(
        dataset, workers, column, keep_errors, partial(_generated, chat=chat, options={"seed": 0, **options})
    )


def embed(
    dataset: ray.data.Dataset,
    workers: Workers,
    *,
    column: str = "text",
    keep_errors: bool = False,
    **options: Unpack[norma.EmbedOptions],
) -> ray.data.Dataset:
    """Adds the column "embedding"."""
    return _mapped(dataset, workers, column, keep_errors, partial(_embedded, options=options))


def _generated(model: norma.Model, prompts: list[Any], chat: bool, options: Any) -> Columns:
    # Each is named as a prompt, as a column of numbers would be taken for one list of tokens.
    if unfit := [prompt for prompt in prompts if not isinstance(prompt, str | list)]:
        raise TypeError(f"a prompt should be a string or a list, not {unfit[0]!r}")
    results: Any = model.chat(prompts, **options) if chat else model.complete(prompts, **options)
    columns = {
        "generated_text": pa.array([result.text for result in results], pa.string()),
        "finish_reason": pa.array([result.finish_reason for result in results], pa.string()),
        "generated_tokens": pa.array([len(result.tokens) for result in results], pa.int32()),
    }
    if chat:
        call = pa.struct(dict.fromkeys(("id", "name", "arguments"), pa.string()))
        columns["reasoning"] = pa.array([result.reasoning for result in results], pa.string())
        columns["calls"] = pa.array([list(map(vars, result.calls)) for result in results], pa.list_(call))
    return columns


def _embedded(model: norma.Model, texts: list[Any], options: Any) -> Columns:
    return {"embedding": pa.array(list(model.embed(texts, **options)), pa.list_(pa.float32()))}


class _Worker:
    def __init__(
        self, workers: Workers, column: str, keep_errors: bool, compute: Callable[[norma.Model, list[Any]], Columns]
    ) -> None:
        device = device_for(workers.remote_args or {})
        options: norma.ModelOptions = {"device": device, **(workers.options or {}), "threads": workers.threads}
        self.compute = partial(compute, norma.Model(locate(workers.model), **options))
        self.column = column
        self.keep_errors = keep_errors

    def __call__(self, batch: pa.Table) -> pa.Table:
        inputs = batch[self.column].to_pylist()
        added = self.with_errors(inputs) if self.keep_errors else pa.table(self.compute(inputs))
        for name in added.column_names:
            if name in batch.column_names:
                raise norma.Error(f"the dataset already has a column '{name}'")
            batch = batch.append_column(name, added[name])
        return batch

    def with_errors(self, inputs: list[Any]) -> pa.Table:
        """Halves the rows until each that fails is alone. It gets a message in "error", and null elsewhere."""
        try:
            return pa.table(self.compute(inputs) | {"error": pa.nulls(len(inputs), pa.string())})
        except (norma.Error, TypeError) as error:
            if len(inputs) > 1:
                half = len(inputs) // 2
                return pa.concat_tables([self.with_errors(inputs[:half]), self.with_errors(inputs[half:])])
            nulls = {name: pa.nulls(1, column.type) for name, column in self.compute([]).items()}
            return pa.table(nulls | {"error": [str(error)]})


def _mapped(dataset: ray.data.Dataset, workers: Workers, *arguments: Any) -> ray.data.Dataset:
    return dataset.map_batches(
        _Worker,
        fn_constructor_args=(workers, *arguments),
        batch_format="pyarrow",
        batch_size=workers.rows_at_once,
        compute=ray.data.ActorPoolStrategy(size=workers.count),
        **{"num_cpus": workers.threads, **(workers.remote_args or {})},
    )
