"""Only src/base/os knows which operating system it is built for."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOOR = ROOT / "src/base/os"
SOURCES = [
    path
    for folder in ("src", "include", "python")
    for path in (ROOT / folder).rglob("*")
    if path.suffix in (".h", ".cpp", ".cu", ".inc") and DOOR not in path.parents
]

# Any header that is neither one of these nor the C++ library's, which have no suffix, is taken for the system's.
PORTABLE = re.compile(
    r"(boost|CLI|curl|fmt|nanobind|nlohmann|norma|openssl|vulkan|webp)/.*|cuda.*"
    r"|(arm_neon|gif_lib|histedit|immintrin|jerror|jpeglib|mpi|pcre2|png|stddef|stdint|utf8proc)\.h|(?!csignal)\w+"
)
SYSTEM_MACRO = re.compile(r"\b(__linux__|__unix__|__APPLE__|_WIN32|_WIN64|__GLIBC__|__ANDROID__|__FreeBSD__)\b")


def test_no_other_file_includes_a_header_of_the_system():
    included = [
        (path, header)
        for path in SOURCES
        for header in re.findall(r"^\s*#\s*include\s*<(.*?)>", path.read_text(), re.MULTILINE)
    ]
    assert included
    assert [(path, header) for path, header in included if not PORTABLE.fullmatch(header)] == []


def test_no_other_file_has_a_conditional_on_the_system():
    assert [path for path in SOURCES if SYSTEM_MACRO.search(path.read_text())] == []


def test_no_logit_depends_on_a_function_of_floats_in_which_c_libraries_differ(build_dir):
    """base/rounded.h has those that are the same everywhere."""
    layers = [build_dir / "src/backends/cpu/libnorma_cpu.a", build_dir / "src/blocks/libnorma_blocks.a"]
    used = subprocess.check_output(["nm", "--undefined-only", "--format=just-symbols", *layers], text=True).split()
    assert "pow" in used
    assert [name for name in used if re.fullmatch(r"(exp|log|pow|sin|cos|tan|erf)\w{0,3}f", name)] == []
