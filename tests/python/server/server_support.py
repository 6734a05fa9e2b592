"""Tiny models, and a `norma serve` to run them on loopback."""

import base64
import io
import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
from functools import cached_property

import gguf
import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families
from wine import WINDOWS_DIR

PATIENCE = 120  # Seconds. Only a test that is failing waits this long.

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}<think></think>{% endif %}{% endif %}"
)
CONTROL = ["<unk>", "<s>", "<|im_end|>", "<|im_start|>", "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
MARKUP = ["<think>", "</think>"]
BASE_TOKENS = [*CONTROL, *MARKUP, *(f"<0x{byte:02X}>" for byte in range(256))]
BOS, EOS, FIRST_BYTE = 1, 2, len(CONTROL + MARKUP)
HELLO = [{"role": "user", "content": "Hello"}]

WEATHER = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "The forecast", "parameters": WEATHER}}]
# Reasoning, content and two calls, cut in awkward places.
AGENT_SCRIPT = [
    *["<think>", "Two ", "cities.", "</think>", "Let me ", "look.\n<tool"],
    *['_call>\n{"name": "wea', 'ther", "arguments": {"ci', 'ty": "Bern"}}\n</tool_call>'],
    *['\n<tool_call>\n{"name": "weather", "arguments": {"city": "Z', 'ürich"}', "}\n</tool_call>"],
]
CITIES = [{"city": "Bern"}, {"city": "Zürich"}]
SCHEMA = {
    "type": "object",
    "properties": {"z": {"enum": ["yes", "no"]}, "a": {"type": "integer", "minimum": 3, "maximum": 7}},
    "required": ["z", "a"],
    "additionalProperties": False,
}


def ids_of(text):
    return [FIRST_BYTE + byte for byte in text.replace(" ", "▁").encode()]


def base64_of(image):
    file = io.BytesIO()
    image.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def about_image(image, text="what is it?"):
    part = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{base64_of(image)}"}}
    return [{"role": "user", "content": [part, {"type": "text", "text": text}]}]


def byte_vocabulary(pieces=()):
    kinds = [2] + [3] * (len(CONTROL) - 1) + [4] * len(MARKUP) + [6] * 256 + [1] * len(pieces)
    tokens = [*BASE_TOKENS, *(piece.replace(" ", "▁") for piece in pieces)]
    return {"tokens": tokens, "token_type": kinds, "add_space_prefix": False}


