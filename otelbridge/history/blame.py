"""`blame`: the calls that touched something. Git fills in what transcripts do not say."""

# ruff: noqa: PTH110, PTH113, PTH119
from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

from otelbridge.history import git
from otelbridge.history.answers import BlameRow, moment
from otelbridge.history.questions import Selection
from otelbridge.history.rows import END_OF_PROSE, Call, Effect, Summary
from otelbridge.history.search import fold
from otelbridge.history.targets import FILE_ACTIONS, Place, Target, is_same_commit
from otelbridge.history.word_filter import may_hold
from otelbridge.inputs.checkouts import find_git_root

_LINE = re.compile(r"(.+?):(\d{1,9})(?::\d+)?:?")  # as compilers and grep print it
_COMMITTING = "commit", "cherry-pick", "revert", "merge", "rebase", "pull", "am"
_COMMITS = re.compile(rf"\bgit\b[^\n;&|]{{0,200}}?\s(?:{'|'.join(_COMMITTING)})(?![\w-])")
_PORT = re.compile(r"\d{1,6}")  # Git would take it for the start of a hash
_SECOND = 10**9
_MOST_CHECKOUTS = 50


def blame(selection: Selection, text: str) -> list[BlameRow]:
    """In order of time."""
    rows = _Blame(selection).of(text)
    return sorted(rows, key=lambda row: (row.time, row.session_id))


