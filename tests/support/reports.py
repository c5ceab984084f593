"""Reports built by hand, for states that a gate on the shop agent does not reach."""

import json

from replaygate.schemas.case import Case
from replaygate.schemas.decision import Decision, RubricResult, Versions
from replaygate.schemas.messages import text_message
from replaygate.schemas.report import Receipt, Report
from replaygate.schemas.run import Retrieval, Run, Step, ToolCall
from replaygate.schemas.scores import Cause, Result, Score
from replaygate.schemas.trial import Trial

MARKUP = (
    "</script><script>alert(1)</script><img src=x onerror=alert(1)>\"' <!-- ]]> &amp; {{7*7}} "
    "\x1b[2J\x00\ufffe\u202e\r\n"
    "# heading\n```\n| cell | ![i](http://127.0.0.1:9/i) @someone #12 www.example.com `tick` **bold** \\"
)


def run_of(*calls, request="Refund my order.", answer="Done.", steps=True, **fields):
    """Each call is a name and its arguments."""
    tool_calls = [
        ToolCall(seq=seq, name=name, arguments=json.dumps(arguments), result="{}", step=seq if steps else None)
        for seq, (name, arguments) in enumerate(calls)
    ]
    replies = [*[""] * len(calls), answer] if steps else []
    own = [Step(seq=seq, prompt=[], reply=text_message("assistant", text)) for seq, text in enumerate(replies)]
    return Run(trace_id="0" * 32, request=request, final_answer=answer, steps=own, tool_calls=tool_calls, **fields)


def case_of(name, *runs, task="refund"):
    runs = list(runs) or [run_of(("get_order", {"id": 1}), ("refund", {"amount": 5}))]
    return Case(id=name, task=task, trajectory=" > ".join(c.name for run in runs for c in run.tool_calls), runs=runs)


def result_of(case, *scores, runs=None, cause=None, mode="trajectory", repeat=0, **trial):
    runs = case.runs if runs is None else runs
    return Result(Trial(case_id=case.id, repeat=repeat, mode=mode, runs=runs, **trial), list(scores), cause)


def rubric_of(name, verdict="pass", cases=10, **fields):
    figures = {"baseline": 1.0, "candidate": 0.9, "difference": -0.1, "interval": (-0.2, 0.0)}
    return RubricResult(rubric=name, verdict=verdict, cases=cases, **figures | fields)


def report_of(cases, results, verdict="block", reason="effects regressed", text="none", **decision):
    receipt = Receipt(
        candidate=Versions(mode="trajectory", model=text, prompt=text, tools=text),
        baseline=None,
        suite_hash="suite",
        config_hash="config",
        cases=len(cases),
        trials=len(results),
        outcomes={},
        ends={},
        simulated_answers=0,
        refused_side_effects=0,
        cache_hits=0,
        unjudged_share=0.5,
        not_tested=[text],
        limits=[text],
        notes=[text],
        changes=[text],
    )
    decided = Decision(verdict=verdict, reason=reason, **decision)
    return Report(decision=decided, cases=cases, results=results, receipt=receipt)


def mixed_report():
    """A case in each state, named after it, and one that fails only its second trial."""
    names = "passed failed errored stopped blocked unscored skipped flaky crashed".split()
    cases = {name: case_of(name, task="lookup" if name == "passed" else "refund") for name in names}
    ok = Score("effects", "passed")
    wrong = Score("effects", "failed", "another amount", step=1, expected="refund(5)", actual="refund(50)")
    generous = run_of(("get_order", {"id": 1}), ("refund", {"amount": 50}), policy_decision="allow")
    generous.steps[1].input_tokens, generous.steps[1].output_tokens, generous.steps[1].latency_ms = 120, 7, 1500
    generous.tool_calls[1].retries = 2
    generous.retrievals = [
        Retrieval(seq=0, name="kb", query="rules", documents='[{"id":"doc-7","score":0.81}]', step=0)
    ]
    cause = Cause("prompt", 0, 1, "refund has another amount", "only the prompt changed")
    results = [
        result_of(cases["passed"], ok, Score("meaning", "unscored")),
        result_of(cases["failed"], wrong, runs=[generous], cause=cause),
        result_of(cases["errored"], ok, end="errored", detail="the provider is down"),
        result_of(cases["stopped"], ok, end="stopped", detail="no recording"),
        result_of(cases["blocked"], ok, end="blocked", detail="refund is a side effect"),
        result_of(cases["unscored"], Score("meaning", "unscored")),
        result_of(cases["flaky"], ok),
        result_of(cases["flaky"], wrong, runs=[generous], cause=cause, repeat=1),
        result_of(cases["crashed"], runs=[], end="crashed", detail="KeyError"),
    ]
    rubrics = [rubric_of("effects", "block"), rubric_of("tone", advisory=True), rubric_of("citations", cases=0)]
    return report_of(list(cases.values()), results, rubrics=rubrics, baseline_rates={"flaky": {"effects": 0.5}})


def report_full_of(text):
    """The text stands wherever a trace, a provider or a setting can put one."""
    run = run_of((text, {text: text}), request=text, answer=text, policy_decision=text, terminal_state=text)
    run.retrievals = [Retrieval(seq=0, name=text, query=text, documents=json.dumps([{"id": text}]), step=0)]
    run.tool_calls[0].result = run.steps[0].model = run.steps[0].error = text
    cases = [case_of(f"{number}{text}", run, task=text) for number in range(2)]
    score = Score(text, "failed", text, step=0, expected=text, actual=text[::-1])
    results = [
        result_of(cases[0], score, cause=Cause("model", 0, 0, text, text), notes=[text], final_state=text),
        result_of(cases[1], end="errored", detail=text),
    ]
    return report_of(cases, results, reason=text, text=text, rubrics=[rubric_of(text, "block")])
