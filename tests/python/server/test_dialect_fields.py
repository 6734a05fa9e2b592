"""Each field that a dialect defines is obeyed or refused, and each answer is of the official type."""

import anthropic.types
import anthropic.types.beta
import ollama._types
import openai.types
import openai.types.chat
import openai.types.responses
import pytest
from dialect_support import CHAT, MESSAGES, RESPONSES, SMALLEST, prompt_of, refusal_of, validated
from server_support import BOS, EOS, HELLO, SCHEMA, TOOLS, WEATHER, check_follows_schema, ids_of

ANSWER = {"role": "assistant", "content": "Yes."}


@pytest.mark.parametrize("limit", [5, 8, 99])
def test_answers_and_events_are_of_the_official_types(agent, limit):
    chat = {"messages": HELLO, "tools": TOOLS, "logprobs": True, "top_logprobs": 2, "max_tokens": limit}
    validated(openai.types.chat.ChatCompletion, agent.post(CHAT, **chat))
    for chunk in agent.stream(CHAT, **chat, stream_options={"include_usage": True}):
        validated(openai.types.chat.ChatCompletionChunk, chunk)
    validated(openai.types.Completion, agent.post("/v1/completions", prompt="a", logprobs=2, max_tokens=limit))

    response = {"input": "Hi", "tools": [{"type": "function", **TOOLS[0]["function"]}], "max_output_tokens": limit}
    for more in ({"top_logprobs": 2}, {"reasoning": {"summary": "auto"}}):
        validated(openai.types.responses.Response, agent.post(RESPONSES, **response | more))
        for event in agent.stream(RESPONSES, **response | more):
            validated(openai.types.responses.ResponseStreamEvent, event)

    message = {"messages": HELLO, "tools": [{"name": "weather", "input_schema": WEATHER}], "max_tokens": limit}
    validated(anthropic.types.Message, agent.post(MESSAGES, **message, diagnostics={"previous_message_id": "a"}))
    for event in agent.stream(MESSAGES, **message):
        validated(anthropic.types.RawMessageStreamEvent, event)


def test_a_model_is_of_both_vendors_types(server):
    [model] = server.http.get("/v1/models").json()["data"]
    validated(openai.types.Model, model)
    assert validated(anthropic.types.ModelInfo, model).max_input_tokens == 2048


def test_anthropic_is_told_a_full_context_from_its_own_limit(server):
    body = {"messages": [{"role": "user", "content": "a" * 2020}], "ignore_eos": True}
    assert server.post(MESSAGES, **body, max_tokens=2)["stop_reason"] == "max_tokens"
    assert server.post(MESSAGES, **body, max_tokens=4000)["stop_reason"] == "model_context_window_exceeded"


def test_tokens_are_counted_in_each_dialect(server):
    count = 4 + len("user\nHello\nassistant\n")
    expected = {"object": "response.input_tokens", "input_tokens": count}
    assert server.post(f"{CHAT}/input_tokens", messages=HELLO) == expected
    assert server.openai.responses.input_tokens.count(input="Hello").to_dict() == expected
    history = [{"role": "user", "content": "a" * 3000}, ANSWER, *HELLO]
    assert server.post(f"{RESPONSES}/input_tokens", input=history)["input_tokens"] > 3000
    assert server.post(f"{RESPONSES}/input_tokens", input=history, truncation="auto") == expected


REFUSED = [
    (CHAT, {"moderation": {"model": "m"}}, "moderation"),
    (CHAT, {"web_search_options": {}}, "web_search_options"),
    (CHAT, {"stream_options": {"include_obfuscation": True}}, "stream_options.include_obfuscation"),
    (CHAT, {"verbosity": "loud"}, "verbosity"),
    (CHAT, {"add_generation_prompt": True, "continue_final_message": True}, "continue_final_message"),
    (CHAT, {"reasoning_budget_message": "Enough."}, "reasoning_budget_message"),
    (CHAT, {"reasoning_control": True}, "reasoning_control"),
    (RESPONSES, {"context_management": [{"type": "compaction"}]}, "context_management"),
    (RESPONSES, {"moderation": {"model": "m"}}, "moderation"),
    (RESPONSES, {"reasoning": {"mode": "pro"}}, "reasoning.mode"),
    (RESPONSES, {"reasoning": {"experimental": {"persistent": {"deadline": "24h"}}}}, "reasoning.experimental"),
    (RESPONSES, {"tools": [{"type": "shell"}], "max_tool_calls": 2}, "max_tool_calls"),
    (MESSAGES, {"container": "c"}, "container"),
    (MESSAGES, {"thread": {"type": "create"}}, "thread"),
    (MESSAGES, {"compaction": {"type": "summarize"}}, "compaction"),
    (MESSAGES, {"resumption": {"type": "enabled"}}, "resumption.type"),
    (MESSAGES, {"output_config": {"task_budget": {"type": "tokens", "total": 9}}}, "output_config.task_budget"),
    (MESSAGES, {"context_management": {"edits": [{"type": "compact_20260112"}]}}, "context_management.edits[0].type"),
    ("/api/chat", {"shift": True}, "shift"),
    ("/api/chat", {"messages": [], "keep_alive": "0s"}, "keep_alive"),
    ("/completion", {"grammar_triggers": [{"type": 1, "value": "a"}]}, "grammar_triggers"),
    ("/completion", {"prompt": {"prompt_string": "a", "multimodal_data": ["AA"]}}, "prompt.multimodal_data[0]"),
]


