"""llama.cpp's results for an image, computed as exactly as it can."""

import ctypes
from contextlib import ExitStack
from pathlib import Path

import llama_cpp
import numpy as np
from llama_cpp import mtmd_cpp as mtmd
from numpy.typing import NDArray
from PIL import Image

from tools.fixtures import libllama
from tools.fixtures.exact_gelu import ExactGelu

BATCH = 512


def run(
    model_file: Path, tower_file: Path, prompt: str, image: Image.Image
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The tower's rows, and the logits after the prompt, in which "<__media__>" stands for the image."""
    gelu = ExactGelu()
    mtmd.mtmd_helper_log_set(libllama.LOG_CALLBACK, ctypes.c_void_p())
    with ExitStack() as cleanup:
        model = llama_cpp.llama_model_load_from_file(bytes(model_file), llama_cpp.llama_model_default_params())
        if not model:
            raise ValueError("llama.cpp cannot load the model")
        cleanup.callback(llama_cpp.llama_model_free, model)

        options, tower_options = llama_cpp.llama_context_default_params(), mtmd.mtmd_context_params_default()
        options.n_ctx = options.n_ubatch = BATCH
        options.type_k = options.type_v = llama_cpp.GGML_TYPE_F32
        options.n_threads_batch = 1
        tower_options.warmup = False
        for each in (options, tower_options):
            each.n_threads, each.cb_eval = 1, gelu.callback
            each.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        context = llama_cpp.llama_init_from_model(model, options)
        cleanup.callback(llama_cpp.llama_free, context)
        tower = mtmd.mtmd_init_from_file(bytes(tower_file), model, tower_options)
        if not context or not tower:
            raise ValueError("llama.cpp cannot load the tower")
        cleanup.callback(mtmd.mtmd_free, tower)

        pixels = image.tobytes()
        bitmap = mtmd.mtmd_bitmap_init(*image.size, (ctypes.c_uint8 * len(pixels)).from_buffer_copy(pixels))
        cleanup.callback(mtmd.mtmd_bitmap_free, bitmap)
        chunks = mtmd.mtmd_input_chunks_init()
        cleanup.callback(mtmd.mtmd_input_chunks_free, chunks)
        text = mtmd.mtmd_input_text(prompt.encode(), len(prompt.encode()), False, True)
        if mtmd.mtmd_tokenize(tower, chunks, ctypes.byref(text), (mtmd.mtmd_bitmap_p_ctypes * 1)(bitmap), 1) != 0:
            raise ValueError("llama.cpp cannot prepare the image")

        rows = []
        for index in range(mtmd.mtmd_input_chunks_size(chunks)):
            chunk = mtmd.mtmd_input_chunks_get(chunks, index)
            if mtmd.mtmd_input_chunk_get_type(chunk) == mtmd.MTMD_INPUT_CHUNK_TYPE_IMAGE:
                mtmd.mtmd_encode_chunk(tower, chunk)
                shape = mtmd.mtmd_input_chunk_get_n_tokens(chunk), llama_cpp.llama_model_n_embd_inp(model)
                rows.append(np.ctypeslib.as_array(mtmd.mtmd_get_output_embd(tower), shape).copy())

        if (
            mtmd.mtmd_helper_eval_chunks(tower, context, chunks, 0, 0, BATCH, True, ctypes.byref(llama_cpp.llama_pos()))
            != 0
        ):
            raise ValueError("llama.cpp cannot evaluate the prompt")
        vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        return np.vstack(rows), np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(context, -1), (vocabulary,)).copy()
