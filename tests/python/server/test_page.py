"""The chat page, in headless Chromium."""

import base64
import io
import json
import shutil
import threading

import pytest
from mock_hub import send_file
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from server_support import PATIENCE, base64_of

from tools.towers.cases import picture

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium-headless-shell")
    assert program, "install the test packages with scripts/install test"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-background-networking"]
        )


@pytest.fixture
def visit(browser):
    """Opens a server's page, which must raise no error and ask nothing of any other address."""
    context = browser.new_context()
    page = context.new_page()
    page.on("dialog", lambda dialog: dialog.accept("Renamed"))
    faults = []
    page.on("pageerror", faults.append)

    def open_page(server):
        own = f"{server.url}/", f"blob:{server.url}/"
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(server.url)
        return page

    yield open_page
    context.close()
    assert not faults


def say(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def reply(page):
    """The last reply, once it is complete."""
    article = page.locator("article.assistant").last
    expect(article).to_have_attribute("aria-busy", "false")
    return article


def new_chat(page):
    page.get_by_label("New chat").click()
    expect(page.locator("article")).to_have_count(0)


def press(place, label):
    place.get_by_role("button", name=label, exact=True).click()


def sent_by(page, action):
    """The contents of the messages that an action sends, once they have been answered."""
    with page.expect_request("**/completions") as sent:
        action()
    reply(page)
    return [message["content"] for message in sent.value.post_data_json["messages"]]


def test_markdown_reasoning_speed_and_probabilities_in_every_guise(visit, saying):
    long_line = "return " + " + ".join(["1"] * 80)
    pieces = ["# Title\n\nSome **bold *and* more**, `a<b` and [a link](https://example.com/a).\n\n"]
    pieces += ["3. three\n   - inner\n4. four\n\n> quoted\n\n| a | b |\n|---|--:|\n| 1 | 2 |\n\n", *"😀".encode()]
    pieces += [f"\n```python\ndef f():\n    {long_line}\n```"]
    page = visit(saying(["<think>", "Let me see.", "</think>", *pieces]))
    expect(page.locator("#model")).to_have_text("tiny · 4,096 tokens of context")
    say(page, "Show me")
    answer = reply(page)
    for selector, text in {
        "h1": "Title",
        "strong em": "and",
        "code": "a<b",
        "a[href='https://example.com/a']": "a link",
        "ol[start='3'] > li ul li": "inner",
        "blockquote": "quoted",
        "td:last-child": "2",
        "pre": f"def f():\n    {long_line}",
        "pre .called": "f",
    }.items():
        assert answer.locator(f".answer {selector}").text_content() == text
    assert "11 tokens" in answer.inner_text() and "tokens/s" in answer.inner_text()
    assert "Let me see." not in answer.inner_text()
    answer.locator("summary").click()
    assert "Let me see." in answer.inner_text()

    def background(scheme):
        page.emulate_media(color_scheme=scheme)
        return int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])

    assert background("dark") < 64 and background("light") > 192
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("[document.body, document.querySelector('main')].every(e => e.scrollWidth <= 360)")

    page.get_by_label("Probabilities").click()
    assert answer.locator(".tokens span").count() == 10 and "😀" in answer.locator(".tokens").inner_text()
    answer.locator(".tokens span").nth(1).hover()
    expect(page.locator("#rivals .chosen")).to_have_text('"Let me see."100.0%')


def test_markup_from_the_model_or_the_user_stays_text(visit, saying):
    markup = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
    links = " [a](javascript:document.title='ran') [b]( data:text/html,x) ![c](/health) " + ">" * 500
    page = visit(saying(["<think>", markup, "</think>", f"{markup}{links}\n{'>' * 5000}\n```{markup}\n{markup}\n```"]))
    say(page, markup)
    assert reply(page).locator(".answer").text_content().count(markup) == 2
    page.get_by_label("Probabilities").click()
    page.locator(".tokens span").nth(1).hover()
    page.reload()
    assert page.locator(".user").text_content() == page.locator("details div").text_content() == markup
    expect(page.locator("#chats .title")).to_have_text(markup[:80])
    assert page.locator("#turns, #rivals, #chats").locator("img, script, a").count() == 0 and page.title() == "norma"


