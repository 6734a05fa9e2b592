"""A command line that was written for llama-cli or llama-server starts, or says all that stops it."""

import json
import shlex
from contextlib import contextmanager
from pathlib import Path

import pytest
from server_support import Server, write_adapter

LINES = [line for line in Path(__file__).with_name("pasted_lines.txt").read_text().splitlines() if line[:1].isalpha()]
TOWER = Path(__file__).parents[2] / "towers" / "idefics3"
HELLO = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def files(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pasted")
    texts = {"PROMPT": "Hello", "GRAMMAR": 'root ::= "a"', "TEMPLATE": "{{ messages[0].content }}", "KEYS": "key"}
    for name, text in texts.items():
        (folder / name).write_text(text)
    write_adapter(folder / "ADAPTER", hidden=64)
    paths = {name: folder / name for name in [*texts, "ADAPTER"]} | {"M": tiny, "ADAPTER:0.5": f"{folder}/ADAPTER:0.5"}
    return paths | {"PROJECTOR": TOWER / "tower.gguf", "PICTURE": TOWER / "picture.png"}


@pytest.fixture
def answer(norma, tiny):
    return lambda *flags: norma("run", "-m", tiny, "-t", 1, "-n", 30, "-s", 1, "-p", "Hi", *flags)


@pytest.fixture
def serving(build_dir):
    @contextmanager
    def serving(*flags, env=None):
        server = Server(build_dir / "norma", *flags, "--host", "127.0.0.1", "--port", 0, "-t", 1, env=env)
        try:
            yield server
        finally:
            server.stop()

    return serving


@pytest.mark.parametrize("line", LINES, ids=range(len(LINES)))
def test_a_line_starts_or_names_what_stops_it(norma, refusal, serving, files, line):
    command, _, culprits = line.partition(" => ")
    program, *words = (files.get(word, word) for word in shlex.split(command))
    if culprits:
        message = refusal(*(["run", *words] if program == "cli" else ["serve", *words, "--port", 0]), input="Hi")
        assert all(culprit in message for culprit in culprits.split()) and "unknown" not in message
    elif program == "cli":
        norma("run", *words, "-n", 1, "-t", 1, input="Hi")
    else:
        with serving(*words) as server:
            assert server.http.get("/health").status_code == 200


def test_a_flag_with_no_effect_takes_just_its_own_values(answer):
    greedy = answer("--temp", 0).stdout
    for flags in "-v", "--prio -1", "--prio=2", "-fa", "-fa off", "--color", "--spec-replace a b", "--tfs 1.0":
        assert answer(*flags.split(), "--temp", 0).stdout == greedy


def test_what_will_be_missed_is_said(answer):
    assert "norma: --log-file has no effect: the log goes to stderr" in answer("--log-file", "a").stderr
    assert "no effect" not in answer("--prio", 2, "--sleep-idle-seconds", -1).stderr
    assert "norma: --no-jinja has no effect: every template is Jinja" in answer("--no-jinja").stderr


def test_other_caches_run_as_one_that_is_as_exact(norma, tiny):
    process = norma("bench", "-m", tiny, "-t", 1, "-p", 1, "-n", 0, "-o", "json", "-ctk", "q5_0", "-ctv", "iq4_nl")
    assert [json.loads(process.stdout)[0][key] for key in ("type_k", "type_v")] == ["q8_0", "q4_0"]
    assert "keys are cached as q8_0, which is larger and more exact than q5_0" in process.stderr


def test_all_that_cannot_be_taken_is_named_at_once(norma, refusal):
    words = ["run", "--tmep", -1, "-fmoe", "--yarn-beta-fast", 16, "-b", "--jinja=0", "--spec-replace", "a", "-z"]
    assert refusal(*words).removeprefix("norma: ").split(" | ") == [
        "unknown flag '--tmep'; did you mean '--temp'?",
        "unknown flag '-fmoe'; did you mean '-cmoe'?",
        "--yarn-beta-fast is not supported unless it is '-1': YaRN's constants are the model's",
        "-b needs a value",
        "--jinja takes no value",
        "--spec-replace needs two values",
        "unknown flag '-z'",
    ]
    assert "Usage" in norma(*words, "--usage").stdout
    assert "unknown flag '--prio'" in refusal("list", "--prio", 2)


def test_other_spellings_mean_the_same(answer):
    hot = ["--temp", 30, "--top-p", 1]
    expected = answer(*hot, "--top-k", 9, "--min-p", 0.7, "--samplers", "temperature;min_p;top_k").stdout
    assert answer(*hot, "--top_k=9", "--min_p", 0.7, "--sampler-seq", "tmk").stdout == expected
    assert answer(*hot, "--top_k=9", "--min_p", 0.7, "--sampler-seq", "kmt").stdout != expected


def test_of_two_opposite_flags_the_last_wins(answer):
    assert answer("-no-cnv", "--no-display-prompt", "--display-prompt").stdout.startswith("Hi")
    assert not answer("-no-cnv", "--display-prompt", "--no-display-prompt").stdout.startswith("Hi")


def test_special_shows_control_tokens(answer, serving, tiny):
    forced = ["-l", "3+1000", "-n", 1]
    assert [answer("-no-cnv", *forced, *flag).stdout for flag in ([], ["-sp"])] == ["Hi\n", "Hi<|im_start|>\n"]
    with serving("-m", tiny, "-sp", *forced) as server:
        assert server.post("/completion", prompt="Hi")["content"] == "<|im_start|>"


def test_interactive_is_a_conversation(norma, tiny, make_model):
    flags = ["run", "-n", 5, "--temp", 0, "-t", 1]
    turns = norma(*flags, "-m", tiny, "-i", input="a\nb\n").stdout
    assert turns == norma(*flags, "-m", tiny, "-cnv", input="a\nb\n").stdout and len(turns.splitlines()) == 2
    raw = norma(*flags, "-m", make_model(template=None), "-i", "-p", "a", check=False)
    assert raw.returncode == 1 and "-i needs a chat template" in raw.stderr


def test_a_server_obeys_flags_and_variables(serving, tiny):
    template = "{{ reasoning_effort }} {{ preserve_thinking }} {{ clear_thinking }} {{ enable_thinking }}"
    flags = [
        "--chat-template",
        template,
        "--reasoning-effort",
        "low",
        "-r",
        "stop",
        "--cors-origins",
        "https://a,https://b",
    ]
    variables = {"REASONING_PRESERVE": "0", "REASONING": "false", "CACHE_PROMPT": "off", "LOAD_MODE": "none"}
    variables |= {"KV_UNIFIED_PER_SLOT": "512", "N_CPU_MOE": "9", "CPU_MOE": "1", "FIT": "on", "NO_HOST": "0"}
    with serving("-m", tiny, *flags, env={f"LLAMA_ARG_{name}": value for name, value in variables.items()}) as server:
        assert server.post("/apply-template", messages=HELLO)["prompt"] == "low False True False"
        settings = server.http.get("/props").json()["default_generation_settings"]
        assert (settings["n_ctx"], settings["params"]["stop"]) == (512, ["stop"])
        assert [server.post("/completion", prompt="a" * 200, n_predict=1)["timings"]["cache_n"] for _ in "12"] == [0, 0]
        assert [server.http.get("/props", headers={"origin": f"https://{site}"}).status_code for site in "bc"] == [
            200,
            403,
        ]
        assert str(tiny) not in Path(f"/proc/{server.process.pid}/maps").read_text()


def test_variables_are_refused_together_too(refusal):
    message = refusal(
        "serve", env={"LLAMA_ARG_PREFILL_ASSISTANT": "0", "LLAMA_ARG_SSL_KEY_FILE": "a", "LLAMA_ARG_NONSENSE": "1"}
    )
    assert all(
        part in message for part in ("LLAMA_* variables", "--no-prefill-assistant", "--ssl-key-file", "--nonsense")
    )


def test_a_preset_and_a_draft_name_models_on_the_hub(refusal, tiny, tmp_path):
    offline = {"NORMA_CACHE": tmp_path, "HF_HUB_OFFLINE": 1}
    assert "ggml-org/gpt-oss-20b-GGUF" in refusal("run", "--gpt-oss-20b-default", env=offline)
    assert "owner/draft" in refusal("run", "-m", tiny, "-hfd", "owner/draft", env=offline)
