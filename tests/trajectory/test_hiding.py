from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.replay.disguise import Disguise
from replaygate.replay.trajectory.hiding import hide
from replaygate.schemas.config import Config
from replaygate.schemas.messages import text_message
from replaygate.schemas.run import Retrieval, Step
from replaygate.schemas.tokens import token_for
from replaygate.schemas.trial import Trial
from support.agents import call, case, turn

KEY = bytes(32)
ADDRESSES = ["ann@example.com", "bob@example.com", "cy@example.com"]


def runs(values):
    """Each with as many steps, calls and retrievals as its position."""
    return [
        turn(
            f"to {value}",
            *(call("send", {"n": n}, f"sent to {value}") for n in range(count)),
            task="send" if count else "",
            trajectory=" > ".join(["send"] * count),
            answer=f"done for {value}",
            steps=[Step(seq=n, prompt=[text_message("user", value)], reply=None) for n in range(count)],
            retrievals=[Retrieval(seq=n, name="docs", query=value, documents="[]") for n in range(count)],
        )
        for count, value in enumerate(values)
    ]


def test_each_turn_keeps_its_own_steps_and_calls_and_none_keeps_a_value():
    trial = Trial(case_id="", repeat=0, mode="trajectory", runs=runs(ADDRESSES), notes=[ADDRESSES[0]])
    hide(trial, {}, Disguise(case(turn("Hello")), lambda: Scrubber(KEY, Config().scrub), {}))
    tokens = [token_for(address, KEY) for address in ADDRESSES]
    assert (trial.runs, trial.notes) == (runs(tokens), tokens[:1])
