"""The /plugin command, for plugins and their marketplaces."""

import json
import shutil
from collections import Counter
from collections.abc import AsyncGenerator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from meles.commands.command import Choices, command
from meles.commands.replies import Table
from meles.config.bundles import plugin_layers
from meles.core.errors import MelesError, UsageError
from meles.core.events import Event
from meles.core.places import Places
from meles.core.text import aligned, closest, count, one_line
from meles.engine import Conversation, Turn
from meles.library import marketplaces, plugins, sources
from meles.library.library import Library
from meles.library.manifest import Manifest
from meles.library.marketplaces import Marketplace, is_marketplace
from meles.library.plugins import MANIFEST


def _choices(conversation: Conversation) -> Choices:
    return [("add", ""), ("remove", ""), ("marketplace", "")]


@command("plugins", usage="[add SOURCE | remove NAME | marketplace]", choices=_choices)
async def plugin(conversation: Conversation, args: str) -> str | Table | AsyncGenerator[Event]:
    """List, add or remove plugins"""
    installed = {folder.name: folder for folder in plugins.installed(conversation.places)}
    match args.split(maxsplit=1):
        case [] | ["list"]:
            return _list_plugins(installed)
        case ["add" | "install", source]:
            return conversation.run(partial(_add, conversation, source))
        case ["remove" | "uninstall", name] if name.partition("@")[0] in installed:
            _delete(installed[name.partition("@")[0]])
            return f"Removed {name}. Its hooks and servers stop when Meles does."
        case ["marketplace" | "marketplaces", *rest]:
            return _marketplace(conversation, "".join(rest))
    names = ", ".join(installed) or "none yet"
    raise UsageError(f"Use /plugin add SOURCE, /plugin marketplace, or /plugin remove with one of: {names}.")


def _marketplace(conversation: Conversation, args: str) -> str | AsyncGenerator[Event]:
    known = marketplaces.known(conversation.places)
    match args.split(maxsplit=1):
        case [] | ["list"]:
            listings = [_describe(Marketplace(folder)) for folder in known.values()]
            return "\n\n".join(listings) or "There are no marketplaces. /plugin marketplace add SOURCE adds one."
        case ["add", source]:
            return conversation.run(partial(_add_marketplace, conversation.places, source))
        case ["remove" | "rm", name] if name in known:
            _delete(known[name])
            return f"Removed the marketplace {name}. The plugins that you added from it stay."
    names = ", ".join(known) or "none yet"
    raise UsageError(f"Use /plugin marketplace add SOURCE, which also updates one, or remove with one of: {names}.")


def _list_plugins(installed: dict[str, Path]) -> str | Table:
    hint = "/plugin add takes a folder, a git URL or NAME@MARKETPLACE."
    if not installed:
        return f"There are no plugins. {hint}"
    rows = []
    for name, folder in installed.items():
        parts = [part for part in plugins.PARTS if (folder / part).exists()]
        rows.append([name, ", ".join(parts)])
    return Table(rows, hint)


async def _add(conversation: Conversation, source: str, turn: Turn) -> str:
    places = conversation.places
    with TemporaryDirectory(prefix=".", dir=places.folder("plugins")) as scratch_name:
        scratch = Path(scratch_name)
        if listed := _find_listed(source, places):
            marketplace, name = listed
            fetched = await marketplace.fetch(name, scratch, places)
        else:
            origin = await sources.locate(source, scratch, places)
            if is_marketplace(origin) and not plugins.is_plugin(origin):
                return await _keep_marketplace(origin, scratch, places)
            if not plugins.is_plugin(origin):  # checked first, since a folder that was named by mistake may be huge
                raise UsageError(f"{source} is not a plugin: it has none of {', '.join(plugins.PARTS)}.")
            name = sources.folder_name(str(Manifest(origin).content.get("name") or origin.name))
            fetched = scratch / "plugins" / name
            await sources.copy(origin, fetched)
            if is_marketplace(origin) and not (origin / MANIFEST).exists():
                turn.notify(f"To choose among the plugins that it lists, type /plugin marketplace add {source}")
        await _install(conversation, fetched, turn)
    return ""


