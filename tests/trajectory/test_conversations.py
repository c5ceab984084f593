import json

import pytest

from replaygate.replay.trajectory.user import fits, user_script
from replaygate.schemas.messages import Message, Part, text_message
from replaygate.schemas.run import Run, Step
from replaygate.schemas.turns import UserScript, turns_of
from support.agents import SIMULATE, answer, call, case, replay, turn

USER_MODEL = '[trajectory]\nuser_model = "openai:user-1"\nmax_simulated_turns = 2\n'
REFUND = case(
    turn("Please refund my broken teapot.", answer="Could you give me your order number?"),
    turn("It is A7.", call("refund", {"order": "A7"}, "ok"), answer="Refunded."),
)
ASKS_FIRST = """
    @tool
    def refund(order): ...
    def agent(messages):
        if len(messages) // 2 < len(QUESTIONS):
            return QUESTIONS[len(messages) // 2]
        refund(messages[-1]["content"][-3:-1])
        return "Refunded. Anything else?"
    QUESTIONS = """


def one_run_with_two_turns():
    said = [
        text_message("system", "Be brief."),
        text_message("user", "Where is A7?"),
        Message("assistant", (Part("tool_call", '{"id": "A7"}', "c1", "get_order"),)),
        Message("tool", (Part("tool_result", "sent", "c1"),)),
        text_message("assistant", "It is sent."),
        text_message("user", "Thanks."),
        text_message("assistant", "Bye."),
    ]
    steps = [Step(seq=seq, prompt=said[:at], reply=said[at]) for seq, at in enumerate((2, 4, 6))]
    calls = [call("get_order", {"id": "A7"}, "sent", step=0)]
    return Run(trace_id="ab" * 16, request="Where is A7?", final_answer="Bye.", steps=steps, tool_calls=calls)


def test_a_run_with_many_turns_is_played_turn_by_turn_with_the_history_that_production_kept():
    source = """
        @tool
        def get_order(id): ...
        def agent(messages):
            return get_order("A7") if len(messages) == 1 else [(one["role"], one["content"]) for one in messages]
    """
    [trial] = replay(source, case(one_run_with_two_turns()))
    assert [run.request for run in trial.runs] == ["Where is A7?", "Thanks."]
    assert [len(run.tool_calls) for run in trial.runs] == [1, 0]
    roles, contents = zip(*json.loads(answer(trial)), strict=True)
    assert roles == ("user", "assistant", "tool", "assistant", "user")
    assert contents == ("Where is A7?", "", "sent", "sent", "Thanks.")


def test_a_chain_of_unrelated_prompts_is_one_turn():
    prompts = [[text_message("user", text)] for text in ("Refund me", "Write a reply about: refund")]
    steps = [Step(seq=seq, prompt=own, reply=text_message("assistant", "refund")) for seq, own in enumerate(prompts)]
    assert [one.request for one in turns_of([Run(trace_id="a", request="Refund me", steps=steps)])] == ["Refund me"]


@pytest.mark.parametrize(
    ("said", "recorded", "reply", "writes_owed", "expected"),
    [
        ("What is your order ID?", "Please provide your order number.", "A7", False, True),
        ("Shall I go ahead with the refund?", "Do you confirm?", "Yes", False, True),
        ("It is sent. Anything else I can do?", "It is sent.", "Thanks", False, True),
        ("Refunded. Would you like a receipt?", "Refunded.", None, False, True),
        ("Would you like a refund?", "Refunded.", None, True, False),
        ("What is your date of birth?", "Please provide your order number.", "A7", False, False),
        ("Which order do you mean?", "Your order is sent.", None, False, False),
        ("First, I need your order ID (or a receipt, e-mail or invoice).", "Which order?", "A7", False, True),
        ("What is your order ID, and what broke?", "Please provide your order number.", "A7", False, True),
        ("You have one order. Do you want its status?", "You have one order: A7.", "Thanks", False, True),
        ("Der Auftrag ist unterwegs. Noch etwas?", "Ihr Auftrag ist unterwegs.", None, False, True),
        ("Shall I refund it?", "Refunded.", "Thanks", True, False),
        ("Would you like insurance?", "Do you confirm the cancellation?", "Yes", False, False),
        ("Can you confirm your passport number?", "Shall I proceed?", "Yes", False, False),
        ("See https://example.com/?", "It is sent.", None, False, True),
    ],
)
def test_when_the_recording_still_fits(said, recorded, reply, writes_owed, expected):
    assert fits(said, recorded, reply, writes_owed) is expected


def test_the_same_question_in_other_words_gets_the_recorded_turn():
    [trial] = replay(ASKS_FIRST + '["What is the order ID?"]', REFUND, config=SIMULATE)
    assert (answer(trial), trial.simulated_turns) == ("Refunded. Anything else?", 0)


def test_another_question_diverges_without_a_simulated_user():
    [trial] = replay(ASKS_FIRST + '["What colour is it?"]', REFUND, config=SIMULATE)
    assert trial.end == "diverged" and [run.final_answer for run in trial.runs] == ["What colour is it?"]


def test_the_simulated_user_answers_and_the_recording_resumes(model):
    model.reply_with(lambda request: {"content": '```json\n{"action": "say", "text": "Blue."}\n```'})
    questions = '["What colour is it?", "What is the order ID?"]'
    [trial] = replay(ASKS_FIRST + questions, REFUND, config=SIMULATE + USER_MODEL)
    assert (answer(trial), trial.simulated_turns, len(trial.runs)) == ("Refunded. Anything else?", 1, 2)
    [request] = model.requests
    assert (request["model"], request["temperature"]) == ("user-1", 0)
    assert json.loads(request["messages"][1]["content"])["script"]["facts"] == user_script(REFUND).facts
    assert user_script(REFUND).facts == ['Asked "Could you give me your order number?", you said: It is A7.']


def test_a_vaguer_opening_makes_the_agent_ask(model):
    model.reply_with(lambda request: {"content": '{"action": "say", "text": "It is A7."}'})
    script = UserScript(goal="Refund A7.", opening="Refund it.")
    vague = case(turn("Refund A7.", call("refund", {"order": "A7"}, "ok")), user=script)
    [trial] = replay(ASKS_FIRST + '["Which order?"]', vague, config=SIMULATE + USER_MODEL)
    assert (trial.end, trial.simulated_turns, trial.runs[0].tool_calls[0].result) == ("completed", 1, "ok")


@pytest.mark.parametrize(
    ("reply", "end"),
    [('{"action": "say", "text": "Blue."}', "diverged"), ("Blue.", "errored"), ('{"action": "stop"}', "completed")],
)
def test_a_simulated_conversation_always_ends(model, reply, end):
    model.reply_with(lambda request: {"content": reply})
    [trial] = replay(ASKS_FIRST + '["What colour is it?"] * 9', REFUND, config=USER_MODEL)
    assert (trial.end, len(trial.runs)) == (end, 1)


def test_an_answer_may_be_a_message_structured_output_or_a_stream():
    source = """
        async def pieces():
            yield "Hel"
            yield "lo"
        def agent(messages):
            forms = [{"role": "assistant", "content": "Hello"}, {"ok": True}, pieces(), (piece for piece in "Hi")]
            return forms[int(messages[0]["content"])]
    """
    trials = replay(source, *(case(turn(number)) for number in "0123"))
    assert list(map(answer, trials)) == ["Hello", '{"ok":true}', "Hello", "Hi"]