def test_key_settings_stop_regenerate_and_errors(visit, serve, random_model):
    server = serve(random_model, "--ignore-eos", "--api-key", "sesame", "-c", 100_000)
    server.http.headers["x-api-key"] = "sesame"
    page = visit(server)
    page.get_by_label("API key").fill("sesame")  # The page asks for it.
    page.get_by_role("button", name="Done").click()

    say(page, "Go on")
    expect(page.locator(".assistant .status span")).to_contain_text("tokens/s")
    page.get_by_label("Stop").click()
    assert "stopped" in reply(page).locator(".status").inner_text()
    server.wait_for_load(0)

    page.get_by_role("button", name="Settings").click()
    for label, value in {"System prompt": "Be brief.", "Max tokens": "5", "Temperature": "0"}.items():
        page.get_by_label(label).fill(value)
    page.get_by_role("button", name="Done").click()
    with page.expect_request("**/completions") as sent:
        page.get_by_role("button", name="Regenerate").click()
    body = sent.value.post_data_json
    assert [message["content"] for message in body["messages"]] == ["Be brief.", "Go on"] and body["temperature"] == 0
    assert "5 tokens" in reply(page).locator(".status").inner_text() and page.locator("article").count() == 2

    new_chat(page)
    say(page, "a" * 100_000)
    assert "exceeds the available context" in reply(page).get_by_role("alert").inner_text()


def test_chats_are_saved_searched_exported_and_imported(visit, saying, tmp_path):
    page = visit(saying(["Quite ", "so."]))
    titles = page.locator("#chats .title")
    for question in "Red apples", "Green pears":
        new_chat(page)
        say(page, question)
        reply(page)
    page.get_by_label("Message", exact=True).fill("A draft")
    page.reload()
    expect(titles).to_have_text(["Green pears", "Red apples"])
    expect(page.locator(".user, .answer")).to_have_text(["Green pears", "Quite so."])
    expect(page.get_by_label("Message", exact=True)).to_have_value("A draft")

    page.get_by_label("Search chats").fill("QUITE apple")
    expect(titles).to_have_text(["Red apples"])
    titles.click()
    expect(page.locator(".user")).to_have_text("Red apples")
    page.get_by_label("Search chats").fill("")
    expect(titles).to_have_count(2)
    press(page.locator("nav"), "Rename")
    expect(titles).to_have_text(["Renamed", "Green pears"])
    with page.expect_download() as download:
        press(page, "Export all")
    download.value.save_as(tmp_path / "chats.json")
    press(page.locator("nav"), "Delete")
    expect(titles).to_have_text(["Green pears"])

    page.locator("#import-file").set_input_files(tmp_path / "chats.json")
    expect(page.locator("#notice")).to_have_text("Imported 1 new chat")
    expect(titles).to_have_text(["Renamed", "Green pears"])
    damaged = json.loads((tmp_path / "chats.json").read_text())
    damaged["conversations"][0]["turns"][0]["content"] = "New"
    damaged["conversations"][1]["turns"][0]["content"] = 7
    (tmp_path / "damaged.json").write_text(json.dumps(damaged))
    page.locator("#import-file").set_input_files(tmp_path / "damaged.json")
    expect(page.locator("#notice")).to_contain_text("malformed")
    expect(titles).to_have_count(2)


