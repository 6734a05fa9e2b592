"""First inputs for the targets of tests/fuzz, all made from this project's own tests.

`python tests/python/fuzz_seeds.py FOLDER [TARGET...]` writes FOLDER/TARGET/seeds/ and FOLDER/TARGET/words.
"""

import base64
import io
import json
import random
import re
import struct
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT), *(str(ROOT / "tests/python" / name) for name in ("chat", "ollama", "server", "text"))]

import gguf  # noqa: E402
import invented_templates  # noqa: E402
import numpy as np  # noqa: E402
import ollama_files  # noqa: E402
import server_support  # noqa: E402
import test_convert_tokenizer  # noqa: E402
import test_grammars  # noqa: E402
import test_jinja  # noqa: E402
from PIL import Image  # noqa: E402

from tools.checkpoints.golden import Golden, write_safetensors  # noqa: E402
from tools.encoders import tiny  # noqa: E402

FIXTURES = ROOT / "tests/fixtures"
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
PIECES = ["▁", "a", "b", "c", "ab", "▁ab", "abc", "é"]
# SentencePiece's trie, with one rule: a carriage return becomes "b".
CHARACTER_MAP = struct.pack("<15I", 14 * 4, *[0] * 12, 1 << 31, 13 | 1 << 8 | 1 << 10) + b"b\0"


def gguf_bytes(keys, tensors=()):
    with tempfile.NamedTemporaryFile() as file:
        writer = gguf.GGUFWriter(file.name, "llama")
        for key, value in keys.items():
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
        for name, values, kind in tensors:
            writer.add_tensor(name, values, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return Path(file.name).read_bytes()


def gguf_files():
    keys = {"a": 1, "b": 2.5, "c": "text", "d": [True, False], "e": ["x", "y"], "split.count": 1, "split.no": 0}
    for name in "F16 BF16 Q4_0 Q8_0 Q2_K Q4_K Q6_K IQ1_M IQ2_XS IQ3_S IQ4_XS TQ1_0 MXFP4".split():
        kind = gguf.GGMLQuantizationType[name]
        block = np.arange(gguf.GGML_QUANT_SIZES[kind][1], dtype=np.uint8)
        yield gguf_bytes(keys, [("w", block, kind), ("output.weight", np.ones(2, np.float32), None)])
    sums = [("w.in_sum2", np.ones((2, 4), np.float32), None), ("w.counts", np.ones((2, 1), np.float32), None)]
    yield gguf_bytes({"imatrix.datasets": ["a"], "imatrix.chunk_count": 1, "imatrix.chunk_size": 8}, sums)
    yield struct.pack("<II1sII8f", 1, 1, b"w", 3, 8, *range(8))


def header_of(path, change=None):
    """`change` takes the file's contents."""
    if change is None:
        return path.read_bytes()[: gguf.GGUFReader(path).data_offset]
    contents = ollama_files.OllamaFile.read(path)
    change(contents)
    with tempfile.NamedTemporaryFile() as file:
        return header_of(contents.write(Path(file.name)))


def model_headers():
    for path in sorted(FIXTURES.glob("*.gguf")):
        if "layers" not in path.stem or "listed" in path.stem:
            yield header_of(path)
    for name, change in [
        ("gemma3", ollama_files.gemma3_vision),
        ("gemma4-experts", ollama_files.gemma4),
        ("gpt-oss", ollama_files.gptoss_fused),
        ("qwen35-listed-layers", ollama_files.qwen35),
        ("deepseek2-v3-routing", ollama_files.glm4moelite),
        ("deepseek2-v3-routing", ollama_files.deepseek2),
        ("qwen3moe", ollama_files.qwen3moe),
    ]:
        yield header_of(FIXTURES / f"{name}.gguf", change)


def draft_heads():
    yield from map(header_of, sorted(FIXTURES.glob("heads/*.gguf")))


def tower_headers():
    yield from map(header_of, sorted(ROOT.glob("tests/towers/*/tower.gguf")))


def images():
    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(9, 12, 3), dtype=np.uint8))
    exif = Image.Exif()
    exif[0x112] = 6  # Its orientation.
    modes = {"JPEG": ["RGB", "L", "CMYK"], "PNG": ["RGB", "RGBA", "P", "1"], "WEBP": ["RGB", "RGBA"], "GIF": ["P"]}
    for kind in modes:
        for number, mode in enumerate(modes[kind]):
            picture.convert(mode).save(file := io.BytesIO(), kind, exif=exif, progressive=number, lossless=number)
            yield file.getvalue()


