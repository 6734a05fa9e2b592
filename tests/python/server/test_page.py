"""The chat page, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from server_support import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium-headless-shell")
    assert program, "install the test packages with scripts/install test"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens a server's page, which must raise no error and ask nothing of any other address."""
    page = browser.new_page()
    faults = []
    page.on("pageerror", faults.append)

    def open_page(server):
        page.on("request", lambda request: request.url.startswith(f"{server.url}/") or faults.append(request.url))
        page.goto(server.url)
        return page

    yield open_page
    page.close()
    assert not faults


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def reply(page):
    """The last reply, once it is complete."""
    article = page.locator("article.assistant").last
    expect(article).to_have_attribute("aria-busy", "false")
    return article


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
    assert page.locator("#turns, #rivals").locator("img, script, a").count() == 0 and page.title() == "norma"


def test_key_settings_stop_regenerate_and_errors(visit, serve, random_model):
    server = serve(random_model, "--ignore-eos", "--api-key", "sesame", "-c", 100_000)
    server.http.headers["x-api-key"] = "sesame"
    page = visit(server)
    page.get_by_label("API key").fill("sesame")  # The page asks for it.
    page.get_by_role("button", name="Done").click()

    say(page, "Go on")
    expect(page.locator(".status span")).to_contain_text("tokens/s")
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

    page.get_by_label("New chat").click()
    say(page, "a" * 100_000)
    assert "exceeds the available context" in reply(page).get_by_role("alert").inner_text()
