"""A waiting run whose facts change asks for approval again."""

REMOVED = "The term Revenue was removed from amount."


def test_a_removed_term_voids_the_approval_and_every_place_says_so(world):
    repository = world.repository()
    world.datahub.label(world.urn, "amount_eur", world.datahub.term("Revenue"))
    first = world.drift()
    assert world.decide("approve")["accepted"]
    world.datahub.label(world.urn, "amount_eur")
    reason = "Revenue was removed from amount"

    run = world.awaiting(reason)

    assert (run["approval"], run["facts_changed"]) == (
        None,
        REMOVED.replace("amount", "amount_eur"),
    )
    assert reason in world.gitea.pull_requests(repository)[0]["body"]
    assert reason in str(world.jira.tickets()[0].description)
    assert not world.decide("approve", "--plan", first["plan_digest"])["accepted"]
    assert world.decide("approve")["accepted"]
    world.gitea.merge(repository, 1)
    assert world.ended()["state"] == "completed"
    entries = world.tidegate("audit", "export", world.run_id).json["entries"]
    told = [each for each in entries if each["event"] in ("facts_changed", "approval_voided")]
    assert [each["event"] for each in told] == ["facts_changed", "approval_voided"]
    assert reason in str(told[0])


def test_an_approval_of_facts_that_have_since_changed_releases_nothing(world):
    world.repository({"all.sql": f"select * from raw.{world.name}\n"})
    world.datahub.label(world.urn, "amount", world.datahub.term("Revenue"))
    world.change("--rename", "amount:amount_eur")
    world.datahub.label(world.urn, "amount")
    world.decide("approve")

    run = world.awaiting(REMOVED)

    assert (run["approval"], run["pull_requests"], world.tagged) == (None, [], False)
    assert world.decide("approve")["accepted"]
    assert world.awaiting("the merge of")["facts_changed"] is None
