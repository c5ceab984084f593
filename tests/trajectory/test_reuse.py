"""A process plays a second trial only if the first left nothing behind."""

import pytest

from replaygate.replay.trajectory.snapshot import Snapshot
from support.agents import answer, call, case, replay, turn

CASES = [case(turn(f"case {number}", call("get_owner", {}, f"owner {number}"))) for number in range(8)]
AGENT = """
import collections, contextvars, functools, io, itertools, random, re, string
@tool
def get_owner() -> str: ...
{setup}
{kind}def agent(messages):
    owner = get_owner()
    seen = {read}
    {write}
    return json.dumps([os.getpid(), seen])
"""


def played(setup="", read="None", write="", kind=""):
    """The processes that were used, and what the trials found."""
    trials = replay(AGENT.format(setup=setup, read=read, write=write, kind=kind), *CASES)
    processes, seen = zip(*(answer(trial).split(",", 1) for trial in trials), strict=True)
    return set(processes), set(seen)


@pytest.mark.parametrize("kind", ["", "async "])
def test_a_clean_trial_hands_its_process_on(kind):
    processes, _ = played("TABLE = {'a': [1]}", "re.findall('[a-z]+', owner) + TABLE['a']", kind=kind)
    assert len(processes) < len(CASES)


@pytest.mark.parametrize(
    ("setup", "read", "write"),
    [
        ("box = {'a': {'b': []}}", "list(box['a']['b'])", "box['a']['b'].append(owner)"),
        ("box = {'a': 1, 'b': 2}", "list(box)", "box[first] = box.pop(first := next(iter(box)))"),
        ("class Box(list): last = 0\nbox = Box()", "box.last", "globals()['box'] = Box(); box.last = owner"),
        ("class Box(list): last = 0\nrow = [Box()]", "row[0].last", "row[0] = Box(); row[0].last = owner"),
        ("flag = False", "flag", "globals()['flag'] = True"),
        ("box = collections.defaultdict(int, a=1)", "list(box)", "box.clear(); box[owner] = 1"),
        ("class Box: last = None", "Box.last", "Box.last = owner"),
        ("class Box: make = classmethod(id)", "vars(Box)['make'].__doc__", "vars(Box)['make'].__doc__ = owner"),
        ("class Box: __slots__ = ['last']\nbox = Box()", "getattr(box, 'last', 0)", "box.last = owner"),
        ("", "getattr(get_owner, 'last', 0)", "get_owner.last = owner"),
        ("memo = functools.lru_cache(lambda text: text)", "memo.cache_info().currsize", "memo(owner)"),
        ("box = collections.deque()", "list(box)", "box.append(owner)"),
        ("box = threading.local()", "getattr(box, 'last', 0)", "box.last = owner"),
        ("last = contextvars.ContextVar('last')", "last.get(0)", "last.set(owner)"),
        ("number = itertools.count().__next__", "number()", ""),
        ("box = io.StringIO()", "box.getvalue()", "box.write(owner)"),
        ("", "os.environ.get('LAST')", "os.environ['LAST'] = owner"),
        ("", "getattr(string, 'last', 0)", "string.last = owner"),
    ],
)
def test_no_trial_finds_what_another_left(setup, read, write):
    _, seen = played(setup, read, write)
    assert len(seen) == 1


@pytest.mark.parametrize(
    "generator",
    ["random", "random.Random(1)", "__import__('numpy').random", "__import__('numpy').random.default_rng()"],
)
def test_each_trial_draws_its_own_random_numbers(generator):
    _, seen = played(
        f"chance = {generator}", "str(chance.random()).translate(str.maketrans('0123456789', 'abcdefghij'))"
    )
    assert len(seen) == len(CASES)


class Holder:
    def __init__(self):
        self.a = 1


@pytest.mark.parametrize(
    "write",
    [
        "box['a'] = 2",
        "box['b'] = box.pop('a')",
        "del box['a']",
        "box.clear()",
        "box.popitem()",
        "box.setdefault('b')",
        "box.update(a=2)",
        "box |= {'a': 2}",
        "holder.a = 2",
        "global a; a = 2",
    ],
)
def test_a_write_to_one_dict_among_many_shows(write):
    namespace = {}
    exec(f"def change(box, holder): {write}", namespace)
    holders = [Holder() for _ in range(300)]
    for holder in holders[:100]:  # So that the interpreter specialises the code that writes.
        namespace["change"](vars(holder), holder)
    namespace["a"] = 1
    snapshot = Snapshot([*map(vars, holders), namespace])
    assert snapshot.still_holds()
    namespace["change"](vars(holders[200]), holders[200])
    assert not snapshot.still_holds()


def test_a_dict_that_is_put_back_as_it_was_holds():
    box = {"a": 1}
    snapshot = Snapshot([box])
    box["b"] = 2
    assert not snapshot.still_holds()
    del box["b"]
    assert snapshot.still_holds()