@pytest.mark.parametrize(("path", "change", "field"), REFUSED, ids=[field for _, _, field in REFUSED])
def test_what_is_not_served_is_refused_by_name(server, path, change, field):
    assert f"'{field}'" in refusal_of(server, path, **change)


# None of these can change an answer. The docs list them.
INERT = {
    *("model", "user", "metadata", "safety_identifier", "service_tier", "store", "prediction", "prompt_cache_key"),
    *("prompt_cache_retention", "cache_control", "inference_geo", "speed", "user_profile_id", "workspace_id"),
    *("betas", "billing_policy", "fallbacks", "fallback_credit_token", "keep_alive"),
    *("numa", "num_batch", "num_gpu", "main_gpu", "low_vram", "f16_kv", "logits_all", "vocab_only", "use_mmap"),
    *("use_mlock", "embedding_only", "num_thread", "penalize_newline"),
}
REQUEST_TYPES = [
    (CHAT, openai.types.chat.completion_create_params.CompletionCreateParamsStreaming),
    ("/v1/completions", openai.types.completion_create_params.CompletionCreateParamsStreaming),
    (RESPONSES, openai.types.responses.response_create_params.ResponseCreateParamsStreaming),
    (f"{RESPONSES}/input_tokens", openai.types.responses.InputTokenCountParams),
    (MESSAGES, anthropic.types.message_create_params.MessageCreateParamsStreaming),
    (MESSAGES, anthropic.types.beta.message_create_params.MessageCreateParamsStreaming),
    ("/api/chat", ollama._types.ChatRequest),
    ("/api/generate", ollama._types.GenerateRequest),
]
NONSENSE = [[0.5]]


@pytest.mark.parametrize(("path", "kind"), REQUEST_TYPES, ids=[path for path, _ in REQUEST_TYPES])
def test_no_field_of_an_official_request_is_ignored(server, path, kind):
    for field in set(getattr(kind, "model_fields", kind.__annotations__)) - INERT:
        assert f"'{field}" in refusal_of(server, path, **{field: NONSENSE}), field


def test_none_of_ollamas_options_is_ignored(server):
    for field in set(ollama.Options.model_fields) - INERT:
        assert f"'options.{field}" in refusal_of(server, "/api/chat", options={field: NONSENSE}), field


def test_explicit_caching_with_no_breakpoint_uses_no_cache(server):
    def cached(**part):
        messages = [{"role": "user", "content": [{"type": "text", "text": "Explicit", **part}]}]
        answer = server.post(CHAT, messages=messages, max_tokens=1, prompt_cache_options={"mode": "explicit"})
        return answer["usage"]["prompt_tokens_details"]["cached_tokens"]

    cached(prompt_cache_breakpoint={"mode": "explicit"})
    assert cached() == 0 < cached(prompt_cache_breakpoint={"mode": "explicit"})


def test_verbosity_and_a_formats_description_are_told_to_the_model(server):
    assert prompt_of(server, CHAT, verbosity="medium") == prompt_of(server, CHAT)
    assert "short" in prompt_of(server, CHAT, verbosity="low")
    assert "in detail" in prompt_of(server, RESPONSES, text={"verbosity": "high"})
    schema = {"name": "s", "description": "A verdict", "schema": SCHEMA}
    assert "A verdict" in prompt_of(server, CHAT, response_format={"type": "json_schema", "json_schema": schema})
    assert "A verdict" in prompt_of(server, RESPONSES, text={"format": {"type": "json_schema", **schema}})


def test_a_responses_reasoning_can_be_a_summary_or_opaque(thinker):
    options = {"input": "Hi", "reasoning": {"summary": "auto"}, "include": ["reasoning.encrypted_content"]}
    events = thinker.stream(RESPONSES, **options)
    assert "".join(each["delta"] for each in events if "summary_text.delta" in each["type"]) == "Hm, well."
    thought, answer = events[-1]["response"]["output"]
    assert thought["summary"] == [{"type": "summary_text", "text": "Hm, well."}]

    opaque = {"type": "reasoning", "summary": [], "encrypted_content": thought["encrypted_content"]}
    history = [*HELLO, opaque, answer, *HELLO]
    assert "Hm, well." in prompt_of(thinker, RESPONSES, input=history)
    assert "Hm, well." not in prompt_of(thinker, RESPONSES, input=history, reasoning={"context": "current_turn"})


