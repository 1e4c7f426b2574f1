"""When a repository gets another pull request."""

from tidegate.runs.follow_ups import begun_again, needs_another_pull_request
from tidegate.runs.forge import PullRequest
from tidegate.runs.repo_change import AnalysisBasis, PollResult, RepoAnalysisSummary, RepoChange


def analysis(commit="base", offer="edits", changes="a:b", lost=None):
    return RepoAnalysisSummary(
        base="main",
        commit=commit,
        examination="",
        files_to_patch=int(bool(offer)),
        files_for_people=0,
        offer=offer,
        basis=AnalysisBasis(repository_id=1, wanted_base="main", changes=changes, lost_commit=lost),
    )


PULL = PullRequest(number=1, url="", state="open")
OPEN = RepoChange(repository="a/b", branch="ours", latest=analysis(), pull_request=PULL).with_push(
    "head"
)


def merged(repo=OPEN, head="head", landed="unchanged"):
    pull = PULL.replace(state="merged", head=head, merge_commit="merge")
    return repo.replace(pull_request=pull, landed=landed)


def is_followed_up(repo, *analyses):
    for each in analyses:
        repo = repo.with_analysis(each)
    return needs_another_pull_request(repo, after_merge=True)


def test_the_same_edits_are_pushed_again_only_if_their_base_is_lost():
    assert not OPEN.with_analysis(analysis("later")).needs_push
    rewritten = OPEN.with_analysis(analysis("other", lost="base"))
    assert (rewritten.needs_push, rewritten.with_push("new").needs_push) == (True, False)


def test_a_push_whose_answer_was_lost_is_not_taken_for_a_persons():
    seen = OPEN.with_poll(PollResult(base_commit="base", branch_head="new", our_head="new"))
    assert (seen.taken_over, seen.needs_push) == (False, True)


def test_a_second_revert_is_an_answer_until_the_schema_moves_again():
    assert is_followed_up(merged(), analysis("reverted"))
    assert not needs_another_pull_request(merged(), after_merge=False)
    second = merged(begun_again(merged(), approved=True).with_push("head"))
    assert [each.branch for each in second.history] == ["ours", "ours-pr2"]
    assert not is_followed_up(second, analysis("reverted again"))
    assert is_followed_up(second, analysis("merge", "other edits", "a:c"))


def test_what_a_person_left_out_of_a_merge_is_not_offered_again():
    edited = merged(head="theirs", landed="edited")
    assert not is_followed_up(edited, analysis("merge", "the rest"), analysis("later", "the rest"))
    assert not is_followed_up(edited, analysis("merge"))
    assert is_followed_up(edited, analysis("reverted"))
    assert is_followed_up(edited, analysis("merge", None), analysis("later", "a new file"))
    assert is_followed_up(edited, analysis("merge", "other edits", "a:c"))


def test_only_a_pull_request_that_people_closed_is_declined():
    closed = OPEN.replace(pull_request=PULL.replace(state="closed"))
    assert (closed.declined, is_followed_up(closed)) == (True, False)
    poll = PollResult(
        base="trunk", base_commit="base", pull_request=closed.pull_request, pull_request_base="main"
    )
    orphaned = OPEN.with_poll(poll)
    assert (orphaned.declined, is_followed_up(orphaned)) == (False, True)
