"""Which reviews, merges and transitions answer the current plan."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from activities.approvals import ApprovalActivities, ApprovalSources
from tidegate.config import Settings
from tidegate.core.errors import Refused, Unavailable
from tidegate.runs.approval import approval_request_of, why_unbound
from tidegate.runs.external_approvals import merge_actions, review_actions, withdrawals
from tidegate.runs.forge import ApprovingReview, PullRequest
from tidegate.runs.messages import Message
from tidegate.runs.repo_change import RepoAnalysisSummary, RepoChange

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
MINUTE = timedelta(minutes=1)
EDITS = RepoAnalysisSummary(
    base="main", commit="base", examination="e", files_to_patch=1, files_for_people=0, offer="one"
)
PULL = PullRequest(number=1, url="https://forge.example/1", state="open")
OPEN = RepoChange(
    repository="a/b", branch="fix", latest=EDITS, offered=EDITS, head="ours", pull_request=PULL
)
MERGED = OPEN.replace(
    pull_request=PULL.replace(state="merged", head="ours", merged_by="grace", merged_at=NOON)
)
REVIEW = ApprovingReview(id=7, account="ada", commit="ours", at=NOON, may_write=True)


def asked(digest, proposal=OPEN, *, after=None, at=NOON):
    run = SimpleNamespace(plan=SimpleNamespace(digest=digest), proposals=[proposal], question=after)
    return approval_request_of(run, at)


@pytest.mark.parametrize(
    ("proposal", "review", "counts"),
    [
        (OPEN, REVIEW, True),
        (MERGED, REVIEW, True),
        (OPEN.replace(head="newer"), REVIEW, False),
        (OPEN.replace(latest=EDITS.replace(offer="yet to be pushed")), REVIEW, False),
        (OPEN.replace(taken_over=True, their_head="theirs"), REVIEW, False),
        (OPEN.replace(taken_over=True, their_head="x"), REVIEW.replace(commit="x"), False),
        (OPEN.replace(pull_request=PULL.replace(state="closed")), REVIEW, False),
    ],
)
def test_a_review_counts_only_on_the_head_that_holds_the_plans_edits(proposal, review, counts):
    [action] = review_actions("gitea", asked("first", proposal), proposal, [review])
    assert (action.objection is None) == counts


def test_an_action_that_cannot_count_says_why_and_still_may_once_that_is_mended():
    first = asked("first")
    [review] = review_actions("gitea", first, OPEN, [REVIEW])
    [readers] = review_actions("gitea", first, OPEN, [REVIEW.replace(may_write=False)])
    unlisted = review.as_answer(first, None)
    later = asked("second", after=first, at=NOON + MINUTE)

    assert "[identities.gitea]" in unlisted.refusal
    assert "may write to a/b" in readers.as_answer(first, "ada").refusal
    assert "before the plan changed" in review.as_answer(later, "ada").refusal
    assert review.answers(first.replace(heard=(unlisted.message.id,)))
    assert review.as_answer(first, "ada").refusal is None


def test_a_review_is_withdrawn_only_when_the_forge_drops_it_from_an_open_pull_request():
    [review] = review_actions("gitea", asked("first"), OPEN, [REVIEW])
    given = [review.as_answer(asked("first"), "ada").message, Message(id="typed")]

    assert [each.message for each in withdrawals(OPEN, given, [])] == given[:1]
    assert withdrawals(OPEN.replace(head="rebuilt"), given, [REVIEW]) == []
    assert withdrawals(MERGED, given, []) == []
    assert withdrawals(OPEN.replace(pull_request=None), given, []) == []


@pytest.mark.parametrize(
    ("action", "must"), [("waive", True), ("override", True), ("reject", False)]
)
def test_a_waiver_and_an_override_must_name_a_plan(action, must):
    run = SimpleNamespace(plan=SimpleNamespace(digest="a" * 64))
    assert bool(why_unbound(run, action, Message())) == must
    assert why_unbound(run, action, Message(plan_digest="a" * 12)) is None


def test_what_was_done_before_a_plan_or_was_judged_already_does_not_answer_it():
    first = asked("first", at=NOON + MINUTE)
    for deed in (*review_actions("gitea", first, OPEN, [REVIEW]), *merge_actions("gitea", MERGED)):
        second = asked("second", after=first, at=NOON + MINUTE)
        assert deed.answers(first)
        assert not deed.answers(second)
        assert not deed.answers(asked("first", after=second, at=NOON + MINUTE))
        later = deed._replace(at=NOON + 2 * MINUTE)
        assert later.answers(asked("second", after=second, at=NOON + 3 * MINUTE))
        assert not later.answers(asked("second", after=first.replace(heard=(deed.id,))))


@pytest.mark.parametrize(
    ("policy", "heard"),
    [
        ({}, {"ada", "grace"}),
        ({"accept_reviews": False}, {"grace"}),
        ({"accept_merges": False}, {"ada"}),
    ],
)
async def test_policy_turns_reviews_and_merges_off_separately(policy, heard):
    async def approving_reviews(number):
        return [REVIEW]

    settings = Settings(
        approval=policy,
        identities={"gitea": {"ada": "ada", "grace": "grace"}},
        repositories=[{"name": "a/b", "url": "https://forge.example"}],
    )
    forge = SimpleNamespace(approving_reviews=approving_reviews)
    resources = SimpleNamespace(settings=settings, datahub=None, forge=lambda name: forge)
    sources = ApprovalSources(question=asked("first"), proposals=(MERGED,), ticket=None)

    answers = await ApprovalActivities(resources).collect_external_approvals(sources)

    counted = {each.message.principal for each in answers if not each.refusal}
    assert counted == {f"urn:li:corpuser:{name}" for name in heard}
    assert [key for each in answers for key in policy if key in (each.refusal or "")] == [*policy]


async def heard_despite(error, reviewers, repo=OPEN):
    """Only ada is listed, and the forge raises `error` when asked for anybody else's address."""

    async def approving_reviews(number):
        return [REVIEW.replace(id=n, account=name) for n, name in enumerate(reviewers)]

    async def verified_email(account):
        raise error

    settings = Settings(
        identities={"gitea": {"ada": "ada"}},
        repositories=[{"name": "a/b", "url": "https://forge.example"}],
    )
    forge = SimpleNamespace(approving_reviews=approving_reviews, verified_email=verified_email)
    resources = SimpleNamespace(settings=settings, datahub=None, forge=lambda name: forge)
    sources = ApprovalSources(question=asked("first"), proposals=(repo,), ticket=None)
    answers = await ApprovalActivities(resources).collect_external_approvals(sources)
    return [each.message.principal for each in answers]


@pytest.mark.parametrize("error", [Refused("400"), Unavailable("500")])
async def test_an_account_that_cannot_be_looked_up_keeps_nobody_else_from_being_heard(error):
    assert await heard_despite(error, ["bo", "ada", "cy"]) == ["urn:li:corpuser:ada"]


@pytest.mark.parametrize(("reviewers", "repo"), [(["bo"], OPEN), (["ada"], MERGED)])
async def test_an_outage_is_retried_if_it_hides_a_merge_or_every_answer(reviewers, repo):
    with pytest.raises(Unavailable):
        await heard_despite(Unavailable("500"), reviewers, repo)