def test_editing_and_forking_lose_nothing(visit, saying):
    page = visit(saying(["Yes."]))
    articles, titles = page.locator("article"), page.locator("#chats .title")
    for question in "One", "Two":
        sent_by(page, lambda question=question: say(page, question))

    def edit(place, text, button):
        press(articles.nth(place), "Edit")
        page.get_by_label("Edited text").fill(text)
        press(articles.nth(place), button)

    edit(1, "No.", "Save")
    assert sent_by(page, lambda: edit(2, "Three", "Send")) == ["One", "No.", "Three"]
    expect(titles).to_have_count(2)
    titles.last.click()
    expect(page.locator(".user, .answer")).to_have_text(["One", "No.", "Two", "Yes."])
    press(articles.nth(1), "Fork")
    expect(titles).to_have_count(3)
    press(articles.nth(1), "Delete")
    assert sent_by(page, lambda: say(page, "Four")) == ["One", "Four"]

    # Two tabs carry on the same chat.
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.locator("article")).to_have_count(3)
    for tab, question in (other, "Five"), (page, "Six"):
        sent_by(tab, lambda tab=tab, question=question: say(tab, question))
    expect(titles).to_have_count(4)
    for tab, question in (other, "Five"), (page, "Six"):
        tab.reload()
        expect(tab.locator(".user")).to_have_text(["One", "Four", question])


def test_attachments_mathematics_and_a_full_context(visit, saying):
    formulas = ["So $x_1^2$ and \\(\\mathbb{R}\\) cost $5 or $6.\n", "$$\n\\frac{a}{b}\n- c\n$$\n"]
    page = visit(saying([*formulas, "$\\nonsense$ $\\href{https://example.com}{a}$ `$y$`"]))
    files = {"notes.txt": "é <b>".encode("utf-16"), "photo.bin": b"\0\xff", "spare.md": b"# No"}
    page.locator("#files").set_input_files([{"name": n, "mimeType": "", "buffer": data} for n, data in files.items()])
    expect(page.locator("#notice")).to_contain_text("photo.bin is not a text file")
    page.get_by_label("Remove spare.md").click()
    assert sent_by(page, lambda: say(page, "Read")) == ['<file name="notes.txt">\né <b>\n</file>\n\nRead']
    page.reload()
    assert page.locator(".attachment pre").text_content() == "é <b>"

    answer = reply(page).locator(".answer")
    assert answer.locator("msubsup").text_content() == "x12" and answer.locator("mi").nth(1).text_content() == "ℝ"
    assert answer.locator("math[display=block] mfrac").count() == 1 and "cost $5 or $6." in answer.text_content()
    assert answer.locator("code").all_text_contents() == ["\\nonsense", "$y$"]
    assert answer.locator("a, [href], li").count() == 0

    for notice in "prompt of", "the oldest turns were left out":
        sent_by(page, lambda: say(page, "a" * 2500))
        assert notice in reply(page).locator(".status").inner_text()


def hand_over(page, event, image):
    """Pastes or drops a PNG file, which is given in Base64."""
    page.get_by_label("Message", exact=True).evaluate(
        """(field, [type, image]) => {
            const data = new DataTransfer();
            data.items.add(new File([Uint8Array.from(atob(image), (c) => c.charCodeAt(0))], `${type}.png`));
            const Kind = type === "paste" ? ClipboardEvent : DragEvent;
            field.dispatchEvent(new Kind(type, { clipboardData: data, dataTransfer: data, bubbles: true }));
        }""",
        [event, image],
    )
    expect(page.get_by_label(f"Remove {event}.png")).to_be_visible()