class _Blame:
    def __init__(self, selection: Selection) -> None:
        self._selection, self._projects, self._notes = selection, selection.projects, selection.notes
        self._moved: dict[str, bool] = {}

    def of(self, text: str) -> list[BlameRow]:
        target = Target(text, self._projects)
        if os.path.lexists(target.place.path):
            return self._touching(target)
        line = _LINE.fullmatch(text)
        file = line and Target(line[1], self._projects)
        if line and file and os.path.isfile(file.place.path):
            return self._of_line(file, int(line[2]))
        rows = self._touching(target)
        if not any(row.action == "commit" for row in rows) and not _PORT.fullmatch(text):
            rows += self._of_revision(text, may_be_elsewhere=bool(target.commit) and not rows)
        if (
            not rows
            and line
            and file
            and (rows := [it for it in self._touching(file) if it.action in FILE_ACTIONS])
        ):
            self._notes.append(
                f"{line[1]} is not here, so no line can be traced. This is for the whole file."
            )
        return rows

    def _touching(self, target: Target) -> list[BlameRow]:
        place = target.place
        if place.checkout and os.path.isfile(place.path):
            first = min((row.start for row in self._selection.rows.values()), default=0)
            place.add_names(git.former_names(place.checkout, place.within, first // _SECOND))
        clues, here, elsewhere = target.clues, list[BlameRow](), list[BlameRow]()
        endings = [place.ending] if place.ending else [name for name in place.names if name != "."]
        for session, call in self._calls(clues):
            for effect in call.effects:
                if not self._is_in_window(effect.time) or not _holds(f"{fold(effect.target)}\n", clues):
                    continue
                if target.is_touched(call, effect, session):
                    here.append(self._row(session, call, effect))
                elif (
                    effect.action in FILE_ACTIONS
                    and any(place.ends(call, effect, session, ending) for ending in endings)
                    and (place.ending or self._has_moved_here(session, place))
                ):
                    elsewhere.append(self._row(session, call, effect))
        name = fold(os.path.basename(place.path))
        is_named = any(
            it.action in FILE_ACTIONS and not it.is_pattern and name in fold(it.target) for it in here
        )
        return here if is_named and place.ending else here + elsewhere

    def _has_moved_here(self, session: Summary, place: Place) -> bool:
        """A checkout with no remote has gone, and this one has its name or its commits."""
        if session.remote or os.path.exists(session.checkout):
            return False
        if session.checkout not in self._moved:
            alike = [id for id, row in self._selection.rows.items() if row.checkout == session.checkout]
            calls = (it for its in self._selection.store.each("calls", alike, list[Call]) for it in its)
            commits = [it.target for call in calls for it in call.effects if it.action == "commit"]
            self._moved[session.checkout] = (
                any(git.commit_named(place.checkout, it) for it in commits[-3:])
                or Path(session.checkout).name == Path(place.checkout).name
            )
        return self._moved[session.checkout]

    def _of_line(self, file: Target, number: int) -> list[BlameRow]:
        """The writes that went into the commit that last changed it, and the call that made that commit."""
        place, rows = file.place, [it for it in self._touching(file) if it.action in FILE_ACTIONS]
        line = git.origin_of(place.checkout, place.within, number) if place.checkout else None
        if line is None:
            cause = "Git does not know that line" if place.checkout else "it is in no Git checkout"
            self._notes.append(f"Line {number} cannot be traced: {cause}. This is for the whole file.")
            return rows
        commit = line.commit
        until = max(commit.times) + 1 if commit else float("inf")
        writes = [it for it in rows if it.action != "read" and line.after <= it.time.timestamp() <= until]
        made = self._making(commit, place.checkout) if commit else []
        state = f"was last changed by commit {commit.hash[:7]}" if commit else "is not yet committed"
        if not writes:
            self._notes.append(
                f"Line {number} {state}, and no session is known to have written it. "
                "This is for the whole file."
            )
            return rows + made
        self._notes.append(f"Line {number} {state}. These are the file's changes since the commit before.")
        return writes + made

    def _of_revision(self, text: str, *, may_be_elsewhere: bool) -> list[BlameRow]:
        """A hash may be of any checkout in which a session has run."""
        checkouts = [find_git_root(os.getcwd())]  # noqa: PTH109
        if may_be_elsewhere:
            latest = sorted(self._selection.rows.values(), key=lambda row: -row.end)
            checkouts += map(find_git_root, dict.fromkeys(row.checkout for row in latest))
        for checkout in list(dict.fromkeys(filter(None, checkouts)))[:_MOST_CHECKOUTS]:
            if commit := git.commit_named(checkout, text):
                if not (rows := self._making(commit, checkout)):
                    self._notes.append(f"No session is known to have made commit {commit.hash[:7]}.")
                return rows
        if re.fullmatch(r"(?:HEAD|@)(?:[~^]\d*)*", text):
            self._notes.append(f"Git knows no commit {text} here. Ask in a checkout, or give the hash.")
        return []

    def _making(self, commit: git.Commit, checkout: str) -> list[BlameRow]:
        """The call that showed its hash, or else one in its project that was committing at the time."""
        project, stated, inferred = self._projects.of_checkout(checkout), list[BlameRow](), list[BlameRow]()
        name, times = Path(checkout).name, {it * _SECOND for it in commit.times}
        calls = chain(self._calls({commit.hash[:7]}), self._calls({"git"}, times))
        for session, call in {(it.id, call.span_id): (it, call) for it, call in calls}.values():
            shown = [it for it in call.effects if it.action == "commit"]
            if same := [it for it in shown if is_same_commit(it.target, commit.hash)]:
                stated += (self._row(session, call, it) for it in same if self._is_in_window(it.time))
            elif (
                any(call.start - _SECOND < time <= call.end for time in times)  # Git cuts off the fraction
                and self._is_in_window(call.end)
                and _COMMITS.search(call.command)
                and (self._projects.name_of(session) == project or name in call.command)
            ):
                inferred.append(self._row(session, call, Effect(call.end, "commit", commit.hash, "inferred")))
        return stated or inferred

    def _calls(self, clues: set[str], times: Collection[int] = ()) -> Iterator[tuple[Summary, Call]]:
        """Of the sessions with a clue in a target. With `times`, in any call, if they were running at one."""
        store, rows = self._selection.store, self._selection.rows
        if times:
            rows = {
                id: row
                for id, row in rows.items()
                if any(row.start - _SECOND < time <= row.end + _SECOND for time in times)
            }
        else:
            test = may_hold(clues)
            rows = {id: row for id, row in rows.items() if test(row.touched)}
        texts = (f"{fold(text.partition(END_OF_PROSE)[2])}\n" for text in store.each("texts", rows, str))
        ids = [id for id, text in zip(rows, texts, strict=True) if _holds(text, clues)]
        for id, calls in zip(ids, store.each("calls", ids, list[Call]), strict=True):
            yield from ((rows[id], call) for call in calls)

    def _is_in_window(self, time: int) -> bool:
        return self._selection.since <= time < self._selection.until

    def _row(self, session: Summary, call: Call, effect: Effect) -> BlameRow:
        return BlameRow(
            time=moment(effect.time),
            session_id=session.id,
            span_id=call.span_id.hex(),
            action=effect.action,
            target=effect.target,
            evidence=effect.evidence,
            command=call.command or None,
            tool=call.tool,
            is_pattern=effect.is_pattern,
            agent=session.agent,
            project=self._projects.name_of(session),
            title=session.title,
            trace_id=session.trace_id.hex(),
            kept=session.kept,
        )


def _holds(text: str, clues: set[str]) -> bool:
    return any(map(text.__contains__, clues))
