"""Replies are parsed into reasoning, content and calls, and grammars hold them to the request."""

import json

import jsonschema
import pytest
from chat_support import (
    EOS,
    QUESTION,
    TEMPLATES,
    TOOLS,
    WEATHER,
    ByteVocabulary,
    calls_of,
    function,
    markup_of,
)

QWEN, QWEN_XML, GPT_OSS = "Qwen-Qwen3-0.6B", "Qwen3.5-4B", "openai-gpt-oss-120b"
LLAMA, GEMMA, GRANITE = (
    "meta-llama-Llama-3.2-3B-Instruct",
    "google-gemma-4-31B-it",
    "ibm-granite-granite-3.3-2B-Instruct",
)
R1, DSML = "deepseek-ai-DeepSeek-R1-Distill-Llama-8B", "deepseek-ai-DeepSeek-V4"
APRIEL = "Apriel-1.6-15b-Thinker-fixed"
NEXT = "<|end|><|start|>assistant"
BERN = [("get_weather", {"city": "Bern"})]
HERMES_BERN = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Bern"}}\n</tool_call>'


@pytest.fixture
def own_template(chat_driver, tmp_path):
    """Loads a template that thinks but knows nothing of functions."""
    source = "{% for m in messages %}{{ m.content.split('</think>')[-1] }}{% endfor %}"
    chat_driver.load(ByteVocabulary(tmp_path / "model.gguf", ["<think>", "</think>", "<|pad|>"]), source)


def parse(driver, reply, tools=TOOLS, **request):
    return driver("parse", messages=[QUESTION], tools=tools, reply=reply, **request)


@pytest.mark.parametrize(
    ("path", "reply", "reasoning", "content", "calls"),
    [
        (QWEN, f"<think>\nUse <tool_call>.\n</think>\n\nWait.\n{HERMES_BERN}", "Use <tool_call>.", "Wait.", BERN),
        (QWEN, "Write <think> or 1 < 2.\n", "", "Write <think> or 1 < 2.\n", []),
        (
            QWEN_XML,
            "Hmm.\n</think>\n\n<tool_call>\n<function=get_weather>\n<parameter=city>\n\n 42 \n\n</parameter>\n"
            "<parameter=days>\n3\n</parameter>\n</function>\n</tool_call>",
            "Hmm.",
            "",
            [("get_weather", {"city": "\n 42 \n", "days": 3})],
        ),
        (
            QWEN_XML,
            '</think><tool_call>\n<function=search>\n<parameter=terms>\n["</parameter>"]\n</parameter>\n'
            "<parameter=exact>\nTrue\n</parameter>\n</function>\n</tool_call>",
            "",
            "",
            [("search", {"terms": ["</parameter>"], "exact": True})],
        ),
        ("GLM-4.6", "\n<think>Hmm.</think>\nSunny.", "Hmm.", "Sunny.", []),
        ("Qwen-QwQ-32B", "Hmm.\n</think>\n\nSunny.", "Hmm.", "Sunny.", []),
        (APRIEL, "Hmm.\n[BEGIN FINAL RESPONSE]\nSunny.\n[END FINAL RESPONSE]", "Hmm.", "Sunny.", []),
        (R1, "Hmm.\n</think>\n\nSunny.", "Hmm.", "Sunny.", []),
        (LLAMA, '{"type": "function", "name": "get_weather", "parameters": {"city": "Bern"}}', "", "", BERN),
        (LLAMA, '{"name": "Ada", "parameters": {}}', "", '{"name": "Ada", "parameters": {}}', []),
        (
            GEMMA,
            '<|channel>thought\nHmm.<channel|><|tool_call>call:get_weather{city:<|"|>Bern<|"|>}<tool_call|>',
            "Hmm.",
            "",
            BERN,
        ),
        (GRANITE, "<think>Hmm.</think><response>Sunny.</response>", "Hmm.", "Sunny.", []),
        (GRANITE, '<|tool_call|>[{"name": "get_weather", "arguments": {"city": "Bern"}}]', "", "", BERN),
        (GPT_OSS, f"<|channel|>analysis<|message|>Hmm.{NEXT}<|channel|>final<|message|>Sunny.", "Hmm.", "Sunny.", []),
        (
            GPT_OSS,
            f"<|channel|>analysis<|message|>Hmm.{NEXT}<|channel|>commentary<|message|>Wait.{NEXT}"
            '<|channel|>commentary to=functions.get_weather <|constrain|>json<|message|>{"city":"Bern"}',
            "Hmm.",
            "Wait.",
            BERN,
        ),
    ],
)
def test_reply_in_a_family_s_own_style(chat_driver, published, reply, reasoning, content, calls):
    answer = parse(chat_driver, reply, thinking=True)
    assert (answer["reasoning"], answer["content"], calls_of(answer)) == (reasoning, content, calls)
    assert answer["allowed"]


NODE = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}, "id": {"type": "integer"}}}
VARIED = function(
    "varied",
    "",
    {
        "maybe": {"anyOf": [{"type": "string", "pattern": "^[0-9]{2}$"}, {"type": "null"}]},
        "either": {"type": ["integer", "boolean"], "minimum": 5},
        "digits": {"enum": ["1", "true", "a b"]},
        "long": {"type": "object", "properties": {"text": {"type": "string", "maxLength": 65536}}},
        "tree": {"$ref": "#/$defs/Node"},
        "anything": {},
    },
    ["maybe", "digits", "tree"],
)
VARIED["function"]["parameters"]["$defs"] = {"Node": NODE}
OPEN = {"type": "function", "function": {"name": "open", "parameters": {"additionalProperties": {"type": "integer"}}}}
PHRASES = [
    '"',
    '"',
    "'",
    "]",
    "}",
    EOS,
    "</parameter>",
    "\n</parameter>",
    "</arg_value>",
    "</｜DSML｜parameter>",
    '<|"|>',
]
PHRASES += [":1}"]  # A bare key may hold colons, so only a whole value ends one.
PHRASES += ["</think>", NEXT, "<channel|>", "<|END_THINKING|>", "</seed:think>", "[BEGIN FINAL RESPONSE]", "[/THINK]"]
PHRASES += [":1}"]  # A bare key ends only at a value.


