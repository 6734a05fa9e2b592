"""What is different on Windows, and that nothing else is. scripts/test-windows runs these under Wine."""

import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from connectivity import skip_if_offline
from mock_hub import WEIGHTS, MockHub, send_file
from pseudo_terminal import PseudoTerminal
from server_support import (
    HELLO,
    Server,
    byte_vocabulary,
    wait_until,
    write_model,
    write_random_model,
    write_scripted_model,
)
from wine import ROOT, WINDOWS_DIR, on_linux, write_launcher

from tools.model import FOLLOW_LLAMA_CPP
from tools.quantize.samples import Contents

pytestmark = pytest.mark.skipif(not WINDOWS_DIR, reason="NORMA_WINDOWS_DIR is not set")

IS_QUICK = str(WINDOWS_DIR).endswith("-quick")
FIXTURES = sorted((ROOT / "tests/fixtures").glob("*.gguf"))
ODD_NAME = "my 模型 folder 🙂"
SYSTEM_DLL = re.compile(
    r"(api-ms-win-.*|advapi32|bcrypt|crypt32|iphlpapi|kernel32|msvcrt|mswsock|secur32|shell32|user32|wldap32|ws2_32)\.dll"
)


@pytest.fixture(scope="module")
def both(build_dir, native_build_dir):
    """Runs a command on Windows and on Linux with the same kernels, and returns the file that each wrote."""

    def run(folder, isa, *arguments):
        written = []
        for system in build_dir, native_build_dir:
            output = folder / f"{len(written)}.out"
            command = [system / "norma", *(output if word == "OUT" else word for word in arguments)]
            process = subprocess.run(command, env=os.environ | {"NORMA_ISA": isa}, capture_output=True, text=True)
            assert process.returncode == 0, process.stderr
            written.append(output.read_bytes())
        return written

    return run


@pytest.fixture(scope="module")
def instruction_sets(norma):
    refusal = norma("bench", "-m", FIXTURES[0], env={"NORMA_ISA": "none"}, check=False).stderr
    return re.search(r"has only: ([\w, ]+\w)", refusal)[1].split(", ")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_random_model(tmp_path_factory.mktemp("tiny") / "tiny.gguf")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / ODD_NAME).mkdir()
    return tmp_path / ODD_NAME


@pytest.fixture
def hub():
    with MockHub() as server:
        server.files = {"tiny-Q8_0.gguf": WEIGHTS}
        yield server


@pytest.fixture
def env(hub, folder):
    return {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "", "NORMA_CACHE": str(folder), "no_proxy": "127.0.0.1"}


def with_words(encoder, folder):
    """An encoder takes only text, and a fixture has no vocabulary."""
    contents = Contents.read(encoder)
    words = [f"▁w{token}" for token in range(len(contents.tensors["token_embd.weight"]))]
    vocabulary = {"model": "bert", "tokens": words, "bos_token_id": 1, "seperator_token_id": 2, "unknown_token_id": 3}
    contents.keys |= {f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()}
    return contents.write(folder / encoder.name)


@pytest.mark.parametrize("fixture", FIXTURES[::12] if IS_QUICK else FIXTURES, ids=lambda path: path.stem)
def test_a_fixture_gives_the_bits_of_linux(both, instruction_sets, tmp_path, fixture):
    """Each has the best kernels, and the others take turns."""
    tokens = [token * 7 % 23 for token in range(24)]
    command = ["logits", "-m", fixture, "--tokens", str(tokens)]
    if re.search("bert|(gemma|llama)-embed|encoder|mpnet", fixture.stem):
        text = " ".join(f"w{token}" for token in tokens[:12])
        command = ["embed", "-m", with_words(fixture, tmp_path), "--pooling", "mean", "-p", text]
    others = instruction_sets[1:] or instruction_sets
    for isa in {instruction_sets[0], others[FIXTURES.index(fixture) % len(others)]}:
        windows, linux = both(tmp_path, isa, *command, *FOLLOW_LLAMA_CPP, "-t", "2", "-o", "OUT")
        assert windows == linux, isa


@pytest.mark.parametrize("mix", ["Q4_K_M"] if IS_QUICK else ["Q8_0", "Q4_0", "Q4_K_M", "Q6_K", "IQ4_XS", "Q2_K"])
def test_quantized_weights_and_their_logits_are_those_of_linux(both, instruction_sets, tmp_path, mix):
    random = np.random.default_rng(0)
    model = write_model(tmp_path / "wide.gguf", byte_vocabulary(), lambda _, shape: random.normal(0, 0.1, shape), 256)
    windows, linux = both(tmp_path, "", "quantize", model, "OUT", mix)
    assert windows == linux
    model.write_bytes(windows)
    for isa in instruction_sets:
        for count in 1, 3, 40:
            arguments = ["logits", "-m", model, "--tokens", str(list(range(count))), "-o", "OUT"]
            windows, linux = both(tmp_path, isa, *arguments)
            assert windows == linux, (isa, count)