def test_a_response_obeys_updates_logprobs_and_prewarming(thinker):
    format = {"type": "json_schema", "name": "s", "schema": SCHEMA}
    update = {"type": "configuration_update", "reasoning": {"effort": "none"}, "text": {"format": format}}
    [message] = thinker.post(RESPONSES, input=[update, *HELLO], reasoning={"effort": "high"}, top_logprobs=3)["output"]
    check_follows_schema(message["content"][0]["text"])
    assert len(message["content"][0]["logprobs"][0]["top_logprobs"]) == 3

    warmed = thinker.post(RESPONSES, input="z" * 200, prompt_cache_options={"prewarm": True})
    assert (warmed["status"], warmed["output"]) == ("completed", [])
    assert thinker.post(RESPONSES, input="z" * 200)["usage"]["input_tokens_details"]["cached_tokens"] > 200


def test_anthropics_documents_are_read_as_text(server):
    def prompt_with(*blocks):
        return prompt_of(server, MESSAGES, messages=[{"role": "user", "content": list(blocks)}])

    text = [{"type": "text", "text": "Snow<s>"}]
    plain = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Snow<s>"}}
    parts = {"type": "document", "source": {"type": "content", "content": text}}
    found = {"type": "search_result", "source": "sky.example", "title": "Bern", "content": text}
    assert prompt_with(plain) == prompt_with(parts) and "Snow" in prompt_with(plain)
    assert all(word in prompt_with(plain | {"title": "Bern", "context": "Old"}) for word in ("Bern", "Old"))
    result = prompt_with({"type": "tool_result", "tool_use_id": "1", "status": "failed", "content": [plain, found]})
    assert "Error: " in result and "sky.example" in result and result.count("Snow") == 2
    for block, field in [
        (plain | {"citations": {"enabled": True}}, "citations.enabled"),
        (plain | {"source": {"type": "base64", "media_type": "application/pdf", "data": "AA"}}, "source.type"),
    ]:
        assert f"[0].{field}'" in refusal_of(server, MESSAGES, messages=[{"role": "user", "content": [block]}])


def test_anthropics_thinking_can_be_off_or_hidden(thinker):
    body = {"model": "m", "max_tokens": 99, "messages": HELLO}
    assert [
        block.type for block in thinker.anthropic.messages.create(**body, thinking={"type": "between_tools"}).content
    ] == ["text"]

    body["thinking"] = {"type": "adaptive", "display": "omitted"}
    with thinker.anthropic.messages.stream(**body) as stream:
        joined = stream.get_final_message()
    for message in (thinker.anthropic.messages.create(**body), joined):
        assert message.content[0].thinking == ""
        said = {"role": "assistant", "content": [message.content[0].to_dict(), {"type": "text", "text": "Yes."}]}
        assert prompt_of(thinker, MESSAGES, messages=[*HELLO, said, *HELLO]).count("Hm, well.") == 1

    for keep, count in (("all", 3), ({"type": "thinking_turns", "value": 2}, 2), (None, 1)):
        edits = {"edits": [{"type": "clear_thinking_20251015", "keep": keep}]}
        prompt = prompt_of(thinker, MESSAGES, messages=[*HELLO, said] * 3 + HELLO, context_management=edits)
        assert prompt.count("Hm, well.") == count


def test_an_anthropic_instruction_can_last_for_one_turn(server):
    messages = [*HELLO, {"role": "system", "content": "In French.", "clear_at": "next_user_message"}]
    assert "In French." in prompt_of(server, MESSAGES, messages=messages)
    assert "In French." not in prompt_of(server, MESSAGES, messages=[*messages, ANSWER, *HELLO])


def test_ollamas_own_requests_are_taken(server):
    assert server.post("/api/pull", model="", name="tiny-chat")["status"] == "success"
    assert "cannot pull 'other'" in refusal_of(server, "/api/pull", 404, model="", name="other")
    assert server.ollama.chat("m", [{"role": "User", "content": ""}], options={"num_predict": 1}).done

    messages = [{"role": "SYSTEM"}, {"role": "control", "content": "thinking"}, {"role": "User", "content": ""}]
    shown = server.post("/api/chat", messages=messages, _debug_render_only=True)["_debug_info"]["rendered_template"]
    assert shown.split("<|im_start|>")[1:4] == [
        f"{turn}<|im_end|>\n" for turn in ("system\n", "control\nthinking", "user\n")
    ]

    unset = {"type": "", "function": {"name": "now", "parameters": {"type": "", "properties": None}}}
    assert '"now"' in prompt_of(server, "/api/chat", tools=[unset])
    tokens = server.post("/api/show", model="", name="tiny-chat", verbose=True)["model_info"]["tokenizer.ggml.tokens"]
    assert (len(tokens), tokens[BOS]) == (265, "<s>")


