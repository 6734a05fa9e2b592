"""Packs a build with the libraries that it needs and their licences. scripts/release runs it."""

import argparse
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

# Every Linux has these, and a GPU's driver needs the system's own.
SYSTEM_LIBRARY = re.compile(r"(ld-linux.*|lib(c|dl|m|pthread|resolv|rt|gcc_s|stdc\+\+))\.so.*")
# The packages whose headers or files are compiled into the programs. NOTICE has KaTeX's licence.
COMPILED_IN = ["libboost1.81-dev", "libcli11-dev", "libfmt-dev", "libvulkan-dev", "nlohmann-json3-dev"]
COMPILED_IN_ON_WINDOWS = ["mingw-w64-common", "gcc-mingw-w64-base"]

LAUNCHER = """#!/bin/sh
# Where /proc is missing, as in a chroot, the loader must be told the program's folder.
script=$(readlink -f "$0")
export LD_ORIGIN_PATH="${script%/*/*}/libexec"
exec "$LD_ORIGIN_PATH/norma" "$@"
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@dataclass
class DebianRoot:
    """This machine's root, or one that scripts/fetch-debian has unpacked."""

    path: Path
    triplet: str

    def library(self, name: str) -> Path:
        places = [self.path / folder / self.triplet / name for folder in ("usr/lib", "lib")]
        return next(place for place in places if place.exists()).resolve()

    def owner(self, library_name: str) -> str:
        ending = f"/{self.triplet}/{library_name}\n"
        lists = (self.path / "var/lib/dpkg/info").glob("*.list")
        return next(file.stem.split(":")[0] for file in lists if ending in file.read_text(errors="replace"))

    def copy_licences(self, packages: Iterable[str], folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for package in packages:
            shutil.copy(self.path / "usr/share/doc" / package / "copyright", folder / f"{package}.txt")
        # Debian's files refer to these for the full texts.
        shutil.copytree("/usr/share/common-licenses", folder / "common-licenses", dirs_exist_ok=True)


HOST = DebianRoot(Path("/"), "x86_64-linux-gnu")


def bundled_libraries(program: Path, root: DebianRoot) -> dict[str, Path]:
    """All that it needs, directly or not, by the name under which it is looked for."""
    found: dict[str, Path] = {}
    waiting = [program]
    while waiting:
        for name in re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", waiting.pop())):
            if name not in found and not SYSTEM_LIBRARY.fullmatch(name):
                found[name] = root.library(name)
                waiting.append(found[name])
    return found


def write_licences(program: Path, root: DebianRoot, folder: Path) -> None:
    packages = sorted({root.owner(name) for name in bundled_libraries(program, root)})
    root.copy_licences(packages, folder)
    HOST.copy_licences(COMPILED_IN, folder)
    (folder / "README.txt").write_text(
        "The bundled libraries are those of these packages of Debian 12, changed only in where they look for each\n"
        "other. You may replace them. `apt-get source PACKAGE` fetches the source of each.\n\n"
        + "\n".join(packages)
        + "\n"
    )


def bundle_for_linux(prefix: Path, root: DebianRoot) -> None:
    """The libraries get a folder of their own, so that unpacking into /usr/local affects no other program."""
    program = prefix / "bin/norma"
    write_licences(program, root, prefix / "share/doc/norma/licenses")
    (prefix / "lib/norma").mkdir()
    for name, library in bundled_libraries(program, root).items():
        output_of("patchelf", "--set-rpath", "$ORIGIN", shutil.copy(library, prefix / "lib/norma" / name))
    for user in program, (prefix / "lib/libnorma.so").resolve():
        output_of("patchelf", "--set-rpath", "$ORIGIN/../lib/norma", user)
    (prefix / "libexec").mkdir()
    program.rename(prefix / "libexec/norma")
    program.write_text(LAUNCHER)
    program.chmod(0o755)


def bundle_for_windows(prefix: Path, libraries: Path) -> None:
    shutil.copytree(libraries / "bin", prefix / "bin", dirs_exist_ok=True)
    licences = prefix / "share/doc/norma/licenses"
    shutil.copytree(libraries / "licenses", licences)
    HOST.copy_licences(COMPILED_IN + COMPILED_IN_ON_WINDOWS, licences)


def pack(build: Path, archive: Path, libraries: Path, system: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, archive.name)
        output_of("cmake", "--install", build, "--strip", "--prefix", prefix)
        if system == "windows":
            bundle_for_windows(prefix, libraries)
        else:
            bundle_for_linux(prefix, DebianRoot(libraries, system))
        kind = "zip" if system == "windows" else "gztar"
        shutil.make_archive(str(archive), kind, scratch, archive.name, owner="root", group="root")


def add_licences_to_wheel(wheel: Path, program: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        output_of("wheel", "unpack", "--dest", scratch, wheel)
        (info,) = Path(scratch).glob("*/*.dist-info")
        write_licences(program, HOST, info / "licenses/bundled")
        output_of("wheel", "pack", "--dest-dir", wheel.parent, info.parent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = parser.add_subparsers(required=True)
    archive = jobs.add_parser("archive", help="make a .tar.gz or a .zip")
    archive.add_argument("build", type=Path)
    archive.add_argument("archive", type=Path, help="its path, without the suffix")
    archive.add_argument("libraries", type=Path, help="the root that holds the libraries")
    archive.add_argument("system", help="windows, or a triplet such as aarch64-linux-gnu")
    archive.set_defaults(job=pack)
    wheel = jobs.add_parser("wheel", help="add the licences of what auditwheel has bundled")
    wheel.add_argument("wheel", type=Path)
    wheel.add_argument("program", type=Path, help="norma, as it was before auditwheel")
    wheel.set_defaults(job=add_licences_to_wheel)
    arguments = vars(parser.parse_args())
    arguments.pop("job")(**arguments)


if __name__ == "__main__":
    main()
