"""The incremental core, on a toy problem: teams and the salaries of their members."""

import threading
import weakref

import pytest

from ferrule.incremental import (
    Index,
    Output,
    Pipeline,
    PipelineError,
    Table,
    Tally,
    World,
    derived,
    evict_when_stale,
    for_each,
)

team_of = Table("team_of")
salary_of = Table("salary_of")
runs = []


@derived
def band(world, person):
    runs.append(("band", person))
    return (salary_of.get(world, person) or 0) // 100


members = Index("members")


@for_each(team_of, writes=[members])
def _join(world, person):
    yield members.entry(team_of.require(world, person), person)


initials = Tally("initials")


@initials.over(members)
def _initial(team, person):
    return [(team, person[0])]


totals = Output("totals")


@for_each(members, writes=[totals])
def _total(world, team):
    runs.append(("total", team))
    yield totals.entry(team, sum(band(world, person) for person in members.get(world, team)))


@pytest.fixture
def world():
    world = World(Pipeline(band, _join, _initial, _total))
    for person, team, salary in [("ada", "red", 100), ("bob", "red", 200), ("cy", "blue", None)]:
        world.put(team_of, person, team)
        world.put(salary_of, person, salary)
    assert world.commit()[totals] == {"red": 3, "blue": 0}
    runs.clear()
    return world


def test_a_tally_follows_its_index_and_keeps_nothing_of_what_left(world):
    world.put(team_of, "ann", "red")
    world.put(team_of, "cy", "red")
    world.put(team_of, "bob", None)
    world.commit()
    assert {team: dict(of) for team, of in initials.counts(world).items()} == {
        "red": {"a": 2, "c": 1}
    }


def test_a_write_reruns_only_its_readers(world):
    world.put(salary_of, "ada", 500)
    assert world.commit()[totals] == {"red": 7}
    assert runs == [("band", "ada"), ("total", "red")]


def test_work_done_in_parts_is_done_once_and_takes_in_later_writes(world):
    for person in ("ada", "bob", "cy"):
        world.put(salary_of, person, 900)
    assert not world.advance(2)
    assert len(runs) == 2
    world.put(team_of, "dee", "green")
    while not world.advance(1):
        pass
    assert world.commit()[totals] == {"red": 18, "blue": 9, "green": 0}
    assert len(runs) == len(set(runs)) == 7


def test_a_write_beside_a_running_function_is_seen_by_its_writer_at_once_and_by_others_later():
    has_read, may_go_on, seen = threading.Event(), threading.Event(), []

    @for_each(team_of, writes=[totals])
    def slow(world, person):
        first = salary_of.get(world, person)
        has_read.set()
        assert may_go_on.wait(60)
        seen.append((first, salary_of.get(world, person)))
        yield totals.entry(person, first)

    world = World(Pipeline(slow))
    world.put(team_of, "ada", "red")
    world.put(salary_of, "ada", 1)
    computing = threading.Thread(target=world.advance)
    computing.start()
    assert has_read.wait(60)
    with world.shared():
        world.put(salary_of, "ada", 2)
        assert [salary_of.get(world, "ada"), team_of.get(world, "ada")] == [2, "red"]
        assert salary_of.get(world, "nobody") is None
        may_go_on.set()
        computing.join()
    assert world.commit()[totals] == {"ada": 2}
    assert seen == [(1, 1), (2, 2)]


def test_a_stale_value_that_is_evicted_is_computed_again_only_if_it_is_still_read():
    @evict_when_stale
    @derived
    def pay(world, person):
        runs.append(person)
        return salary_of.get(world, person)

    @for_each(members, writes=[totals])
    def total(world, team):
        yield totals.entry(team, sum(pay(world, person) for person in members.get(world, team)))

    world = World(Pipeline(pay, _join, total))
    for person in ("ada", "bob"):
        world.put(team_of, person, "red")
        world.put(salary_of, person, 1)
    assert world.commit()[totals] == {"red": 2}
    runs.clear()
    world.put(team_of, "bob", None)
    for salary in (5, 6):
        world.put(salary_of, "ada", salary)
        world.put(salary_of, "bob", None)
        assert world.commit()[totals] == {"red": salary}
    assert runs == ["ada", "ada"]
    world.put(team_of, "ada", None)
    world.put(salary_of, "ada", None)
    world.commit()
    assert len(world) == 0


def test_work_stops_where_a_value_comes_out_equal(world):
    world.put(salary_of, "ada", 150)
    assert world.commit()[totals] == {}
    assert runs == [("band", "ada")]


def test_a_read_of_a_missing_key_is_tracked(world):
    world.put(salary_of, "cy", 400)
    assert world.commit()[totals] == {"blue": 4}


