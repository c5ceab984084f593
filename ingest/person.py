"""Tells a person's conversations from other people's. Erasure cannot be undone, so what is in doubt is not theirs."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise

from replaygate.ingest.holders import Held
from replaygate.ingest.portraits import NAME, Portrait, Signs
from replaygate.ingest.tombstones import is_personal


class Person:
    def __init__(self, value: Held, portraits: Sequence[Portrait]) -> None:
        """Known by the spellings of one value, and by conversations that hold it."""
        self._value, self._portraits = value, portraits
        self._sorts = {token: sort for portrait in portraits for token, sort in portrait.sorts.items()}

    def may_be_several(self) -> bool:
        """Whether the value is a common name or a help line, rather than one person's."""
        portraits, is_common = self._portraits, not any(map(is_personal, self._value.values()))
        if len(portraits) < 2:
            return False
        if is_common and len(self._value) == 1:
            claimed = ({t for t, i in p.held.items() if t in p.claimed and is_personal(i)} for p in portraits)
            if not set.intersection(*claimed):
                return True
        mostly_claimed = 2 * sum(not p.claimed.isdisjoint(self._value) for p in portraits) > len(portraits)
        one_user = set.intersection(*(p.labelled - p.instructions - p.resources for p in portraits))
        if not is_common and (mostly_claimed or one_user):
            return False
        if any(not portrait.resources.isdisjoint(self._value) for portrait in portraits):
            return True
        signs = [portrait.signs(()) for portrait in portraits]
        return any(_disagree(own[sort] for own in signs) for sort in set(self._sorts.values()) - {NAME})

    def doubts(self, holders: Mapping[str, Sequence[Portrait]], widespread: set[str]) -> dict[str, str]:
        """Why a token does not show its other holders to be this person's. Those that do are left out."""
        held = {token for portrait in self._portraits for token in portrait.held}
        others = [portrait for portraits in holders.values() for portrait in portraits]
        deployed = held & {t for p in others for t in p.resources | (p.instructions - p.labelled)}
        ignored = deployed | widespread
        doubts = {}
        for token, portraits in holders.items():
            if token in deployed:
                doubts[token] = "stands in a resource or a shared prompt"
            elif not any(token in portrait.claimed for portrait in (*self._portraits, *portraits)):
                doubts[token] = "no user gave it"
            elif self._show_somebody_else(token, portraits, ignored):
                doubts[token] = "held with somebody else's details"
        # Of two e-mail addresses in a conversation, one may be where a gift is to go.
        own = self._signs(ignored | doubts.keys())
        several = {token for token, sort in self._sorts.items() if len(own.get(sort, ())) > 1}
        return dict.fromkeys(several & holders.keys(), "one of several, so perhaps another's") | doubts

    def _show_somebody_else(self, link: str, holders: Sequence[Portrait], ignored: Collection[str]) -> bool:
        own, given = self._signs(ignored), self._signs(self._sorts.keys() - self._value.keys())
        shown = [portrait.signs(ignored) for portrait in holders]
        is_users_id = any(link in p.sorts and p.held[link].kind == "id" for p in (*self._portraits, *holders))
        for sort in {sort for signs in shown for sort in signs}:
            known, values = own.get(sort, set()), [signs[sort] for signs in shown]
            if sort == NAME:
                # Beside the person's own id or full name, another name is somebody they speak of.
                values = [] if is_users_id else [names for names in values if len(names & known) < 2]
            if _disagree(theirs - known for theirs in values):
                return True
            if any(_disagree([theirs, ours]) for theirs in values for ours in (known, given.get(sort, set()))):
                return True
        return False

    def _signs(self, ignored: Collection[str]) -> Signs:
        united: Signs = {}
        for portrait in self._portraits:
            for sort, values in portrait.signs(ignored).items():
                united.setdefault(sort, set()).update(values)
        return united


def _disagree(sets: Iterable[set[str]]) -> bool:
    """Whether there are two that each have something that the other lacks."""
    return any(not smaller <= larger for smaller, larger in pairwise(sorted(sets, key=len)))