def write_model(path, vocabulary, weights_of, width=32, context=1 << 20, sampling=()):
    """A Llama of one layer, with BOS at 1 and EOS at 2. `weights_of` takes a tensor's name and shape."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(context)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_block_count(1)
    writer.add_head_count(2)
    writer.add_layer_norm_rms_eps(1e-9)
    writer.add_tokenizer_model("llama")
    writer.add_bos_token_id(BOS)
    writer.add_eos_token_id(EOS)
    writer.add_chat_template(TEMPLATE)
    for key, value in sampling:
        getattr(writer, f"add_sampling_{key}")(value)
    for key, value in vocabulary.items():
        writer.add_key_value(f"tokenizer.ggml.{key}", value, gguf.GGUFValueType.get_type(value))
    shapes = dict.fromkeys(["token_embd", "output"], (len(vocabulary["tokens"]), width))
    shapes |= {f"blk.0.{name}": (width, width) for name in "attn_q attn_k attn_v attn_output".split()}
    shapes |= {f"blk.0.ffn_{name}": (width, width) for name in ("gate", "up", "down")}
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", weights_of(name, shape).astype(np.float32))
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_random_model(path, vocabulary=None, nan_token=None, sampling=(), seed=0):
    """Every token of the context moves its logits."""
    random = np.random.default_rng(seed)

    def weights_of(name, shape):
        weights = random.normal(0, 0.3, shape)
        if name == "token_embd" and nan_token is not None:
            weights[nan_token] = np.nan
        return weights

    return write_model(path, vocabulary or byte_vocabulary(), weights_of, sampling=sampling)


def write_scripted_model(path, script):
    """Says `script` and ends, by looking only at the last token. A piece is new text, markup, or a byte's value."""
    pieces = [piece for piece in script if isinstance(piece, str) and piece not in CONTROL + MARKUP]
    names = BASE_TOKENS + pieces
    ids = [FIRST_BYTE + piece if isinstance(piece, int) else names.index(piece) for piece in script]
    assert len(set(ids)) == len(ids)
    width = (len(script) // 32 + 1) * 32

    def weights_of(name, shape):
        weights = np.zeros(shape)
        if name == "token_embd":
            weights[:, 0] = 1
            weights[ids] = np.eye(width)[1 : len(ids) + 1]
        if name == "output":
            weights[[*ids, EOS]] = np.eye(width)[: len(ids) + 1] * 30 / width**0.5
        return weights

    return write_model(path, byte_vocabulary(pieces), weights_of, width, context=4096)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result


def events_of(response):
    """The data of a stream's server-sent events. Each must be valid UTF-8 by itself."""
    assert response.status_code == 200, response.text
    lines = [line.decode() for line in response.content.split(b"\n")]
    return [json.loads(line[6:]) for line in lines if line.startswith("data: ") and line != "data: [DONE]"]


def write_adapter(path, hidden=32, seed=0, tensor="ffn_up", architecture="llama"):
    """For a model of width 32."""
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    random = np.random.default_rng(seed)
    for factor, shape in ("a", (32, 32)), ("b", (hidden, 32)):
        writer.add_tensor(f"blk.0.{tensor}.weight.lora_{factor}", random.normal(0, 0.3, shape).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


class Server:
    def __init__(self, program, *flags, env=None, ready="Serving", launcher=()):
        self.process = subprocess.Popen(
            [*launcher, program, "serve", "--port", "0", "-t", "1", *map(str, flags)],
            env=os.environ | (env or {}),
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        self.log = []
        self.reader = threading.Thread(target=lambda: [self.log.append(line) for line in self.process.stderr])
        self.reader.start()
        wait_until(lambda: any(line.startswith(ready) for line in self.log) or not self.reader.is_alive())
        assert self.process.poll() is None and self.reader.is_alive(), self.log
        self.port = int(re.search(r"Listening on .*:(\d+)", "".join(self.log))[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False, verify=False)

    def ask_to_stop(self):
        self.process.send_signal(signal.SIGINT if WINDOWS_DIR else signal.SIGTERM)  # Wine makes Ctrl-C of the first.

    def stop(self):
        """Ends the server, and returns its exit status."""
        self.http.close()
        self.ask_to_stop()
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self.reader.join()
            self.process.stderr.close()

    @cached_property
    def openai(self):
        import openai

        return openai.OpenAI(base_url=f"{self.url}/v1", api_key="none", max_retries=0)

    @cached_property
    def anthropic(self):
        import anthropic

        return anthropic.Anthropic(base_url=self.url, api_key="none", max_retries=0)

    @cached_property
    def ollama(self):
        import ollama

        return ollama.Client(self.url)

    def post(self, path, **body):
        """The answer to a request that must succeed."""
        response = self.http.post(path, json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def stream(self, path, **body):
        return events_of(self.http.post(path, json=body | {"stream": True}))

    def metrics(self):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return {sample.name.partition(":")[2]: sample.value for family in families for sample in family.samples}

    def wait_for_load(self, running, waiting=0):
        def is_reached():
            now = self.metrics()
            return (now["requests_processing"], now["requests_deferred"]) == (running, waiting)

        wait_until(is_reached)

    def statuses(self):
        return {model["id"]: model["status"]["value"] for model in self.http.get("/models").json()["data"]}

    def loaded(self):
        return {name for name, status in self.statuses().items() if status == "loaded"}

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def begin(self, path, **body):
        """Sends a request, and returns its socket with the answer unread."""
        data = json.dumps(body).encode()
        connection = self.connect()
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {len(data)}\r\n\r\n"
        connection.sendall(head.encode() + data)
        return connection

    def occupy(self, **more):
        """Starts a request that runs until its socket is closed."""
        return self.begin("/completion", prompt="Go on", ignore_eos=True, **more)


def read_all(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def check_follows_schema(text, is_call=False):
    value = json.loads(text)
    assert list(value) == ["z", "a"] or (is_call and list(value) == ["a", "z"])
    assert value["z"] in ("yes", "no") and 3 <= value["a"] <= 7
