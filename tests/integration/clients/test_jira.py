import asyncio
import html

import pytest

from devstack.standins.jira import tracker
from tests.fakes.faults import Match
from tidegate.clients.http import new_http_client
from tidegate.clients.jira import JiraClient
from tidegate.clients.jira.markup import to_wiki
from tidegate.core.errors import BadInput, OutcomeUnknown, Refused, SetupError, Unavailable
from tidegate.core.prose import Bullets, Code, Heading, Link, Listing, paragraph

both = pytest.mark.parametrize("jira", ["cloud", "datacenter"], indirect=True)
BODY = (paragraph("Renamed"),)


@pytest.fixture
async def connect(jira):
    async with new_http_client() as http:
        yield lambda **changes: JiraClient(jira.settings.model_copy(update=changes), http)


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
async def ticket(client):
    return await client.create_ticket("tg-1", "A rename", BODY)


@both
async def test_every_step_of_a_tickets_life_can_be_repeated(jira, client, ticket):
    assert "Task in DATA" in await client.check()
    assert await client.find_tickets("tg-1") == (ticket,)
    assert await client.find_tickets("tg-2") == ()
    for _ in range(2):
        await client.ensure_description(ticket.id, (paragraph("Dropped"),))
        await client.ensure_link(ticket.id, "https://example.com/" + "p" * 300, "t" * 300)
        await client.ensure_comment(ticket.id, "reminder-1", BODY)
        await client.ensure_comment(ticket.id, "reminder-10", BODY)
        assert (await client.ensure_closed(ticket.id)).done

    [stored] = jira.tickets()
    assert (stored.status, stored.description) == ("Done", "Dropped")
    assert (len(stored.links), len(stored.comments)) == (1, 2)
    assert len(jira.faults.requests(Match(method="PUT"))) == 1
    assert (await client.find_tickets("tg-1"))[0].done
    assert ticket.url == f"{jira.url}/browse/DATA-1"


@both
async def test_search_and_comments_are_read_past_the_first_page(jira, client, ticket):
    for _ in range(55):
        jira.tracker.create({"summary": "A copy", "labels": ["tg-1"]})
    issue = jira.tracker.issues[0]
    issue.comments = [tracker.Comment(id=str(n), body=issue.description) for n in range(55)]

    await client.ensure_comment(ticket.id, "end", BODY)
    await client.ensure_comment(ticket.id, "end", (paragraph("Merged"),))

    found = await client.find_tickets("tg-1")
    assert [each.key for each in found] == [f"DATA-{n}" for n in range(1, 57)]
    [comment] = jira.tickets()[0].comments[55:]
    assert comment.startswith("Merged")


async def test_overlapping_comments_converge_to_one(jira, client, ticket):
    jira.fail(method="POST", path="/comment", delay=0.1, times=3)
    await asyncio.gather(*(client.ensure_comment(ticket.id, "end", BODY) for _ in range(3)))
    assert len(jira.tickets()[0].comments) == 1


@both
async def test_a_copy_that_landed_late_goes_with_the_next_comment(jira, client, ticket):
    await client.ensure_comment(ticket.id, "reminder-1", BODY)
    comments = jira.tracker.issues[0].comments
    comments.append(comments[0].model_copy(update={"id": str(int(comments[0].id) + 1)}))
    await client.ensure_comment(ticket.id, "end", (paragraph("Merged"),))
    assert len(jira.tickets()[0].comments) == 2


async def test_somebody_elses_copy_of_our_comment_is_left_alone(jira, client, ticket):
    await client.ensure_comment(ticket.id, "end", BODY)
    jira.tracker.issues[0].comments[0].author = {"accountId": "analyst"}
    await client.ensure_comment(ticket.id, "end", (paragraph("Merged"),))
    assert [text.split()[0] for text in jira.tickets()[0].comments] == ["Renamed", "Merged"]


async def test_a_create_whose_answer_is_lost_is_not_sent_again(jira, client):
    jira.fail(method="POST", path="/issue", lose_reply=True)
    with pytest.raises(OutcomeUnknown):
        await client.create_ticket("tg-1", "A rename", BODY)
    assert len(await client.find_tickets("tg-1")) == 1


async def test_throttling_says_how_long_to_wait(jira, client):
    jira.fail(method="POST", status=429, retry_after=40)
    with pytest.raises(Unavailable) as caught:
        await client.create_ticket("tg-1", "A rename", BODY)
    assert (type(caught.value), caught.value.retry_after) == (Unavailable, 40)