def test_every_dll_is_shipped_or_is_the_systems():
    shipped = {path.name.lower(): path for path in Path(WINDOWS_DIR).glob("*.dll")}
    for program in [Path(WINDOWS_DIR, "norma.exe"), *shipped.values()]:
        headers = subprocess.check_output(["x86_64-w64-mingw32-objdump", "-p", program], text=True)
        needed = re.findall(r"dll name: (\S+)", headers.lower())
        assert "kernel32.dll" in needed
        assert [name for name in needed if name not in shipped and not SYSTEM_DLL.fullmatch(name)] == []


def test_arguments_are_unicode_and_pipes_are_binary(build_dir, tiny, folder):
    model = write_scripted_model(folder / "模型.gguf", ["é\n", "中\x1a", "🙂"])
    run = [build_dir / "norma", "run", "-m", model, "--temp", "0"]
    assert subprocess.check_output([*run, "-p", "x"], input=b"") == "é\n中\x1a🙂\n".encode()

    tokenize = [build_dir / "norma", "tokenize", "-m", tiny, "--ids"]
    text = "a\x1ab中🙂"  # In text mode, Ctrl-Z would end the input.
    piped = subprocess.check_output([*tokenize, "--stdin"], input=text.encode())
    assert piped == subprocess.check_output([*tokenize, "-p", text])
    assert piped.count(b",") == len(text.encode())


def test_errors_name_the_path_and_the_cause(norma, folder):
    assert f"{ODD_NAME}/no.gguf': No such file" in norma("inspect", "-m", folder / "no.gguf", check=False).stderr
    assert "is a folder" in norma("tokenize", "-m", folder, "-p", "a", check=False).stderr


def test_an_output_may_not_be_a_link(norma, tiny, tmp_path, folder):
    (tmp_path / "link").symlink_to(folder)  # Wine shows a link to a file as the file itself.
    write = ["logits", "-m", tiny, "--tokens", "1", "-o"]
    assert "is a symbolic link" in norma(*write, tmp_path / "link", check=False).stderr
    assert "is not a regular file" in norma(*write, folder, check=False).stderr


def test_a_template_spells_the_date_as_on_linux(norma, tiny):
    spelling = "%F %-d %-m %e %b %D %u %%"
    template = f"{{{{ raise_exception(strftime_now('{spelling}')) }}}}"
    before = time.strftime(spelling)
    refusal = norma("run", "-m", tiny, "--chat-template", template, "-p", "a", check=False).stderr
    assert before in refusal or time.strftime(spelling) in refusal


def test_the_cache_is_in_local_app_data(norma, env):
    path = norma("pull", "acme/tiny", env=env | {"NORMA_CACHE": ""}).stdout.strip()
    assert re.fullmatch(r"C:/users/[^/]+/AppData/Local/norma/acme/tiny/tiny-Q8_0.gguf", path.replace("\\", "/"))
    assert on_linux(path).read_bytes() == WEIGHTS
    norma("rm", "acme/tiny", env=env | {"NORMA_CACHE": ""})
    assert not on_linux(path).exists()


def test_a_cut_download_resumes_and_two_processes_share_it(norma, hub, env):
    hub.send_file = lambda handler, content, start: send_file(handler, content, start, None if start else 1000)
    with ThreadPoolExecutor() as pool:
        paths = set(pool.map(lambda _: norma("pull", "acme/tiny", env=env).stdout, range(2)))
    assert [on_linux(path).read_bytes() for path in paths] == [WEIGHTS]
    assert hub.downloads() == [("tiny-Q8_0.gguf", 0), ("tiny-Q8_0.gguf", 1000)]


@pytest.mark.parametrize("name", ["a\\..\\..\\x.gguf", "C:x.gguf", "a:stream.gguf", "nul.gguf", "a /x.gguf"])
def test_a_listing_cannot_name_a_place_outside_the_cache(norma, hub, env, name):
    hub.files = {name: WEIGHTS}
    assert norma("pull", "acme/tiny", env=env, check=False).returncode == 1
    assert hub.requests and not hub.downloads()


