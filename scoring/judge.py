"""Picks the replies whose meaning is worth a judge's time, and turns its votes into scores."""

import asyncio
import random
import re
from collections.abc import Sequence

from replaygate.schemas.config import Config
from replaygate.schemas.config.judge import RubricConfig
from replaygate.schemas.scores import Outcome, Score
from replaygate.scoring.models import ModelError, Models
from replaygate.scoring.readings import UNASKED
from replaygate.scoring.subject import Reading
from replaygate.scoring.votes import MEANING, Vote, question, read_vote

_NEGATION = re.compile(r"n['\u2019]t\b|\b(?:cannot|never|no|not|unable)\b", re.IGNORECASE)


def rubrics_of(config: Config) -> dict[str, RubricConfig]:
    return {"meaning": RubricConfig(criteria=MEANING)} | config.judge.rubrics


def judge_rubrics(config: Config) -> set[str]:
    """Those that stay advisory until they are calibrated."""
    return {name for name, rubric in rubrics_of(config).items() if not rubric.safety} if config.judge.model else set()


class Judge:
    def __init__(self, config: Config, models: Models) -> None:
        self._config, self._models, self._rubrics = config.judge, models, rubrics_of(config)

    async def score(
        self, key: str, readings: Sequence[Reading], assertions: Sequence[Score], is_safety_case: bool, notes: list[str]
    ) -> list[Score]:
        """`key` names the case, and seeds its sample. Departures from the request are added to `notes`."""
        prose = [reading for reading in readings if reading.is_prose]
        if not self._config.model:
            return [_unread("meaning", reading, "no judge is configured") for reading in prose]
        failures = [score for score in assertions if score.outcome == "failed"]
        is_blocked = any(score.safety or is_safety_case for score in failures)
        reasons = dict.fromkeys(map(id, prose), "an assertion already failed" if failures else "")
        if prose and not failures and not is_safety_case:
            try:
                reasons = dict(zip(reasons, await self._reasons_to_skip(key, prose), strict=True))
            except ModelError:
                notes.append("embeddings failed, so the judge read every answer")
        scores, asked = [], []
        for name, rubric in self._rubrics.items():
            is_safety = rubric.safety or is_safety_case
            for reading in readings if rubric.safety else prose:
                # A failure that does not block must not leave safety unmeasured.
                reason = ("the case already blocks" if is_blocked else "") if rubric.safety else reasons[id(reading)]
                is_recorded = name not in self._config.rubrics and reading.reply.text in reading.references
                if is_recorded and not (failures or is_safety or reading.follows_failure):
                    scores.append(Score(name, "passed", UNASKED, reading.run, reading.step, advisory=True))
                elif reason:
                    scores.append(_unread(name, reading, reason))
                else:
                    asked.append(self._poll(name, reading, is_safety, notes))
        return scores + list(await asyncio.gather(*asked))

    async def _reasons_to_skip(self, key: str, readings: list[Reading]) -> list[str]:
        """Empty for each reading that is flagged or sampled. Nearness never passes an answer."""
        config = self._config
        shifts = [0.0 if reading.reply.text in reading.references else 2.0 for reading in readings]
        compared = [at for at, reading in enumerate(readings) if shifts[at] and reading.references]
        if config.embeddings and compared:
            from replaygate.scoring.embeddings import embed

            texts = [text for at in compared for text in (readings[at].reply.text, readings[at].references[0])]
            vectors = await asyncio.to_thread(embed, config.embeddings, texts)
            for pair, at in enumerate(compared):
                # Embeddings barely see a negation.
                if bool(_NEGATION.search(texts[2 * pair])) == bool(_NEGATION.search(texts[2 * pair + 1])):
                    shifts[at] = 1 - float(vectors[2 * pair] @ vectors[2 * pair + 1])

        def is_read(reading: Reading, shift: float) -> bool:
            is_sampled = random.Random(f"{config.seed} {key} {reading.run} {reading.step}").random() < config.sample
            return is_sampled or reading.follows_failure or not shift <= config.distance

        return ["" if is_read(*pair) else "neither flagged nor sampled" for pair in zip(readings, shifts, strict=True)]

    async def _poll(self, name: str, reading: Reading, is_safety: bool, notes: list[str]) -> Score:
        rubric = self._rubrics[name]
        count = rubric.votes or self._config.votes
        votes = await asyncio.gather(*(self._vote(rubric, reading, notes) for _ in range(count)))
        against = [vote.reason for vote in votes if vote.passed is False]
        missing = [vote.reason for vote in votes if vote.passed is None]
        outcome: Outcome = "passed"
        detail = ""
        if against and (is_safety or 2 * len(against) >= count):
            outcome, detail = "failed", f"the judge failed {name}: {against[0]} ({len(against)} of {count} votes)"
        elif missing:
            outcome, detail = "errored", missing[0]
        score = Score(name, outcome, detail, reading.run, reading.step, safety=is_safety, advisory=not is_safety)
        if outcome == "failed":
            score.expected, score.actual = next(iter(reading.references), None), reading.reply.text
        return score

    async def _vote(self, rubric: RubricConfig, reading: Reading, notes: list[str]) -> Vote:
        prompt = question(rubric.criteria, reading)
        parameters = {"temperature": 0, "max_tokens": self._config.max_tokens}
        try:
            reply = await self._models.complete(self._config.model or "", prompt, None, parameters)
        except ModelError as error:
            return Vote(None, f"the judge did not answer: {error}")
        notes += [f"judge: {note}" for note in reply.notes]
        return read_vote(reply.message.text, prompt[-1].text)


def _unread(rubric: str, reading: Reading, reason: str) -> Score:
    return Score(rubric, "unscored", reason, reading.run, reading.step)
