"""llama.cpp and ONNX Runtime, each as a function from texts to unit vectors. Both cut texts at `length` tokens."""

import ctypes
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Embed = Callable[[Sequence[str]], Vectors]


def unit(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def groups(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """The texts from the shortest up, in groups of at most so many tokens or else of one text."""
    group: list[int] = []
    total = 0
    for text in sorted(range(len(lengths)), key=lengths.__getitem__):
        if group and total + lengths[text] > tokens:
            yield group
            group, total = [], 0
        group.append(text)
        total += lengths[text]
    yield group


def llama_cpp(path: Path, threads: int, length: int, batch_tokens: int, flash_attention: bool) -> Embed:
    os.environ["OMP_PROC_BIND"] = "true"
    import llama_cpp as lib

    from tools.fixtures import libllama  # noqa: F401  It silences the library.

    model = lib.llama_model_load_from_file(bytes(path), lib.llama_model_default_params())
    options = lib.llama_context_default_params()
    options.n_ctx = options.n_batch = options.n_ubatch = max(length, batch_tokens)
    options.n_seq_max = min(max(1, batch_tokens // 2), lib.llama_max_parallel_sequences())
    options.n_threads = options.n_threads_batch = threads
    options.embeddings = options.kv_unified = True
    options.flash_attn_type = int(flash_attention)
    context = lib.llama_init_from_model(model, options)
    vocabulary, width = lib.llama_model_get_vocab(model), lib.llama_model_n_embd(model)
    batch = lib.llama_batch_init(options.n_batch, 0, 1)
    for i in range(options.n_batch):
        batch.n_seq_id[i], batch.logits[i] = 1, True
    tokens_in_batch = np.ctypeslib.as_array(batch.token, (options.n_batch,))
    positions = np.ctypeslib.as_array(batch.pos, (options.n_batch,))
    # Each token points to its sequence's number. Pointing into one array spares a loop in Python.
    numbers = np.arange(options.n_seq_max, dtype=np.int32)
    sequences = np.ctypeslib.as_array(ctypes.cast(batch.seq_id, ctypes.POINTER(ctypes.c_size_t)), (options.n_batch,))
    room = (ctypes.c_int32 * (1 << 16))()

    def tokenize(text: bytes) -> NDArray[np.int32]:
        count = lib.llama_tokenize(vocabulary, text, len(text), room, len(room), True, True)
        tokens = np.ctypeslib.as_array(room)[:count]
        return np.append(tokens[: min(count, length) - 1], tokens[-1])

    def embed(texts: Sequence[str]) -> Vectors:
        tokens = [tokenize(text.encode()) for text in texts]
        vectors = np.empty((len(texts), width), np.float32)
        for group in groups([len(each) for each in tokens], batch_tokens):
            batch.n_tokens = 0
            for sequence, text in enumerate(group):
                place = slice(batch.n_tokens, batch.n_tokens + len(tokens[text]))
                tokens_in_batch[place], positions[place] = tokens[text], np.arange(len(tokens[text]))
                sequences[place] = numbers.ctypes.data + numbers.itemsize * sequence
                batch.n_tokens = place.stop
            if lib.llama_encode(context, batch) != 0:
                raise ValueError("llama.cpp cannot evaluate the model")
            for sequence, text in enumerate(group):
                vectors[text] = np.ctypeslib.as_array(lib.llama_get_embeddings_seq(context, sequence), (width,))
        return unit(vectors)

    return embed


def onnx_runtime(path: Path, threads: int, length: int, batch_tokens: int) -> Embed:
    """With mean pooling. The tokenizer is in the folder above the model's."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(path.parents[1] / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(length)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def embed(texts: Sequence[str]) -> Vectors:
        tokens = [encoding.ids for encoding in tokenizer.encode_batch_fast(list(texts))]
        vectors: dict[int, Vectors] = {}
        for group in groups([len(each) for each in tokens], batch_tokens):
            ids, mask, types = np.zeros((3, len(group), len(tokens[group[-1]])), np.int64)
            for row, text in enumerate(group):
                ids[row, : len(tokens[text])], mask[row, : len(tokens[text])] = tokens[text], 1
            (states,) = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": types})
            vectors |= {text: states[row, : len(tokens[text])].mean(axis=0) for row, text in enumerate(group)}
        return unit(np.array([vectors[text] for text in range(len(texts))]))

    return embed