@both
async def test_an_expired_token_never_reads_as_no_ticket(jira, client, ticket):
    jira.settings.token_file.write_text("expired")
    for call in (
        client.check(),
        client.find_tickets("tg-1"),
        client.ticket(ticket.id),
        client.create_ticket("tg-2", "A rename", BODY),
    ):
        with pytest.raises(SetupError, match="did not accept the token"):
            await call


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"project": "OPS"}, "no project OPS"),
        ({"issue_type": "Tsak"}, "Did you mean 'Task'"),
        ({"done_status": "Shipped"}, "`done_status`"),
        ({"deployment": "datacenter"}, "`deployment`"),
    ],
)
async def test_check_names_the_wrong_setting(connect, changes, message):
    with pytest.raises(SetupError, match=message):
        await connect(**changes).check()


async def test_check_names_a_required_field_that_we_cannot_fill(client, monkeypatch):
    monkeypatch.setattr("devstack.standins.jira.lookups._REQUIRED_FIELDS", ("summary", "team"))
    with pytest.raises(SetupError, match="requires Team"):
        await client.check()


async def test_the_configured_status_closes_the_ticket(jira, connect, ticket):
    with pytest.raises(Refused, match="no transition that takes DATA-1 to Shipped"):
        await connect(done_status="Shipped").ensure_closed(ticket.id)
    assert (await connect(done_status="In Progress").ensure_closed(ticket.id)).done
    assert jira.tickets()[0].status == "In Progress"


async def test_overlapping_closes_both_succeed(jira, client, ticket):
    jira.fail(method="POST", path="/transitions", delay=0.1, times=2)
    closed = await asyncio.gather(*(client.ensure_closed(ticket.id) for _ in range(2)))
    assert [each.done for each in closed] == [True, True]


@both
async def test_empty_and_oversized_text_is_made_to_fit(jira, client):
    empty = (Heading(""), paragraph("", Code(""), Link("", "")), Bullets(()), Listing(""))
    long = Bullets(tuple((Code(f"{n}.sql"), " [🌊]") for n in range(3000)))
    prose = (*empty, long, paragraph("The end"))
    ticket = await client.create_ticket("tg-1", "two\nlines " + "🌊" * 300, prose)
    for _ in range(2):
        await client.ensure_comment(ticket.id, "long", prose)

    [stored] = jira.tickets()
    assert stored.summary.startswith("two lines 🌊")
    assert "more items left out" in stored.description
    assert stored.description.endswith("The end")
    assert len(stored.comments) == 1


async def test_a_label_cannot_change_the_query(client):
    with pytest.raises(BadInput, match="label"):
        await client.find_tickets('x" OR labels = "y')


@pytest.mark.parametrize(
    "text", ["[~admin]", "{code}", "!a.png!", "*a* _b_ -c- +d+", "h1. a", "a\\\\b", "(x) :) &#91;"]
)
def test_wiki_markup_in_text_is_escaped_and_reads_the_same(text):
    written = to_wiki((paragraph(text),))
    assert html.unescape(written) == text
    assert not any(mark in written for mark in (*"[]{}!*_-+\\", "h1.", "(x)", ":)", ";)"))


def test_wiki_structure():
    prose = (
        Heading("Edits"),
        Bullets(((Code("order_id"), " in ", Link("a|b", "https://example.com/a]b")),)),
        Listing("x {noformat} y"),
    )
    assert to_wiki(prose) == (
        "h3. Edits\n\n* {{order_id}} in [a&#124;b|https://example.com/a%5Db]\n\n"
        "{noformat}\nx {\u200bnoformat} y\n{noformat}"
    )


@both
async def test_a_moved_ticket_is_found_and_a_deleted_one_is_gone(jira, client, ticket):
    jira.tracker.move_to_project(ticket.key, "OPS")
    assert (await client.present_state(ticket, "tg-1")).key == "OPS-1"

    jira.tracker.issue(ticket.id).deleted = True
    assert await client.present_state(ticket, "tg-1") is None


async def test_a_bad_token_does_not_make_a_ticket_look_deleted(jira, client, ticket):
    jira.settings.token_file.write_text("expired")
    with pytest.raises(SetupError, match="did not accept the token"):
        await client.present_state(ticket, "tg-1")


async def test_the_same_id_on_another_site_is_ours_only_with_our_label(client, ticket):
    elsewhere = ticket.replace(url="https://old.example/browse/DATA-1")
    assert await client.present_state(elsewhere, "tg-2") is None
    assert await client.present_state(elsewhere, "tg-1") == ticket


@both
async def test_a_lead_goes_above_the_description_once(jira, client, ticket):
    for _ in range(2):
        await client.ensure_lead(ticket.id, (paragraph("Wait"),))
    assert jira.tickets()[0].description.split() == ["Wait", "Renamed"]

    await client.ensure_description(ticket.id, (paragraph("x" * 30_000),))
    await client.ensure_lead(ticket.id, (paragraph("y" * 5_000),))
    assert set(jira.tickets()[0].description) == {"y"}