def checkpoints():
    for path in sorted(ROOT.glob("tests/checkpoints/*.npz")):
        golden = Golden.load(path)
        with tempfile.NamedTemporaryFile() as file:
            write_safetensors(Path(file.name), {n: np.zeros(shape, np.float16) for n, shape in golden.shapes.items()})
            header = file.read(int.from_bytes(file.read(8), "little"))
        if len(header) < 12000:
            yield json.dumps(golden.config).encode() + bytes(9) + header


def vocabulary(model, pieces, **keys):
    tokens = ["<unk>", "<s>", "</s>", "<think>", *pieces]
    kinds = [2, 3, 3, 4, *(6 if piece in BYTES else 1 for piece in pieces)]
    keys |= {"model": model, "tokens": tokens, "token_type": kinds, "bos_token_id": 1, "eos_token_id": 2}
    keys |= {"scores": [-float(number) for number in range(len(tokens))], "unknown_token_id": 0}
    sample = "<s>ab abc  12<think>\r\né世 a's"
    return gguf_bytes({f"tokenizer.ggml.{key}": value for key, value in keys.items()} | {"sample": sample})


def vocabularies():
    yield vocabulary("llama", PIECES + BYTES, add_space_prefix=True)
    yield vocabulary("llama", PIECES)
    yield vocabulary("gemma4", PIECES + BYTES, merges=["a b", "▁ ab", "ab c"])
    yield vocabulary("bert", PIECES, seperator_token_id=2, **{"normalizer.lowercase": True})
    for name in ("gpt-2", "llama-bpe", "qwen2", "deepseek-v3", "gpt-4o", "tekken"):
        spelled = [*sorted(test_convert_tokenizer.pre_tokenizers.ByteLevel.alphabet()), "ab", "Ġab", "abc"]
        yield vocabulary("gpt2", spelled, pre=name, merges=["a b", "Ġ ab", "ab c"], **{"normalizer.nfc": True})


def unigram_vocabularies():
    yield vocabulary("t5", PIECES, add_space_prefix=True)
    yield vocabulary("t5", [*PIECES, "b▁a"], remove_extra_whitespaces=True, precompiled_charsmap=list(CHARACTER_MAP))