def test_images_are_pasted_dropped_chosen_and_kept(visit, router, shelf, tiny_tower, tmp_path):
    (shelf / "seer").mkdir()
    for file, name in zip(tiny_tower("qwen3vl"), ("model.gguf", "mmproj.gguf"), strict=True):
        shutil.copy(file, shelf / "seer" / name)
    page = visit(router("-n", 2, "--image-max-tokens", 16))
    pasted, dropped = base64_of(picture(40, 24)), base64_of(picture(24, 32))
    picture(3000, 300).save(tmp_path / "wide.bmp")
    (tmp_path / "cut.png").write_bytes(base64.b64decode(pasted)[:20])

    def choose(name):
        page.locator("#model").click()
        page.locator("#models").get_by_text(name, exact=True).click()
        expect(page.locator("#model")).to_contain_text(f"{name} · ")

    def widths():
        expect(page.locator("#turns img")).to_have_count(3)
        return page.locator("#turns img").evaluate_all(
            "all => Promise.all(all.map(image => image.decode().then(() => image.naturalWidth)))"
        )

    choose("a")
    hand_over(page, "paste", pasted)
    hand_over(page, "drop", dropped)
    with page.expect_file_chooser() as chooser:
        page.get_by_label("Attach files").click()
    chooser.value.set_files([tmp_path / "cut.png", tmp_path / "wide.bmp"])
    expect(page.locator("#notice")).to_contain_text("cut.png is damaged")
    expect(page.locator("#attached img")).to_have_count(3)
    say(page, "what is it?")
    expect(page.locator("#notice")).to_contain_text("reads no images")
    expect(page.locator("article")).to_have_count(0)

    choose("seer")
    [content] = sent_by(page, page.get_by_label("Send", exact=True).click)
    first, second, third = (part["image_url"]["url"] for part in content[:3])
    assert [first, second] == [f"data:image/png;base64,{each}" for each in (pasted, dropped)]
    assert Image.open(io.BytesIO(base64.b64decode(third.removeprefix("data:image/jpeg;base64,")))).size == (2560, 256)
    assert content[3:] == [{"type": "text", "text": "what is it?"}] and "prompt of" in reply(page).inner_text()

    page.reload()
    assert widths() == [40, 24, 2560]
    with page.expect_download() as download:
        press(page, "Export all")
    download.value.save_as(tmp_path / "chats.json")
    for count in "0 new chats", "1 new chat":
        page.locator("#import-file").set_input_files(tmp_path / "chats.json")
        expect(page.locator("#notice")).to_have_text(f"Imported {count}")
        if count.startswith("0"):
            press(page.locator("nav"), "Delete")
            expect(page.locator("#chats li")).to_have_count(0)
    page.locator("#chats .title").click()
    assert widths() == [40, 24, 2560] and sent_by(page, lambda: say(page, "and?"))[0] == content

    choose("a")
    assert sent_by(page, lambda: say(page, "Blind"))[0] == "what is it?"
    expect(page.locator("#notice")).to_contain_text("were left out")


def test_models_are_picked_and_downloaded(visit, router, hub):
    may_finish = threading.Event()

    def send_slowly(handler, content, start):
        send_file(handler, content, start, cut_at=len(content) // 2)
        may_finish.wait(PATIENCE)
        handler.wfile.write(content[len(content) // 2 :])

    hub.send_file = send_slowly
    server = router("--models-max", 1, "--models-memory", 1024)
    page = visit(server)
    page.get_by_role("button", name="Settings").click()
    page.get_by_label("Max tokens").fill("3")
    press(page, "Done")
    picker = page.get_by_role("dialog", name="Models")
    with server.occupy(model="a", stream=True) as running:
        running.recv(1)
        page.locator("#model").click()
        picker.get_by_role("button", name="b 1 MB").click()
        expect(page.locator("#model")).to_have_text("b · loading")
    expect(page.locator("#model")).to_contain_text("tokens of context")
    sent_by(page, lambda: say(page, "Hello"))
    assert server.loaded() == {"b"}

    page.locator("#model").click()
    picker.get_by_label("From Hugging Face").fill("acme/tiny")
    press(picker, "Download")
    expect(picker.get_by_role("progressbar")).to_be_visible()
    may_finish.set()
    picker.get_by_role("button", name="acme/tiny:Q8_0").click()
    new_chat(page)
    sent_by(page, lambda: say(page, "Again"))
    assert server.loaded() == {"acme/tiny:Q8_0"}

    page.set_viewport_size({"width": 360, "height": 640})
    page.get_by_label("Show or hide chats").click()
    page.locator("#chats .title").last.click()
    expect(page.locator("#model")).to_contain_text("b · ")
    expect(page.locator("nav")).to_be_hidden()
