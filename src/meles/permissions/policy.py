"""Decides a call from the mode and the rules. Deny wins over ask, and ask over allow.

A decision has two sides. A *restriction* is what the deny and ask rules say, and it holds in every mode. An *approval*
is what the mode and the allow rules say. The stricter of the two is the answer.
"""

import os
import re
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path

from meles.core.places import Places
from meles.core.settings import Permissions
from meles.permissions.access import ALLOW, Access, Decision, strictest
from meles.permissions.paths import Place, WorkspaceCopy, exact_pattern, real, spellings, within
from meles.permissions.rules import Rule, Rules, host

# These configure git or Meles, so a change to one could run code later.
PROTECTED = frozenset({".git", ".meles", ".claude", ".agents", ".mcp.json"})
WEB_TOOLS = ("WebFetch", "WebSearch")  # they change nothing, so read-only mode asks about them as other modes do


class Policy:
    def __init__(
        self,
        workspace: Path,
        *,
        mode: str = "suggest",
        allow: Sequence[str] = (),
        ask: Sequence[str] = (),
        deny: Sequence[str] = (),
        extra_dirs: Sequence[Path] = (),
        readable: Sequence[Path] = (),
        user_home: Path,
        state: Path,
        names: Mapping[str, str] = {},
    ) -> None:
        self._mode = mode
        self._followed: Policy | None = None  # while this is set, its mode is used
        self.workspace = real(workspace)
        self.home = user_home
        self.state = real(state)
        self.roots = [self.workspace, *map(real, extra_dirs)]  # the folders that count as the workspace
        self.readable = [*self.roots, *map(real, readable)]
        self.scratch: Path | None = None  # the sandbox's /tmp, which is edited as freely as the workspace
        self.allowed = Rules(allow, workspace, user_home, names, restrict=False)
        self.asked = Rules(ask, workspace, user_home, names, restrict=True)
        self.denied = Rules(deny, workspace, user_home, names, restrict=True)
        self.hidden = self._hidden_places()

    @classmethod
    def of(cls, places: Places, permissions: Permissions, names: Mapping[str, str]) -> "Policy":
        policy = cls(
            places.workspace,
            mode=permissions.default_mode,
            allow=permissions.allow,
            ask=permissions.ask,
            deny=permissions.deny,
            extra_dirs=[places.locate(name) for name in permissions.additional_directories],
            readable=[places.spill],
            user_home=places.user_home,
            state=places.state,
            names=names,
        )
        if places.checkout:  # a rule that names a file of the checkout holds for that file in the worktree too
            policy._extend_rules(policy, WorkspaceCopy(policy.workspace, places.checkout))
        return policy

    @property
    def mode(self) -> str:
        if self._followed:
            return self._followed.mode
        return self._mode

    @mode.setter
    def mode(self, mode: str) -> None:
        self._followed = None
        self._mode = mode

    def follow(self, original: "Policy") -> None:
        """Make this the policy for a copy of the original's workspace.

        It has the original's mode from now on, and the original's rules cover both the workspace and the copy.
        """
        self._followed = original
        self._extend_rules(original, WorkspaceCopy(self.workspace, original.workspace))

    def _extend_rules(self, original: "Policy", workspace_copy: WorkspaceCopy) -> None:
        self.allowed.all = [rule.extended_to(workspace_copy) for rule in original.allowed.all]
        self.asked.all = [rule.extended_to(workspace_copy) for rule in original.asked.all]
        self.denied.all = [rule.extended_to(workspace_copy) for rule in original.denied.all]
        self.hidden = self._hidden_places()

    def allow(self, rule: str) -> None:
        self.allowed.add(rule)

    def add_root(self, folder: Path) -> None:
        """Let a further folder count as the workspace. The sandbox and the snapshots read the same list."""
        self.roots.append(folder)
        self.readable.append(folder)

    def _hidden_places(self) -> list[Place]:
        places = []
        for rule in self.denied.of("Read"):
            if rule.places:
                places += rule.places
            else:
                places.append(Place(Path("/")))  # a plain `Read` hides everything
        return places

    # Questions about a call or a path

    def decide(self, tool: str, access: Access) -> Decision:
        decision = self._decide_by_target(tool, access)
        if not access.names:
            return decision
        return strictest([decision, self.target_restriction(tool, *access.names, subject=tool)])

    def is_restricted(self, tool: str, access: Access) -> bool:
        """Return whether a deny or ask rule stands in the way of a call, whatever the mode."""
        permissive = copy(self)
        permissive.mode = "yolo"
        return permissive.decide(tool, access).verdict != "allow"

    def _decide_by_target(self, tool: str, access: Access) -> Decision:
        if access.kind == "shell":
            return self._decide_command(access)
        if access.path and "\0" in str(access.path):
            return Decision("deny", "a path cannot hold a NUL character")
        if access.path and access.kind == "read":
            return self.decide_read(access.path, tool)
        if access.edited_paths:
            return strictest(self.decide_edit(path, tool) for path in access.edited_paths)
        restriction = self.target_restriction(tool, access.target, subject=tool)
        return strictest([restriction, self._tool_approval(tool, access)])

    def only_reads(self, access: Access) -> bool:
        """Return whether a call changes nothing, not even the shell's folder, and so can run beside others."""
        if access.kind != "shell":
            return access.kind == "read"
        if "cd" in re.findall(r"\w+", access.target):
            return False
        read_only = copy(self)
        read_only.mode = "read-only"
        return read_only._decide_command(access).verdict == "allow"

    def writes_no_file(self, access: Access) -> bool:
        """Return whether a command surely changes no file, whether or not it is allowed."""
        from meles.permissions.commands import writes_no_file  # this loads the shell parser

        return writes_no_file(access.target, access.path or self.workspace, self.home)

    def allows_any_command(self, *, sandboxed: bool) -> bool:
        """Return whether a command is approved whatever it says, as opposed to being allowed for what it says."""
        if self.mode == "read-only":
            return False
        if self.mode == "yolo" or (self.mode == "auto" and sandboxed):
            return True
        return any(not rule.pattern for rule in self.allowed.of("Bash"))

    def hides(self, path: Path) -> bool:
        """Return whether a Read deny rule covers the path, as given or with its links followed."""
        if not self.hidden:
            return False  # and no link need be followed
        return any(place.covers(spelling) for spelling in spellings(path) for place in self.hidden)

    def is_protected(self, path: Path) -> bool:
        """Return whether the path is part of `.git` or configures Meles."""
        link_targets = [real(self.workspace / name) for name in PROTECTED if os.path.islink(f"{self.workspace}/{name}")]
        for spelling in spellings(path):
            # A workspace may itself lie in a protected folder, as a worktree does, so look no higher than it.
            root = self.workspace if within(spelling, self.workspace) else Path("/")
            if any(name.lower() in PROTECTED for name in spelling.relative_to(root).parts):
                return True
            if any(within(spelling, folder) and within(folder, root) for folder in (self.state, *link_targets)):
                return True
        return False

    def is_in_roots(self, path: Path) -> bool:
        return any(within(path, root) for root in self.roots)

    def is_scratch(self, path: Path) -> bool:
        return self.scratch is not None and within(path, self.scratch)

    def show(self, path: Path) -> str:
        """Return the path as a message shows it, which is relative if it is in the workspace."""
        if within(path, self.workspace):
            return str(path.relative_to(self.workspace))
        return str(path)

    def decide_read(self, path: Path, tool: str = "Read") -> Decision:
        return strictest([self.restriction(path, "Read", tool), self.read_approval(path, tool)])

    def decide_edit(self, path: Path, tool: str = "Edit") -> Decision:
        return strictest([self.edit_restriction(path, tool), self._edit_approval(path, tool)])

    def _decide_command(self, access: Access) -> Decision:
        text = access.target.strip()
        approved = self._approves_whole_command(text, access.sandboxed)
        if approved and not self.restricts("Bash", "Read", "Edit"):
            return ALLOW

        from meles.permissions.commands import CommandCheck  # this loads the shell parser

        whole_line = self.target_restriction("Bash", text, subject="the command")
        parts = CommandCheck(self, access, approved=approved).decide()
        decision = strictest([whole_line, parts])
        if access.leaves_sandbox and decision.verdict == "ask":
            return Decision("ask", f"it would run outside the sandbox: {decision.reason}", decision.rules)
        return decision

    # Restrictions: what the deny and ask rules say

    @property
    def has_restrictions(self) -> bool:
        return bool(self.denied.all or self.asked.all)

    def restricts(self, *tools: str) -> bool:
        """Return whether a deny or ask rule is about any of these tools."""
        return bool(self.denied.of(*tools) or self.asked.of(*tools))

    def restriction(self, path: Path, *tools: str) -> Decision:
        """Return what the deny and ask rules of these tools say about a path."""
        if not self.has_restrictions:
            return ALLOW
        paths = spellings(path)
        deny_rule = self.denied.find_for_path(tools, *paths)
        ask_rule = self.asked.find_for_path(tools, *paths)
        return _decision_from_rules(self.show(path), deny_rule, ask_rule)

    def edit_restriction(self, path: Path, tool: str = "Edit") -> Decision:
        if self.hides(path):  # a file that cannot be read cannot be edited either
            return self.restriction(path, "Read")
        return self.restriction(path, "Edit", tool)

    def target_restriction(self, tool: str, *targets: str, subject: str) -> Decision:
        """Return what the tool's deny and ask rules say about these targets, which the reason calls `subject`."""
        deny_rule = self.denied.find_for_target(tool, *targets)
        ask_rule = self.asked.find_for_target(tool, *targets)
        return _decision_from_rules(subject, deny_rule, ask_rule)

    # Approvals: what the mode and the allow rules say

    def require_approval(self, reason: str, offer: str | None = None, *, granted: bool = False) -> Decision:
        """Return the mode's answer to something that needs approval.

        `offer` is a rule that would give the approval from now on. `granted` says that it has been given already.
        """
        if self.mode == "yolo":
            return ALLOW
        if self.mode == "read-only":
            return Decision("deny", f"{reason}, and the mode is read-only")
        return _ask_unless(granted, reason, offer)

    def read_approval(self, path: Path, tool: str = "Read") -> Decision:
        target = real(path)
        if not any(within(target, folder) for folder in self.readable):
            reason = f"{target} is outside the workspace"
            pattern = self._pattern_to_offer_outside(target)
        elif self.mode == "strict":
            reason = "strict mode asks before every call"
            pattern = "./**" if within(target, self.workspace) else exact_pattern(target)
        else:
            return ALLOW
        allow_rule = self.allowed.find_for_path(("Read", tool), target)
        return self.require_approval(reason, f"Read({pattern})", granted=allow_rule is not None)

    def _pattern_to_offer_outside(self, target: Path) -> str:
        """Return a pattern for the target's whole folder, unless that would open all of the user's home."""
        folder = target if os.path.isdir(target) else target.parent
        if within(real(self.home), folder):
            return exact_pattern(target)
        return f"{exact_pattern(folder)}/**"

    def _edit_approval(self, path: Path, tool: str) -> Decision:
        target = real(path)
        rules = self.allowed.of("Edit", tool)
        allowing_places = []
        for rule in rules:
            allowing_places += [place for place in rule.places if place.covers(target)]

        offer = f"Edit({exact_pattern(target)})"
        if self.is_protected(path):
            reason = f"{self.show(path)} configures git or Meles"
            # A broad rule such as Edit(./**) is not enough. The rule must name what is protected.
            granted = any(place.base == target or self.is_protected(place.base) for place in allowing_places)
        elif not self.is_in_roots(target) and not self.is_scratch(target):
            reason = f"{target} is outside the workspace"
            granted = bool(allowing_places)
        else:
            reason = f"{self.show(path)} would be changed"
            offer = "Edit"
            allows_every_edit = self.mode in ("acceptEdits", "auto") or any(not rule.pattern for rule in rules)
            granted = allows_every_edit or bool(allowing_places)
        return self.require_approval(reason, offer, granted=granted)

    def _tool_approval(self, tool: str, access: Access) -> Decision:
        """Return the approval of a call that has no path and is no command."""
        if access.kind == "read" and self.mode != "strict":
            return ALLOW
        reason = f"no rule allows {tool}"
        offer = _rule_to_offer(tool, access.target)
        granted = self.allowed.find_for_target(tool, access.target) is not None
        if self.mode != "read-only":
            return self.require_approval(reason, offer, granted=granted)
        if tool in WEB_TOOLS:
            return _ask_unless(granted, reason, offer)
        return self.require_approval(f"{tool} does more than read the workspace")

    def _approves_whole_command(self, text: str, sandboxed: bool) -> bool:
        """Return whether a command line is approved without a look at its parts."""
        if self.mode == "read-only":
            return False
        if self.allows_any_command(sandboxed=sandboxed):
            return True
        spelled_out = text.replace("*", r"\*")  # a rule without wildcards may hold a whole command line
        return any(rule.pattern == spelled_out for rule in self.allowed.of("Bash"))


def _ask_unless(granted: bool, reason: str, offer: str | None) -> Decision:
    if granted:
        return ALLOW
    if offer:
        return Decision("ask", reason, (offer,))
    return Decision("ask", reason)


def _decision_from_rules(subject: str, deny_rule: Rule | None, ask_rule: Rule | None) -> Decision:
    if deny_rule:
        return Decision("deny", f"{subject} matches the deny rule {deny_rule.text}")
    if ask_rule:
        return Decision("ask", f"{subject} matches the ask rule {ask_rule.text}")
    return ALLOW


def _rule_to_offer(tool: str, target: str) -> str | None:
    if tool.lower() != "webfetch":
        return tool
    domain = host(target)
    if not domain or "*" in domain:  # in a rule, a star would allow other hosts too
        return None
    return f"{tool}(domain:{domain})"
