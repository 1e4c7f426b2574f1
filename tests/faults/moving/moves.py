"""What can happen to the world. A move says what it did, or returns None if it cannot happen."""

from tests.faults.moving.readers import QUERIES, query
from tests.faults.moving.table import COLUMNS, FIRST, NEWCOMER, SUCCESSOR, suffix_of

MOVES = {}
WEIGHTS = {}


def move(weight):
    def register(function):
        name = function.__name__.replace("_", "-")
        MOVES[name], WEIGHTS[name] = function, weight
        return function

    return register


def _in_a_repository(function):
    def in_one(world, chance):
        repository = chance.choice(world.in_use or [None])
        done = repository and function(world, repository, chance)
        return f"{repository.label}: {done}" if done else None

    in_one.__name__ = function.__name__
    return in_one


def _changeable(world):
    if suffix_of(world.schema):  # its columns are then a matter for the new table's runs
        return []
    return [column for column in world.schema if COLUMNS[column].later_names]


def _renamed(world, chance, how_many):
    """A column that has been renamed before is the likeliest."""
    columns = _changeable(world)
    columns.sort(key=lambda column: chance.random() - (world.schema[column] != column) / 2)
    unused = {c: [n for n in COLUMNS[c].later_names if n not in world.used_names] for c in columns}
    new = [(c, chance.choice([names[0], *names])) for c, names in unused.items() if names]
    pairs = [f"{world.schema[column]}:{name}" for column, name in new[:how_many]]
    if len(pairs) < how_many:
        return []
    world.alter(world.schema | dict(new[:how_many]))
    return pairs


def _noticed(world, chance, done):
    """Somebody may run `drift` at once, or only when the open run has ended."""
    if done and chance.random() < 0.5:
        world.wishes.append(("drift",))
    return done or None


@move(14)
def rename(world, chance):
    return _noticed(world, chance, ", ".join(_renamed(world, chance, chance.choice([1, 1, 2]))))


@move(4)
def partial_flags(world, chance):
    if not (pairs := _renamed(world, chance, 2)):
        return None
    world.wishes.append(("drift", "--rename", pairs[0]))
    return ", ".join(pairs)


@move(4)
def drop(world, chance):
    if len(columns := _changeable(world)) < 3:
        return None
    gone = chance.choice(columns)
    name = world.schema[gone]
    world.alter({column: each for column, each in world.schema.items() if column != gone})
    return _noticed(world, chance, name)


@move(4)
def drop_and_fill(world, chance):
    """Somebody then gives the column a value, on the open run or on the one that this starts."""
    if world.oracle.filled or len(columns := _changeable(world)) < 3:
        return None
    gone = chance.choice(columns)
    name, value = world.schema[gone], chance.choice([None, COLUMNS[gone].values[-1]])
    world.alter({column: each for column, each in world.schema.items() if column != gone})
    world.oracle.filled = ((gone, value),)
    sql = "NULL" if value is None else repr(value)
    world.wishes.append(("drift", "--drop", name, "--fill", f"{name}:{sql}", "--as", "dev"))
    return f"{name}, filled with {sql}"


@move(4)
def widen(world, chance):
    if world.widened or suffix_of(world.schema):
        return None
    world.widen("id", "bigint")
    return _noticed(world, chance, "id to bigint")


@move(2)
def replace_column(world, chance):
    alike = [each for each in _changeable(world) if COLUMNS[each].type == COLUMNS[NEWCOMER].type]
    if NEWCOMER in world.used_names or not alike:
        return None
    gone = chance.choice(alike)
    done = f"{world.schema[gone]} by {NEWCOMER}"
    world.alter(dict((NEWCOMER,) * 2 if e[0] == gone else e for e in world.schema.items()))
    return _noticed(world, chance, done)


@move(0)
def supersede(world, chance):
    """No schema shows it, so people say it whenever they run `drift`."""
    world.alter(world.schema | {SUCCESSOR: SUCCESSOR})
    world.known_flags = ("--supersede", f"amount:{SUCCESSOR}")
    return f"amount by {SUCCESSOR}"


@move(0)
def drop_superseded(world, chance):
    """The old values are copied over first."""
    if SUCCESSOR not in world.schema:
        return None
    others = {c: name for c, name in world.schema.items() if c not in ("amount", SUCCESSOR)}
    world.alter(others | {"amount": SUCCESSOR})
    return _noticed(world, chance, "amount")