def _find_listed(source: str, places: Places) -> tuple[Marketplace, str] | None:
    """Return the marketplace and the plugin that NAME or NAME@MARKETPLACE means, or None for any other source."""
    if "/" in source or ":" in source or places.locate(source).is_dir():
        return None
    name, _, wanted = source.lower().partition("@")
    known = marketplaces.known(places)
    if wanted and wanted not in known:
        raise UsageError(f"There is no marketplace {wanted}. Add it first with /plugin marketplace add SOURCE.")
    candidates = [Marketplace(folder) for key, folder in known.items() if wanted in ("", key)]
    listing_it = [marketplace for marketplace in candidates if name in marketplace.entries]
    if len(listing_it) > 1:
        raise UsageError(f"Say which you mean: {', '.join(f'{name}@{each.name}' for each in listing_it)}.")
    if listing_it:
        return listing_it[0], name
    if not wanted:
        return None
    similar = closest(name, candidates[0].entries)
    advice = f"Did you mean {similar[0]}?" if similar else "/plugin marketplace lists its plugins."
    raise UsageError(f"The marketplace {wanted} has no plugin {name}. {advice}")


async def _install(conversation: Conversation, fetched: Path, turn: Turn) -> None:
    """Show what the plugin would run, ask, and move it into place."""
    name = fetched.name
    target = conversation.places.folder("plugins") / name
    if target.exists():
        raise UsageError(f"There is a plugin {name} already. To update it, remove it first.")
    library = Library(conversation.places, conversation.hides)
    library.load_plugin(fetched)
    documents = [document for document in library.documents if document.home == fetched]
    layers = list(plugin_layers(fetched, [], []).values())
    layers += [{document.name: {"hooks": document.hooks}} for document in documents if document.hooks]
    if layers:
        shown = json.dumps(layers, indent=2, ensure_ascii=False)
        shown = shown.replace(str(fetched.parent.parent), str(conversation.places.state))
        turn.notify(f"From the next start, {name} runs these in every project:\n{shown}")
        if conversation.can_ask and await turn.ask(f"Add {name}?", ["Yes", "No"]) != 0:
            raise MelesError("Nothing was added.")
    fetched.rename(target)
    conversation.extensions.reload()

    kinds = Counter(document.kind for document in documents)
    brought = ", ".join(count(number, kind) for kind, number in kinds.items()) or "no skill, command or subagent"
    message = f"Added {name}, with {brought}."
    if any(unused.file.is_relative_to(fetched) for unused in library.unused):
        message += " /doctor lists what Meles does not use of it."
    turn.notify(message)


async def _add_marketplace(places: Places, source: str, turn: Turn) -> str:
    with TemporaryDirectory(prefix=".", dir=places.folder("marketplaces")) as scratch:
        origin = await sources.locate(source, Path(scratch), places)
        if not is_marketplace(origin):
            raise UsageError(f"{source} is not a marketplace: it has no {marketplaces.LISTING}.")
        return await _keep_marketplace(origin, Path(scratch), places)


async def _keep_marketplace(origin: Path, scratch: Path, places: Places) -> str:
    marketplace = Marketplace(origin)
    target = places.folder("marketplaces") / marketplace.name
    await sources.copy(origin, scratch / "marketplace")
    verb = "Added"
    if target.exists():
        target.rename(scratch / "replaced")
        verb = "Replaced"
    (scratch / "marketplace").rename(target)
    return f"{verb} a marketplace. {_describe(marketplace)}"


def _describe(marketplace: Marketplace) -> str:
    heading = (
        f"To add one of its {count(len(marketplace.entries), 'plugin')}, type /plugin add NAME@{marketplace.name}."
    )
    rows = [[name, one_line(str(entry.get("description", "")))] for name, entry in marketplace.entries.items()]
    return "\n".join([heading, *aligned(rows)])


def _delete(folder: Path) -> None:
    if folder.is_symlink():
        folder.unlink()
    else:
        shutil.rmtree(folder)
