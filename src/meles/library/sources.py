"""Brings a plugin or a marketplace onto this machine, from a folder or a git repository."""

import asyncio
import os
import re
import shutil
import subprocess
from pathlib import Path

from meles.core.errors import MelesError, UsageError
from meles.core.places import Places
from meles.core.text import one_line
from meles.library.manifest import is_inside
from meles.workspace.processes import Processes

GIT_URL = r"[a-z+]+://|[\w.-]+@[\w.-]+:"
GITHUB_NAME = r"\w[\w-]*/[\w.-]+"
GIT_SECONDS = 120


def git_url(source: str) -> str | None:
    """Return the URL that a source stands for, which may be written as OWNER/REPOSITORY for GitHub."""
    if re.match(GIT_URL, source):
        return source
    if re.fullmatch(GITHUB_NAME, source):
        return f"https://github.com/{source.removesuffix('.git')}.git"
    return None


def folder_name(text: str) -> str:
    """Return the last part of a name, a path or a URL, as a safe name for a folder."""
    last_part = re.split("[/:]", text.rstrip("/"))[-1]
    name = last_part.removesuffix(".git").lower()
    return re.sub(r"[^\w.-]+", "-", name).strip("-.") or "plugin"


async def locate(source: str, scratch: Path, places: Places) -> Path:
    """Return the folder that a source names. A repository is first cloned into `scratch`."""
    folder = Path(os.path.realpath(places.locate(source)))
    if folder.is_dir():
        return folder
    url = git_url(source)
    if url is None:
        raise UsageError(f"{source} is neither a folder nor a git URL.")
    folder = scratch / "clone" / folder_name(url)
    await clone(url, "HEAD", folder, places)
    return folder


async def clone(url: str, revision: str, folder: Path, places: Places) -> None:
    """Check out one branch, tag or commit in a new folder."""
    folder.mkdir(parents=True)
    steps = [["init", "-q"], ["fetch", "-q", "--depth=1", "--", url, revision], ["checkout", "-q", "FETCH_HEAD"]]
    for arguments in steps:
        await _git(arguments, folder, places, failure=f"Cannot clone {url}")


async def copy(origin: Path, target: Path, shared: Path | None = None) -> None:
    """Copy a folder. A link that leaves it for another part of `shared` is replaced by what it leads to."""
    await asyncio.to_thread(_copy, origin, target, shared)


def _copy(origin: Path, target: Path, shared: Path | None) -> None:
    shutil.copytree(origin, target, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    if shared is None:
        return
    for link in [path for path in target.rglob("*") if path.is_symlink()]:
        original = Path(os.path.realpath(origin / link.relative_to(target)))
        if original.exists() and is_inside(original, shared) and not is_inside(original, origin):
            link.unlink()
            if original.is_dir():
                _copy(original, link, None)
            else:
                shutil.copy(original, link)


async def _git(arguments: list[str], folder: Path, places: Places, *, failure: str) -> None:
    env = {name: value for name, value in places.own_env.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    env["GIT_TERMINAL_PROMPT"] = "0"
    processes = Processes()
    try:
        git = await processes.start(["git", *arguments], env=env, cwd=folder, stderr=subprocess.PIPE)
        async with asyncio.timeout(GIT_SECONDS):
            _, stderr = await git.communicate()
    except TimeoutError:
        raise MelesError(f"{failure}: it took over {GIT_SECONDS} s.") from None
    finally:
        await processes.close()
    if git.returncode:
        raise MelesError(f"{failure}: {one_line(stderr.decode(errors='replace'), 300)}")