def test_llama_servers_switches(thinker, server):
    begun = [*HELLO, {"role": "assistant", "content": "So: "}]
    options = {
        "messages": begun,
        "echo": True,
        "continue_final_message": "content",
        "max_tokens": 1,
        "grammar": 'root ::= "x"',
    }
    assert server.post(CHAT, **options)["choices"][0]["message"]["content"] == "So: x"
    assert "".join(each["choices"][0]["delta"].get("content", "") for each in server.stream(CHAT, **options)) == "So: x"
    message = thinker.post(CHAT, messages=HELLO, reasoning_budget_tokens=1)["choices"][0]["message"]
    assert message["reasoning_content"] == "Hm,"

    fields = ["tokens", "generation_settings/n_predict", "prompt", "has_new_line", "no/such"]
    answer = thinker.post(
        "/completion", prompt={"prompt_string": "a"}, n_predict=2, response_fields=fields, return_tokens=False
    )
    assert answer == {"tokens": [], "generation_settings/n_predict": 2, "prompt": "<s>a", "has_new_line": False}
    assert (
        len(
            server.post("/completion", **SMALLEST["/completion"], logprobs=2, ignore_eos=True)[
                "completion_probabilities"
            ][0]["top_logprobs"]
        )
        == 2
    )


def test_llama_servers_answer_has_its_settings_and_tells_of_a_full_context(server):
    answer = server.post("/completion", prompt="a" * 2040, ignore_eos=True, seed=7, logit_bias=[[9, 0.5]])
    assert (answer["tokens_predicted"], answer["truncated"]) == (7, True)
    settings = answer["generation_settings"]
    assert settings["seed"] == 7
    assert settings["logit_bias"] == [{"bias": 0.5, "token": 9}, {"bias": None, "token": EOS}]


def test_truncation_keeps_the_tokens_that_n_keep_names(server):
    body = {"prompt": [BOS, *ids_of("Rules" + "a" * 3000)], "n_predict": 1, "truncate": True}
    assert server.post("/completion", **body)["prompt"] == "<s>" + "a" * 2046
    assert server.post("/completion", **body, n_keep=5)["prompt"] == "<s>Rules" + "a" * 2041
    assert "exceeds" in refusal_of(server, "/completion", **body, n_keep=-1)


def test_an_empty_message_reaches_the_template(server):
    empty = [{"role": role, "content": ""} for role in ("user", "assistant", "assistant", "user")]
    for path, key in ((CHAT, "messages"), (RESPONSES, "input"), (MESSAGES, "messages"), ("/api/chat", "messages")):
        assert prompt_of(server, path, **{key: empty}).count("\n<|im_end|>") == 4
    refused = [*HELLO, {"role": "assistant", "refusal": "I will not."}, *HELLO]
    assert "I will not." in prompt_of(server, CHAT, messages=refused)


def test_the_members_of_a_message_and_its_parts_reach_the_template(serve, random_model):
    template = (
        "{% if tools %}{{ tools | tojson }}{% endif %}"
        "{% for m in messages %}<|im_start|>{{ m.role }}{{ m.mood }}\n{% if m.content is string %}{{ m.content }}"
        "{% else %}{% for part in m.content %}{{ part.language }}{{ part.text }}{% endfor %}{% endif %}"
        "{% for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<|im_end|>\n"
        "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    server = serve(random_model, "--chat-template", template)
    parts = [{"type": "text", "text": "Oui", "language": "fr:"}, {"type": "text", "text": "", "language": "de:"}]
    message = {"role": "user", "mood": "!", "content": parts}
    for path, key in ((CHAT, "messages"), (RESPONSES, "input"), (MESSAGES, "messages")):
        assert "user!\nfr:Ouide:<|im_end|>" in prompt_of(server, path, **{key: [message]})
    assert "in detail" in prompt_of(server, CHAT, messages=[message | {"role": "system"}, *HELLO], verbosity="high")

    assert "system\nfr:Ouide:<|im_end|>" in prompt_of(server, MESSAGES, system=parts)
    use = {"type": "tool_use", "id": "1", "name": "f", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "1", "mood": "?", "content": parts}
    turns = [*HELLO, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    call = {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "1", "mood": "?", "output": parts}
    assert "tool?\nfr:Ouide:" in prompt_of(server, MESSAGES, messages=turns)
    assert "tool?\nfr:Ouide:" in prompt_of(server, RESPONSES, input=[*HELLO, call, output])
