"""Images through each dialect's official client. The command line gives the expected words."""

import base64

import pytest
from PIL import ImageOps
from server_support import base64_of

from tools.towers.cases import picture

TEXT = "what is it?"


CAT, DOG = base64_of(picture(40, 24)), base64_of(ImageOps.flip(picture(40, 24)))


@pytest.fixture(scope="module")
def seer(serve_for_session, tiny_tower):
    model, tower = tiny_tower("qwen3vl")
    return serve_for_session(model, "--mmproj", tower, "--temp", 0, "-n", 12, "--ignore-eos")


def chat(server, image, in_result):
    content = [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}", "detail": "auto"}},
        {"type": "text", "text": TEXT},
    ]
    call = {"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    history = [{"role": "user", "content": "look"}, {"role": "assistant", "tool_calls": [call]}]
    messages = (
        [*history, {"role": "tool", "tool_call_id": "a", "content": content}]
        if in_result
        else [{"role": "user", "content": content}]
    )
    reply = server.openai.chat.completions.create(model="any", messages=messages)
    return reply.choices[0].message.content


def responses(server, image, in_result):
    content = [
        {"type": "input_image", "image_url": f"data:image/png;base64,{image}"},
        {"type": "input_text", "text": TEXT},
    ]
    history = [
        {"role": "user", "content": "look"},
        {"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}"},
    ]
    items = (
        [*history, {"type": "function_call_output", "call_id": "a", "output": content}]
        if in_result
        else [{"role": "user", "content": content}]
    )
    reply = server.openai.responses.create(model="any", input=items)
    return reply.output_text


def messages(server, image, in_result):
    content = [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": image}},
        {"type": "text", "text": TEXT},
    ]
    call = {"type": "tool_use", "id": "a", "name": "look", "input": {}}
    history = [{"role": "user", "content": "look"}, {"role": "assistant", "content": [call]}] * in_result
    last = [{"type": "tool_result", "tool_use_id": "a", "content": content}] if in_result else content
    reply = server.anthropic.messages.create(
        model="any", max_tokens=12, messages=[*history, {"role": "user", "content": last}]
    )
    return reply.content[0].text


def ollama(server, image, in_result):
    call = {"function": {"name": "look", "arguments": {}}}
    history = [{"role": "user", "content": "look"}, {"role": "assistant", "tool_calls": [call]}] * in_result
    reply = server.ollama.chat(
        "any", [*history, {"role": "tool" if in_result else "user", "content": TEXT, "images": [image]}]
    )
    return reply.message.content


@pytest.mark.parametrize("in_result", [False, True])
def test_every_dialect_shows_the_same_image(seer, in_result):
    cat, dog = ({ask(seer, image, in_result) for ask in (chat, responses, messages, ollama)} for image in (CAT, DOG))
    assert len(cat) == len(dog) == 1 and cat != dog


def test_the_command_and_ollamas_generate_say_the_same(seer, norma, tiny_tower, tmp_path):
    model, tower = tiny_tower("qwen3vl")
    (tmp_path / "a cat.png").write_bytes(base64.b64decode(CAT))
    run = ["run", "-m", model, "--mmproj", tower, "--temp", 0, "-n", 12, "--ignore-eos", "-t", 1]
    expected = chat(seer, CAT, False).strip()
    assert norma(*run, "--image", tmp_path / "a cat.png", "-p", TEXT).stdout.strip() == expected
    for typed in [f"{tmp_path}/a cat.png", f"'{tmp_path}/a cat.png' ", rf"{tmp_path}/a\ cat.png"]:
        assert norma(*run, "-cnv", input=f"/image {typed}\n{TEXT}\n").stdout.strip() == expected
    assert seer.ollama.generate("any", TEXT, images=[CAT]).response.strip() == expected

    refused = norma(*run, "--no-mmproj", "--image", tmp_path / "a cat.png", "-p", TEXT, check=False)
    assert (
        refused.stderr == "norma: the model cannot read images: it was loaded without its image tower (--no-mmproj)\n"
    )


def test_llama_cpps_completion_takes_images_in_a_text(seer):
    def complete(*prompts, path="/completion"):
        objects = [{"prompt_string": text, "multimodal_data": images} for text, *images in prompts]
        return seer.http.post(path, json={"prompt": objects})

    text = f"<s>user:\n{seer.http.get('/props').json()['media_marker']}{TEXT}</s><s>assistant:"
    cat, dog = (chat(seer, image, False).strip() for image in (CAT, DOG))
    assert [each["content"].strip() for each in complete((text, CAT), (text, DOG)).json()] == [cat, dog]
    assert complete((text, DOG), path="/v1/completions").json()["choices"][0]["text"].strip() == dog

    asked = {"messages": [{"role": "user", "content": TEXT, "images": [CAT]}]}
    assert (
        complete((seer.http.post("/apply-template", json=asked).json()["prompt"], CAT)).json()["content"].strip() == cat
    )
    for wrong, reason in [((text, CAT, DOG), "once for each of its 2 images"), ((text, CAT[:400]), "damaged PNG")]:
        refusal = complete(wrong)
        assert refusal.status_code == 400 and reason in refusal.text


def test_ollamas_raw_prompt_places_its_images(seer):
    text = f"<s>user:\n[img-0]{TEXT}</s><s>assistant:"
    for image in CAT, DOG:
        assert seer.ollama.generate("any", text, images=[image], raw=True).response == chat(seer, image, False)
    refusal = seer.http.post("/api/generate", json={"prompt": text, "images": [CAT, DOG], "raw": True})
    assert refusal.status_code == 400 and "must have [img-1] next" in refusal.text


def test_a_stored_response_keeps_its_image(seer):
    def follow_up(image):
        first = seer.openai.responses.create(
            model="any",
            input=[
                {"role": "user", "content": [{"type": "input_image", "image_url": f"data:image/png;base64,{image}"}]}
            ],
        )
        usage = seer.openai.responses.create(model="any", input="and?", previous_response_id=first.id).usage
        return usage.input_tokens_details.cached_tokens >= first.usage.input_tokens > 15

    assert follow_up(CAT) and follow_up(DOG)


def test_clients_are_told_whether_it_sees(seer, server):
    for each, sees in [(seer, True), (server, False)]:
        assert (
            ("vision" in each.ollama.show("any").capabilities)
            == sees
            == each.http.get("/props").json()["modalities"]["vision"]
        )


def refusal_of(server, part, path="/v1/chat/completions"):
    response = server.http.post(
        path, json={"messages": [{"role": "user", "content": [part]}], "max_tokens": 1, "stream": True}
    )
    assert response.status_code == 400, response.text
    return response.json()["error"]["message"]


def test_it_opens_nothing_that_a_request_names(seer, tmp_path):
    path = tmp_path / "cat.png"
    path.write_bytes(base64.b64decode(CAT))
    for url in [f"{seer.url}/health", path.as_uri(), str(path)]:
        assert "must be sent" in refusal_of(seer, {"type": "image_url", "image_url": {"url": url}})
        assert "must be sent inline" in refusal_of(
            seer, {"type": "image", "source": {"type": "url", "url": url}}, "/v1/messages"
        )
    assert "content[0].source" in refusal_of(seer, {"type": "image", "path": str(path), "index": 0})


def test_a_bad_image_is_refused_by_its_place_before_any_stream(seer, server):
    def part(data):
        return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}

    place = "'messages[0].content[0].image_url.url'"
    assert refusal_of(seer, part(CAT[:400])) == f"{place} is a damaged PNG file: it is cut short"
    assert refusal_of(seer, part("AAAA")) == f"{place} is not a JPEG, PNG, WebP or GIF file"
    assert "cannot read images: it has no image tower" in refusal_of(server, part(CAT))