def test_a_file_appears_whole_or_not_at_all(norma, build_dir, tiny, folder):
    output = folder / "logits.npy"
    output.write_bytes(b"old")
    slow = [
        build_dir / "norma",
        "logits",
        "-m",
        tiny,
        "-c",
        "20000",
        "--tokens",
        "[" + "1," * 15000 + "1]",
        "-o",
        output,
    ]
    with subprocess.Popen(slow) as process:
        wait_until(lambda: process.poll() is not None or any(map(has_bytes, folder.iterdir())))
        process.kill()
    wait_until(lambda: list(folder.iterdir()) == [output])
    assert output.read_bytes() == b"old"

    norma("logits", "-m", tiny, "--tokens", "1", "-o", output)
    assert output.read_bytes().startswith(b"\x93NUMPY") and list(folder.iterdir()) == [output]


def has_bytes(path):
    try:
        return path.stat().st_size > 100
    except FileNotFoundError:  # norma's trial of the folder's links.
        return False


def test_a_console_is_unicode_and_ctrl_c_stops_only_the_reply(build_dir, tiny):
    endless = ["--grammar", 'root ::= "é"+', "--ignore-eos"]
    terminal = PseudoTerminal(build_dir / "norma", "run", "-m", tiny, "-t", 1, "-c", 60000, *endless)
    try:
        terminal.await_prompt("leaves.*>")
        terminal.type("/image 没有.png\r")
        terminal.await_prompt("cannot.{1,9}open.{1,9}'没有.png'.*>")
        terminal.type("hello\r")
        terminal.expect("é.*?é.*?é")  # Wine moves the cursor between them.
        terminal.type("\x03")
        terminal.await_prompt("stopped.*>")
        terminal.type("/bye\r")
        assert terminal.process.wait(30) == 0
    finally:
        terminal.close()


def test_a_server_has_its_port_alone_survives_its_file_and_ends_on_ctrl_c(norma, build_dir, tiny, folder):
    model = Path(shutil.copy(tiny, folder))
    server = Server(build_dir / "norma", "-m", model, "-t", 2, "-c", 512)
    try:
        ask = {"model": "tiny", "messages": HELLO, "max_tokens": 8, "temperature": 0}
        whole = server.openai.chat.completions.create(**ask).choices[0].message.content
        chunks = server.openai.chat.completions.create(**ask, stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole
        assert "cannot listen" in norma("serve", "-m", tiny, "--port", server.port, check=False).stderr

        model.write_bytes(b"")  # Windows would forbid it, so this stands for a disk that fails.
        assert "changed while it was in use" in server.http.post("/v1/completions", json={"prompt": "a"}).text
    finally:
        assert server.stop() == 0


def test_weights_can_be_read_into_memory(norma, tiny):
    run = ["run", "-m", tiny, "-p", "a", "-n", 8, "--temp", 0]
    assert norma(*run, "--no-mmap").stdout == norma(*run, "--no-mmap", "--mlock").stdout == norma(*run).stdout


def test_a_c_program_uses_the_dll(build_dir, tmp_path):
    model = write_scripted_model(tmp_path / "tiny.gguf", ["It ", "is."])
    libraries = [f"-I{ROOT}/include", f"{WINDOWS_DIR}/norma-dll.lib"]
    subprocess.run(
        ["x86_64-w64-mingw32-gcc-posix", ROOT / "examples/complete.c", *libraries, "-o", tmp_path / "a.exe"], check=True
    )
    program = write_launcher(tmp_path / "complete", tmp_path / "a.exe")
    assert subprocess.check_output([program, model, "a"], env=os.environ | {"WINEPATH": WINDOWS_DIR}) == b"It is."


@pytest.mark.skipif(IS_QUICK, reason="it needs an optimised build")
def test_smollm2_downloads_and_answers_from_a_folder_with_an_odd_name(native_build_dir, build_dir, hub, env, folder):
    pull = [native_build_dir / "norma", "pull", "HuggingFaceTB/SmolLM2-135M-Instruct"]
    pulled = subprocess.run(
        pull, env=os.environ | {"NORMA_CACHE": str(native_build_dir / "models")}, stdout=subprocess.PIPE
    )
    if pulled.returncode != 0:
        skip_if_offline()
    hub.files = {"SmolLM2-Q8_0.gguf": Path(pulled.stdout.decode().strip()).read_bytes()}

    for path in [Path(WINDOWS_DIR, "norma.exe"), *Path(WINDOWS_DIR).glob("*.dll")]:
        shutil.copy(path, folder)
    question = ["-p", "What is the capital of France?", "--temp", "0", "-n", "16"]
    run = ["wine", "norma.exe", "run", "-hf", "acme/tiny", *question]
    assert b"Paris" in subprocess.check_output(run, cwd=folder, env=os.environ | env, input=b"")
    assert (folder / "acme/tiny/SmolLM2-Q8_0.gguf").exists()