def test_a_rule_that_yields_nothing_from_its_own_key_takes_no_cell_and_still_sees_an_edit():
    @for_each(salary_of, writes=[totals])
    def high(world, person):
        if (salary := salary_of.require(world, person)) > 100:
            yield totals.entry(person, salary)

    world = World(Pipeline(high))
    for salary, changes, cells in [(1, {}, 1), (200, {"ada": 200}, 3), (2, {"ada": None}, 1)]:
        world.put(salary_of, "ada", salary)
        assert world.commit()[totals] == changes
        assert len(world) == cells


def test_a_missing_key_takes_no_cell_if_it_is_the_readers_own(world):
    size = len(world)
    world.put(salary_of, "cy", 400)
    world.put(salary_of, "stranger", 400)
    assert world.commit()[totals] == {"blue": 4}
    assert runs == [("band", "cy"), ("total", "blue")]
    assert len(world) == size + 2


def test_a_value_that_changes_readers_is_not_computed_again(world):
    world.put(team_of, "cy", "red")
    assert world.commit()[totals] == {"blue": None}
    assert runs == [("total", "red")]


def test_nothing_is_kept_once_nothing_reads_it(world):
    band(world, "stranger")
    for person in ("ada", "bob", "cy"):
        world.put(team_of, person, None)
        world.put(salary_of, person, None)
    assert world.commit()[totals] == {"red": None, "blue": None}
    assert len(world) == 0


def test_a_rule_before_the_writer_of_its_source_fails_without_any_data():
    with pytest.raises(PipelineError, match=r"_total reads Index members.* after .*_join"):
        Pipeline(band, _total, _join)


def test_reading_an_index_before_its_writer_is_an_error():
    source, index = Table("source"), Index("index")

    @for_each(source, writes=[])
    def too_early(world, key):
        index.get(world, "a key that nothing writes")
        return ()

    @for_each(source, writes=[index])
    def writer(_, key):
        yield index.entry(key, 1)

    world = World(Pipeline(too_early, writer))
    world.put(source, "key", 1)
    with pytest.raises(PipelineError, match="too_early"):
        world.commit()


def test_code_that_survives_a_bad_object_cannot_swallow_a_wrong_order():
    assert not issubclass(PipelineError, Exception)


def test_a_derived_value_must_be_in_the_pipeline():
    world = World(Pipeline(_join, _total))
    world.put(team_of, "ada", "red")
    with pytest.raises(PipelineError, match="band, which no step of the pipeline writes"):
        world.commit()


def test_a_rule_may_write_only_what_it_declares():
    @for_each(team_of, writes=[])
    def undeclared(_, person):
        yield members.entry("red", person)

    world = World(Pipeline(undeclared))
    world.put(team_of, "ada", "red")
    with pytest.raises(PipelineError, match="undeclared yields to Index members"):
        world.commit()


def test_readers_of_an_empty_group_share_one_read_and_still_see_it_fill():
    bonuses, paid = Index("bonuses", sparse_by=len), Output("paid")

    @for_each(salary_of, writes=[bonuses])
    def award(world, person):
        yield bonuses.entry(person, salary_of.require(world, person))

    @for_each(team_of, writes=[paid])
    def pay(world, person):
        yield paid.entry(person, sum(bonuses.get(world, person)))

    world = World(Pipeline(award, pay))
    for person in ("ada", "bob", "eve"):
        world.put(team_of, person, "red")
    assert world.commit()[paid] == {"ada": 0, "bob": 0, "eve": 0}
    assert len(world) == 3 * 3 + 1  # a table's, a rule's and an output's cell each, and the group
    world.put(salary_of, "bob", 5)
    assert world.commit()[paid] == {"bob": 5}
    world.put(salary_of, "bob", None)
    assert world.commit()[paid] == {"bob": 0}


@pytest.mark.parametrize("member", [None, 0, (), ("a", "b")])
def test_any_hashable_value_can_be_a_keys_only_member(member):
    index = Index("index")

    @for_each(team_of, writes=[index])
    def add(world, person):
        yield index.entry("key", member)

    world = World(Pipeline(add))
    for person, team, expected in [
        ("ada", "red", [member]),
        ("bob", "red", [member]),
        ("ada", None, [member]),
        ("bob", None, []),
    ]:
        world.put(team_of, person, team)
        world.commit()
        assert list(index.get(world, "key")) == expected


def test_a_world_that_is_dropped_frees_its_values():
    class Team:
        pass

    world, team = World(Pipeline(band, _join, _total)), Team()
    world.put(team_of, "ada", team)
    world.commit()
    remains = weakref.ref(team)
    runs.clear()
    del world, team
    assert remains() is None