def tokenizer_jsons():
    yield tiny.wordpiece(lowercase=True).to_str()
    mapping = {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(CHARACTER_MAP).decode()}
    yield json.dumps(json.loads(tiny.unigram().to_str()) | {"normalizer": mapping})
    settings = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "add_bos_token": True}
    settings |= {"added_tokens_decoder": {"9": {"content": "<|a|>", "special": True}}}
    settings |= {"chat_template": [{"name": "default", "template": "a"}]}
    vocabulary = {piece: number for number, piece in enumerate(["<s>", "</s>", "▁", "a", "b", "ab", "<0x0A>", "Ġ"])}
    model = {"type": "BPE", "vocab": vocabulary, "merges": [["a", "b"]]}
    frame = {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]}
    common = {"added_tokens": [{"id": 0, "content": "<s>", "special": True}], "post_processor": frame}
    steps = [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel"}]
    for tokenizer in [
        {"model": model, "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}, "normalizer": {"type": "NFC"}},
        {"model": model | {"byte_fallback": True, "merges": ["a b"]}, "pre_tokenizer": {"type": "Metaspace"}},
    ]:
        yield f"{json.dumps(tokenizer | common)}\0{json.dumps(settings)}"


def sentencepiece_models():
    yield test_convert_tokenizer.sentencepiece_model(vocab_size=80, byte_fallback=False, user_defined_symbols="<a>")
    yield test_convert_tokenizer.sentencepiece_model(vocab_size=340)


def templates():
    yield from ("{{ " + expression + " }}" for expression in test_jinja.EXPRESSIONS)
    yield from test_jinja.STATEMENTS
    yield server_support.TEMPLATE
    yield invented_templates.ADDRESSED_TEMPLATE
    yield from (invented_templates.invented_template(seed).source for seed in range(12))
    yield (
        "{{ tools | tojson }}{% for m in messages %}{{ m.content | trim }}{% for c in m.tool_calls %}<tool_call>\n"
        '{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}\n</tool_call>'
        "{% endfor %}{% endfor %}{{ '<think>' if add_generation_prompt }}"
    )


def grammars():
    yield from (f"root ::= {test_grammars.random_pattern(random.Random(seed), 3, False)[1]}" for seed in range(10))
    yield '# Lists\nroot ::= item{2,3} ("\\x21" | [\\]\\u00e9-\\U000000ea+-])?\nitem ::= "(" item* ")" | [^()\\n] | .'
    yield 'root ::= <think> !<[3]>* <|turn|> "a"+'
    yield 'root ::= a | b\na ::= "[" (a | b)? "]a"\nb ::= "[" (b | a){0,} "]b" | ""'


def patterns():
    yield from (test_grammars.random_pattern(random.Random(seed), 3, seed < 5)[0] for seed in range(20))
    yield from [r"^(?<n>\d{2,4}?)(?:-\w+)*\s\S[^\x41-\u00e9]$", r"(?=a)(?!ab)\p{L}+|\P{Nd}\u{1F600}."]


def schemas():
    ways_of_values, ways_of_arguments = [0, 2], [1, 3]  # Only an object can be a call's arguments.
    for number, schema in enumerate(
        [
            *(schema for schema, *_ in test_grammars.EXAMPLES.values()),
            *({"type": "string", "format": name} for name in test_grammars.FORMATS),
            *(test_grammars.random_schema(random.Random(seed)) for seed in range(40)),
        ]
    ):
        is_object = isinstance(schema, dict) and schema.get("type") == "object"
        ways = ways_of_values + (ways_of_arguments if is_object else [])
        yield bytes([ways[number % len(ways)]]) + json.dumps(schema).encode()


def replies():
    arguments = '{"s": "a\\"é", "n": 1, "l": [{}]}'
    call = f'{{"name": "f", "arguments": {arguments}}}'
    for text_format, call_format, reply in [
        (0, 0, f"<think>a</think>b<tool_call>\n{call}\n</tool_call>"),
        (0, 1, "<think>a<function=f>\n<parameter=s>\na\n</parameter>\n<parameter=n>\n1\n</parameter>\n</function>"),
        (1, 2, '<response>a</response><calls><invoke name="f">\n<value name="s" string="true">a'),
        (2, 3, 'Steps: a[BEGIN]<|tool_call>call:f{s:<|"|>a<|"|>,l:[1,{k:true}]}<tool_call|>[END]'),
        (3, 4, f'a<answer>[TOOL_CALLS][{{"arguments": {arguments}, "name": "f"}}]'),
        (4, 5, "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b<|start|>user"),
        (4, 5, f" to=functions.f<|message|>{arguments}"),
        (0, 6, call.replace("arguments", "parameters")),
        (0, 7, '<calls>@<invoke name="f">@<s>a@</s>@<l>@<item>1@</item>@<item>@<k>b@</k>@</item>@</l>@</invoke>'),
        (0, 8, """<calls>[f(s='a\\'é', n=-1, l=[True, None, {"k": 2.5}]), f()]"""),
    ]:
        yield bytes([text_format, call_format, 0]) + reply.encode()


def requests():
    schema, tools, hello = server_support.SCHEMA, server_support.TOOLS, server_support.HELLO
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    called = [
        *hello,
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "a"},
    ]
    use = {"type": "tool_use", "id": "1", "name": "weather", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "a"}]}
    used = [*hello, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    items = [{"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"}]
    items += [{"type": "function_call_output", "call_id": "1", "output": "a"}]
    sampling = {"temperature": 1, "top_k": 5, "top_p": 0.9, "min_p": 0.1, "typical_p": 0.9, "xtc_probability": 0.5}
    sampling |= {"repeat_penalty": 1.1, "repeat_last_n": 8, "dry_multiplier": 1, "dry_allowed_length": 1, "seed": 2}
    sampling |= {"stop": ["a"], "logit_bias": {"7": 1}, "samplers": ["dry", "top_k"]}
    formatted = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    picture = server_support.base64_of(Image.new("RGB", (3, 2)))
    url = f"data:image/png;base64,{picture}"
    seen = [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": picture}}]
    seen += [{"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "a"}}]
    own_tools = [{"type": "custom", "name": "c", "format": {"type": "grammar", "syntax": "regex", "definition": "a+"}}]
    own_tools += [{"type": "shell"}, {"type": "apply_patch"}, {"type": "function", "name": "f", "parameters": schema}]
    allowed = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "f"}]}
    bodies = [
        ("/v1/chat/completions", {"messages": server_support.about_image(Image.new("RGB", (3, 2)))}),
        ("/v1/responses", {"input": [{"role": "user", "content": [{"type": "input_image", "image_url": url}]}]}),
        ("/v1/responses", {"input": "a", "tools": own_tools[::3], "tool_choice": allowed, "store": True}),
        ("/v1/responses/input_tokens", {"input": "a", "tools": own_tools, "reasoning": {"effort": "low"}}),
        ("/v1/messages", {"messages": [{"role": "user", "content": seen}], "thinking": {"type": "adaptive"}}),
        ("/v1/messages/count_tokens", {"messages": hello, "tools": [{"type": "bash_20250124", "name": "bash"}]}),
        ("/api/generate", {"prompt": "a", "images": [picture], "options": {"mirostat": 2}}),
        ("/completion", {"prompt": {"prompt_string": "<__media__>a", "multimodal_data": [picture]}}),
        ("/v1/chat/completions", {"messages": called, "tools": tools, "tool_choice": "none", "n": 2}),
        ("/v1/chat/completions", {"messages": hello, "response_format": formatted, "reasoning_effort": "none"}),
        ("/v1/chat/completions", {"messages": hello, "logprobs": True, "top_logprobs": 2, "max_tokens": 3}),
        ("/v1/completions", {"prompt": ["a", "b"], "echo": True, "logprobs": 1, "max_tokens": 2} | sampling),
        ("/v1/responses", {"input": hello + items, "instructions": "a", "text": {"format": {"type": "json_object"}}}),
        ("/v1/messages", {"messages": used, "system": "a", "max_tokens": 3, "stop_sequences": ["a"]}),
        ("/v1/messages/count_tokens", {"messages": hello, "tools": [{"name": "f", "input_schema": schema}]}),
        ("/api/chat", {"messages": hello, "format": schema, "think": True, "options": {"num_ctx": 64} | sampling}),
        ("/api/generate", {"prompt": "a", "system": "b", "raw": False, "context": [1, 7]}),
        ("/completion", {"prompt": [1, "a", 9], "grammar": 'root ::= "a"+', "n_probs": 2, "n_predict": 2}),
        ("/infill", {"input_prefix": "a", "input_suffix": "b", "input_extra": [{"filename": "c", "text": "d"}]}),
        ("/tokenize", {"content": "a é", "with_pieces": True, "add_special": True}),
        ("/detokenize", {"tokens": [1, 200]}),
        ("/apply-template", {"messages": hello, "chat_template_kwargs": {"a": 1}}),
        ("/v1/embeddings", {"input": ["a", "b c"], "encoding_format": "base64", "dimensions": 4}),
        ("/api/embed", {"input": "a", "truncate": True}),
        ("/embedding", {"content": [1, 7], "embd_normalize": 2}),
        ("/api/show", {"model": "served"}),
    ]
    for path, body in bodies:
        for streams in (False, True):
            yield f"POST {path}\ncontent-type:application/json\n\n{json.dumps(body | {'stream': streams})}"
    for path in "/ /v1/models /v1/models/served /api/tags /api/ps /props /slots /metrics /tokenizer_info".split():
        yield f"GET {path}\nhost:localhost:8080\norigin:http://localhost:8080\nauthorization:Bearer a\n\n"


def router_requests():
    def post(path, **body):
        return f"POST {path}\n\n{json.dumps(body)}"

    parameters = {"temperature": 0.5, "num_ctx": 64, "num_predict": 2, "stop": ["a", "b"]}
    create = post("/api/create", model="me/made:v1", system="a", parameters=parameters, **{"from": "served"})
    for then in [
        post("/api/generate", model="me/made:v1", prompt="a", keep_alive="1h30.5m"),
        post("/api/show", name="ME/made:v1", verbose=False, options={"top_k": 1}),
        post("/api/copy", source="me/made:v1", destination="copy") + "\0GET /api/tags\n\n",
        'DELETE /api/delete\n\n{"model": "me/made:v1"}',
    ]:
        yield f"{create}\0{then}"
    yield post("/models/load", model="served.gguf") + "\0GET /props?model=served\n\n\0GET /api/ps\n\n"
    yield post("/api/generate", model="served", keep_alive=-1) + "\0" + post("/models/unload", model="served")


def small_inputs():
    kinds = {"model": "sha256:1", "projector": "sha256:2", "adapter": "sha256:3", "params": "sha256:0"}
    layers = [{"mediaType": f"application/vnd.ollama.image.{kind}", "digest": blob} for kind, blob in kinds.items()]
    derived = {"version": 1, "name": "d:latest", "from": "m", "system": "a", "parameters": {"top_k": 1}}
    names = "a-Q4_K_M.gguf mmproj-a-F16.gguf mtp-a-Q8_0.gguf b-UD-IQ1_S-00001-of-00001.gguf b.eagle3.gguf".split()
    for parser, text in [
        (0, '{"a": [1, -2.5e3, 18446744073709551616, Infinity, null, true], "\\u00e9\\ud83d\\ude42\\n": {}, "a": 0}'),
        (1, "\ufeffversion = 1\r\n[*]\nc = 8 ; A note.\nui = off\n[a:b]\t# Another.\nLLAMA_ARG_CTX_SIZE=1\n"),
        (1, "[a]\nload-on-startup = true\njinja = on\n"),
        (2, "\0".join([json.dumps({"layers": layers}), '{"stop": ["a"]}', json.dumps(derived), "\n".join(names)])),
        (3, "\0\0n"),
        (4, "\1\0\0"),
    ]:
        yield bytes([parser]) + text.encode()


# For each target, its seeds and the sources whose strings are its keywords.
TARGETS = {
    "gguf": (gguf_files, "gguf/*.cpp"),
    "model": (model_headers, "blocks/*.cpp"),
    "head": (draft_heads, "models/heads/*.cpp"),
    "checkpoint": (checkpoints, "models/**/*.cpp"),
    "image": (images, "image/**/*.cpp"),
    "tower": (tower_headers, "models/towers/*.cpp"),
    "vocabulary": (vocabularies, "text/tokenizer/*.cpp"),
    "unigram": (unigram_vocabularies, "text/tokenizer/unigram.cpp"),
    "tokenizer_json": (tokenizer_jsons, "convert/*tokenizer*.cpp"),
    "sentencepiece": (sentencepiece_models, "text/tokenizer/vocabulary.cpp"),
    "jinja": (templates, "jinja/*.cpp"),
    "gbnf": (grammars, "grammar/gbnf.cpp"),
    "regex": (patterns, "grammar/regex/*.cpp"),
    "schema": (schemas, "grammar/schema/*.cpp"),
    "reply": (replies, "../tests/support/reply_formats.h"),
    "request": (requests, "server/**/*.cpp"),
    "router": (router_requests, "server/dialects/ollama*.cpp"),
    "small": (small_inputs, "hub/*.cpp"),
}


def write_seeds(target, folder):
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, seed in enumerate(TARGETS[target][0]()):
        paths.append(folder / str(number))
        paths[-1].write_bytes(seed if isinstance(seed, bytes) else seed.encode())
    return paths


def dictionary(target):
    """In libFuzzer's form."""
    sources = "".join(path.read_text() for path in (ROOT / "src").glob(TARGETS[target][1]))
    literals = re.findall(r'"((?:[^"\\\n]|\\.)*)"', re.sub(r"#include.*|'\"'", "", sources))
    words = {word.encode() for word in literals if re.fullmatch(r"[^\s\\]{1,20}|[^\s\\]{,40}[\w>]", word)}
    return "".join('"' + "".join(f"\\x{byte:02X}" for byte in word) + '"\n' for word in sorted(words))


if __name__ == "__main__":
    for name in sys.argv[2:] or TARGETS:
        if name not in TARGETS:
            sys.exit(f"there is no target '{name}': the targets are {', '.join(TARGETS)}")
        write_seeds(name, Path(sys.argv[1], name, "seeds"))
        Path(sys.argv[1], name, "words").write_text(dictionary(name))
        print(name)