def generate(driver, count, **request):
    answer = driver("generate", messages=[QUESTION], phrases=PHRASES, count=count, **request)
    assert len(answer.get("replies", [])) >= count * 0.8, answer
    return answer["replies"]


@pytest.mark.parametrize("path", TEMPLATES)
def test_required_calls_of_a_random_model_are_valid(chat_driver, published):
    tools = [*TOOLS, VARIED, OPEN]
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    for reply in generate(chat_driver, 25, tools=tools, choice="required", thinking=True):
        assert reply["calls"], reply
        assert reply["content"] == ""
        for name, arguments in calls_of(reply):
            assert jsonschema.Draft202012Validator(schemas[name]).is_valid(arguments), reply


@pytest.mark.parametrize("path", [QWEN, QWEN_XML, GPT_OSS, GEMMA, GRANITE, R1, DSML])
def test_schema_binds_only_the_content(chat_driver, published):
    replies = generate(chat_driver, 20, schema=WEATHER["function"]["parameters"], thinking=True)
    for reply in replies:
        jsonschema.validate(json.loads(reply["content"]), WEATHER["function"]["parameters"])
    assert any(reply["reasoning"] for reply in replies)


@pytest.mark.parametrize(
    ("reply", "options", "allowed"),
    [
        ("Sunny.", {}, True),
        ("Sunny.", {"choice": "required"}, False),
        (f"<think>Hmm.</think>{HERMES_BERN}", {"choice": "required"}, True),
        (f"<think>Hmm.</think>{HERMES_BERN}", {"choice": "required", "thinking": False}, False),
        (f"Wait. {HERMES_BERN}\n{HERMES_BERN}", {}, True),
        (f"{HERMES_BERN}\n{HERMES_BERN}", {"parallel": False}, False),
        (HERMES_BERN.replace('"Bern"', "7"), {}, False),
        (HERMES_BERN, {"choice": "get_weather"}, True),
        (HERMES_BERN, {"choice": "search"}, False),
        (HERMES_BERN, {"choice": "none"}, False),
        (HERMES_BERN, {"schema": {"type": "integer"}}, True),
        ("7", {"schema": {"type": "integer"}}, True),
        ("Sunny.", {"schema": {"type": "integer"}}, False),
    ],
)
def test_grammar_follows_the_request(chat_driver, own_template, reply, options, allowed):
    assert parse(chat_driver, reply, **options)["allowed"] == allowed


def test_format_that_only_the_vocabulary_shows(chat_driver, tmp_path, test_data):
    source = (test_data / "chat-templates/LFM2-8B-A1B.jinja").read_text(encoding="utf-8")
    marks = [*markup_of(source), "<|tool_call_start|>", "<|tool_call_end|>"]
    chat_driver.load(ByteVocabulary(tmp_path / "model.gguf", marks), source)
    answer = parse(chat_driver, '<|tool_call_start|>[get_weather(city="Bern")]<|tool_call_end|>')
    assert (answer["content"], calls_of(answer), answer["allowed"]) == ("", BERN, True)


def test_markup_inside_json_content_is_content(chat_driver, own_template):
    reply = json.dumps({"quote": "<tool_call>{", "more": "</think>"})
    assert parse(chat_driver, reply, schema={"type": "object"})["content"] == reply


def test_stray_control_token_is_hidden(chat_driver, own_template):
    assert parse(chat_driver, f"a<|pad|>b{EOS}")["content"] == "ab"


@pytest.mark.parametrize("path", [R1])
def test_thinking_is_turned_off_where_the_template_has_no_switch(chat_driver, published):
    assert chat_driver("prompt", messages=[QUESTION], thinking=False)["text"].endswith("<think>\n</think>")
    assert parse(chat_driver, "\n\nSunny.", thinking=False)["content"] == "Sunny."


@pytest.mark.parametrize("path", [QWEN_XML])
def test_cut_off_call_does_not_look_whole(chat_driver, published):
    reply = "</think><tool_call>\n<function=get_weather>\n<parameter=city>\nBern\n</parameter>\n<param"
    assert parse(chat_driver, reply)["calls"][0]["arguments"] == '{"city": "Bern"'


def test_schema_that_cannot_be_enforced_is_refused_only_if_it_must_be(chat_driver, own_template):
    tool = function("get_weather", "", {"city": {"type": "array", "unevaluatedItems": {"type": "null"}}}, [])
    assert not parse(chat_driver, HERMES_BERN, [tool])["allowed"]
    assert parse(chat_driver, HERMES_BERN.replace('"Bern"', "[1]"), [tool], choice="required")["allowed"]
    tool["function"]["strict"] = True
    error = parse(chat_driver, "", [tool])["error"]
    assert "'get_weather'" in error and "'city'" in error and "unevaluatedItems" in error


def test_bad_choices_are_refused(chat_driver, own_template):
    assert "'other' is not among" in parse(chat_driver, "", choice="other")["error"]
    assert "there are no functions" in parse(chat_driver, "", [], choice="required")["error"]
    assert "two functions are named" in parse(chat_driver, "", [WEATHER, WEATHER])["error"]
    assert "cannot be the name" in parse(chat_driver, "", [function("a b", "", {}, [])])["error"]
    assert "257 bytes; the limit is 256" in parse(chat_driver, "", [function("a" * 257, "", {}, [])])["error"]