@move(4)
def move_table(world, chance):
    if suffix_of(world.schema):
        return None
    world.move_table("_new")
    if chance.random() < 0.3:
        world.wishes.append(("drift", "--move", f"{world.table}_new"))
    return _noticed(world, chance, f"to {world.table}_new")


@move(9)
def revert_schema(world, chance):
    if len(world.schemas) < 2:
        return None
    world.revert()
    return _noticed(world, chance, f"back to {', '.join(world.schema.values())}")


@move(7)
@_in_a_repository
def new_reader(world, repository, chance):
    """Written for today's schema, or on a branch from before any change."""
    folder, schema = f"new{len(world.oracle.readers)}", chance.choice([FIRST, dict(world.schema)])
    readers = [query(folder, kind, world.table, schema) for kind in QUERIES]
    reader = chance.choice([each for each in readers if each.fits(schema)])
    repository.commit(world.oracle.learn([reader]))
    return f"{reader.path}, for the {'first' if schema == FIRST else 'present'} schema"


@move(3)
@_in_a_repository
def unrelated_commit(world, repository, chance):
    repository.commit({"NOTES.md": f"Note {len(world.history)}.\n"})
    return "NOTES.md"


@move(5)
@_in_a_repository
def own_fix(world, repository, chance):
    wrong = sorted(world.oracle.wrong_files(world.schema, repository.files))
    readers = [each for each in map(world.oracle.readers.get, wrong) if not each.upstream]
    if not (fixable := [each for each in readers if each.fits(world.schema)]):
        return None
    chosen = chance.choice([fixable, [chance.choice(fixable)]])
    repository.commit({each.path: each.sql(world.schema) for each in chosen})
    return ", ".join(each.path for each in chosen)


@move(7)
@_in_a_repository
def force_push(world, repository, chance):
    if chance.random() < 0.5 and repository.drop_last_commit():
        return "without the last commit"
    spare = [path for path in sorted(repository.files) if "view" not in path]
    if len(spare) < 2:
        return None
    path = "passwords.txt" if "passwords.txt" in spare else chance.choice(spare)
    repository.commit({path: None}, amend=True)
    return f"without {path}"


@move(7)
def revert_merge(world, chance):
    for repository in world.in_use:
        earlier, now = repository.before_merge, repository.files
        if files := {path: text for path, text in earlier.items() if now.get(path, text) != text}:
            repository.commit(files)
            return f"{repository.label}: {', '.join(files)}"
    return None


@move(4)
@_in_a_repository
def rename_base(world, repository, chance):
    repository.rename_base(f"trunk{len(world.history)}")
    return f"to {repository.base}" + ", configured" * ("branch" in world.configured[repository])


@move(4)
@_in_a_repository
def rename_repository(world, repository, chance):
    repository.rename(f"{repository.name.partition('/')[2]}x")
    return "renamed"


@move(4)
@_in_a_repository
def delete_repository(world, repository, chance):
    repository.delete()
    return "deleted"


@move(4)
@_in_a_repository
def protect_branches(world, repository, chance):
    if repository.is_protected:
        return None
    repository.protect(refuse_pushes=chance.random() < 0.3)
    return "against every push" if repository.refuses_pushes else "against force-pushes"


def _open_ticket(world):
    return next((e.key for e in world.company.jira.tickets() if e.status != "Done"), None)


@move(4)
def delete_ticket(world, chance):
    if key := _open_ticket(world):
        world.company.jira.tracker.issue(key).deleted = True
    return key


@move(4)
def lock_ticket(world, chance):
    if key := _open_ticket(world):
        world.company.jira.tracker.issue(key).locked = True
    return key


@move(4)
def reconfigure(world, chance):
    if len(world.in_use) > 1:
        del world.configured[repository := chance.choice(world.in_use)]
        done = f"without {repository.label}"
    else:
        done = f"with {world.add_repository(chance).label}"
    world.restart_worker()
    world.wishes.append(("retry",))
    return done


@move(4)
def lose_store(world, chance):
    world.restart_worker(without_store=True)
    return "the worker starts with an empty one"


COMMANDS = {"cancel": 5, "retry": 4}
"""Moves that people make themselves, by weight."""
