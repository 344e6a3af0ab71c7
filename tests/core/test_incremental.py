"""The incremental core, on a toy problem: teams and the salaries of their members."""

import pytest

from ferrule.incremental import Index, Output, Table, Tally, World, derived, for_each

team_of = Table()
salary_of = Table()
runs = []


@derived
def band(world, person):
    runs.append(("band", person))
    return (salary_of.get(world, person) or 0) // 100


members = Index()


@for_each(team_of)
def _join(world, person):
    yield members.entry(team_of.require(world, person), person)


initials = Tally()


@initials.over(members)
def _initial(team, person):
    return [(team, person[0])]


totals = Output()


@for_each(members)
def _total(world, team):
    runs.append(("total", team))
    yield totals.entry(team, sum(band(world, person) for person in members.get(world, team)))


@pytest.fixture
def world():
    world = World()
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


def test_work_stops_where_a_value_comes_out_equal(world):
    world.put(salary_of, "ada", 150)
    assert world.commit()[totals] == {}
    assert runs == [("band", "ada")]


def test_a_read_of_a_missing_key_is_tracked(world):
    world.put(salary_of, "cy", 400)
    assert world.commit()[totals] == {"blue": 4}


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


def test_reading_an_index_before_its_writer_is_an_error():
    source, index = Table(), Index()

    @for_each(source)
    def too_early(world, key):
        index.get(world, key)
        return ()

    @for_each(source)
    def writer(_, key):
        yield index.entry(key, 1)

    world = World()
    world.put(source, "key", 1)
    with pytest.raises(RuntimeError, match="too_early"):
        world.commit()
