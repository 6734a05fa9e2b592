"""A draft head that is published beside a model comes with it."""

import json
from pathlib import Path

import pytest
from mock_hub import named_after_themselves

FIXTURES = Path(__file__).parents[2] / "fixtures"
RUN = ("-p", "hi", "-n", 2, "-t", 1, "--temp", 0)


@pytest.fixture
def pulled_head(norma, env):
    def run(*args):
        answer = json.loads(norma("pull", *(args or ["acme/tiny"]), "--json", env=env).stdout)
        return Path(answer["draft_head"]["path"]).read_text() if "draft_head" in answer else None

    return run


@pytest.mark.parametrize(
    ("others", "tag", "expected"),
    [
        ("eagle3-m-Q8_0 dflash-m-Q8_0 mtp-m-F16 dspark-m-Q8_0", "Q8_0", "mtp-m-F16"),
        ("eagle3-m-Q8_0 dflash-m-F16 dspark-m-Q8_0", "Q8_0", "dflash-m-F16"),
        ("eagle3-m-F16 eagle3-m-Q8_0 eagle3-m-Q4_0 eagle3-m-Q4_K_M", "Q4_K_M", "eagle3-m-Q4_K_M"),
        ("eagle3-m-BF16 eagle3-m-Q8_0", "Q4_K_M", "eagle3-m-Q8_0"),
        ("mtp-m-Q4_K_M Q4_K_M/mtp-m-F16", "Q4_K_M", "Q4_K_M/mtp-m-F16"),
        ("Q4_K_M/mtp-m-Q8_0 dspark-m-Q8_0 dflash2-m-Q8_0 m-MTP-F16", "Q8_0", None),
    ],
)
def test_one_head_is_chosen(hub, pulled_head, others, tag, expected):
    hub.files = named_after_themselves(*(f"{name}.gguf" for name in ["m-Q8_0", "Q4_K_M/m-Q4_K_M", *others.split()]))
    assert pulled_head(f"acme/tiny:{tag}") == (expected and f"{expected}.gguf")
    assert len(hub.downloads()) == 1 + bool(expected)


def test_a_head_that_was_left_out_can_be_added_and_goes_with_the_last_model(hub, norma, env, listed, pulled_head):
    hub.files = named_after_themselves("m-Q8_0.gguf", "mtp-m-Q8_0.gguf")
    assert pulled_head("acme/tiny", "--no-draft-head") is None and len(hub.downloads()) == 1
    norma("pull", "acme/tiny:mtp-m-Q8_0.gguf", env=env)
    hub.requests.clear()
    assert pulled_head() == "mtp-m-Q8_0.gguf" and not hub.requests
    norma("rm", "acme/tiny:Q8_0", env=env)
    assert not listed()


def test_a_head_that_does_not_download_leaves_the_model(hub, pulled_head):
    hub.files = named_after_themselves("m-Q8_0.gguf", "mtp-m-Q8_0.gguf")
    hub.refuse = lambda request: (404, {}) if "/mtp-" in request.path else None
    assert pulled_head() is None


@pytest.fixture
def model(tiny_tower):
    return tiny_tower("idefics3")[0]


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_head_that_was_not_asked_for_never_stops_its_model(hub, norma, env, model, tmp_path, is_whole):
    head = (FIXTURES / "heads/eagle3.gguf").read_bytes()
    hub.files = {"m-F32.gguf": model.read_bytes(), "eagle3-m-F32.gguf": head if is_whole else b"No GGUF file."}
    expected = norma("run", "-m", model, *RUN).stdout
    for source in ("-hf", "acme/tiny"), ("tiny",):
        process = norma("run", *source, *RUN, env=env)
        assert process.stdout == expected and "'eagle3-m-F32.gguf' is not used" in process.stderr
    named = norma("run", "-m", model, "-md", tmp_path / "cache/acme/tiny/eagle3-m-F32.gguf", *RUN, check=False)
    assert named.returncode == 1


def test_a_head_in_another_programs_cache_is_found(norma, env, model):
    snapshot = Path(env["HF_HOME"], "hub/models--acme--other/snapshots/0")
    snapshot.mkdir(parents=True)
    (snapshot / "m-F32.gguf").write_bytes(model.read_bytes())
    (snapshot / "mtp-m-F32.gguf").write_bytes(b"No GGUF file.")
    assert "'mtp-m-F32.gguf' is not used" in norma("run", "other", *RUN, env=env).stderr
    assert "is not used" not in norma("run", "other", "--speculate", "off", *RUN, env=env).stderr


def test_none_is_fetched_if_the_user_chose_otherwise(hub, norma, env, model):
    hub.files = {"m-F32.gguf": model.read_bytes(), "mtp-m-F32.gguf": b"A head."}
    for flags in ("--speculate", "off"), ("-md", model):
        hub.requests.clear()
        norma("run", "-hf", "acme/tiny", *flags, *RUN, env=env)
        assert hub.downloads() == [("m-F32.gguf", 0)]
        norma("rm", "acme/tiny", env=env)
