"""Downloads and unpacks for scripts/bootstrap.sh, on systems that may have neither curl nor unzip."""

from __future__ import annotations

import argparse
import hashlib
import http.client
import sys
import tarfile
import urllib.request
import zipfile
from fnmatch import fnmatchcase
from pathlib import Path

ATTEMPTS = 4


def read(url: str) -> bytes:
    for _ in range(ATTEMPTS):
        try:
            with urllib.request.urlopen(url, timeout=180) as reply:
                return bytes(reply.read())
        except (OSError, http.client.HTTPException) as error:
            cause = error
    sys.exit(f"cannot download {url}: {cause}")


def download(url: str, checksum: str, file: Path) -> None:
    content = read(url)
    if hashlib.sha256(content).hexdigest() != checksum:
        sys.exit(f"{url} does not have the SHA-256 {checksum}")
    file.write_bytes(content)


def members_of(archive: Path, patterns: list[str]) -> dict[str, bytes]:
    def is_wanted(name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in patterns)

    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            return {name: wheel.read(name) for name in wheel.namelist() if is_wanted(name)}
    with tarfile.open(archive) as tar:
        return {each.name: file.read() for each in tar if is_wanted(each.name) and (file := tar.extractfile(each))}


def extract(archive: Path, folder: Path, patterns: list[str], levels: int | None) -> None:
    members = members_of(archive, patterns)
    if not members:
        sys.exit(f"{archive} holds nothing like {' or '.join(patterns)}")
    for name, content in members.items():
        path = folder.joinpath(*Path(name).parts[-1 if levels is None else levels :])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    downloading = commands.add_parser("download")
    downloading.add_argument("url")
    downloading.add_argument("checksum", help="SHA-256")
    downloading.add_argument("file", type=Path)
    downloading.set_defaults(run=download)
    extracting = commands.add_parser("extract")
    extracting.add_argument("archive", type=Path, help="a wheel or a tar file")
    extracting.add_argument("folder", type=Path)
    extracting.add_argument("patterns", nargs="+", help="of the files that are wanted")
    extracting.add_argument("--levels", type=int, help="how many folders to drop from each path; by default, all")
    extracting.set_defaults(run=extract)
    options = vars(parser.parse_args())
    options.pop("run")(**options)


if __name__ == "__main__":
    main()
