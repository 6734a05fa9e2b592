"""The front ends know a model only through the public library."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src"
FRONT_ENDS = ["python/core.cpp", "src/api/foreign/c.cpp", "src/server/server.cpp"]
FRONT_ENDS += [f"src/cli/commands/{command}.cpp" for command in ("run", "serve", "embed", "rerank")]
GENERAL = re.compile(r"(norma|base|json|hub)/.*|text/utf8\.h|page_files\.inc")
OWN = re.compile(r"(server|cli|api/(events|foreign|json))/.*")
# The list of commands leads to the tools, and a check of an output's path has to know how shards are named.
# MPI's other ranks have no front end, and run only some layers.
NOT_FOLLOWED = {"src/cli/commands/commands.cpp", "src/cli/io/output_path.cpp", "src/cli/flags/mpi_flags.cpp"}


def headers_beneath(start):
    """What a file includes of the other layers, by itself or through the front ends' headers and their sources."""
    seen, waiting, found = set(), [start], set()
    while waiting:
        path = waiting.pop()
        if path in seen or not path.exists() or str(path.relative_to(ROOT)) in NOT_FOLLOWED:
            continue
        seen.add(path)
        for header in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE):
            if OWN.fullmatch(header):
                waiting += [SOURCE / header, (SOURCE / header).with_suffix(".cpp")]
            elif not GENERAL.fullmatch(header):
                found.add(header)
    return found


@pytest.mark.parametrize("file", FRONT_ENDS)
def test_a_front_end_includes_nothing_beneath_the_library(file):
    assert (ROOT / file).exists() and headers_beneath(ROOT / file) == set()


def test_the_search_finds_what_a_tool_includes_through_a_header():
    assert "engine/loading/overrides.h" in headers_beneath(SOURCE / "cli/commands/verify.cpp")
