"""Six runs that one installation starts and parks, and another finishes."""

from collections import Counter

from tests.support.world import BEFORE, RENAMED

DRIFTS = ("waiting", "approved", "signalled")
"""One still needs its approval, one has it, and one gets it while no worker runs."""
NAMES = (*DRIFTS, "change", "finops", "incident")
RECEIPT_TOKEN = "token-of-the-erp"


class OpenRuns:
    """Gives each run a table of its own, and a repository if it edits code.

    Every command is that of the installation which is passed in. Only the waiting between
    commands uses the `world`, since a process for each look would be slow.
    """

    def __init__(self, world, shop, slack, teams):
        self.world, self.shop, self.slack, self.teams = world, shop, slack, teams
        self.ids, self.urns, self.repositories = {}, {"incident": world.urn}, {}
        for name in DRIFTS:
            self._add_table(name, {"report.sql": self.report(name)})
            self._ingest(name, RENAMED)
        view = f"create view raw.{self.table('change')} as\nselect {', '.join(BEFORE)} from feed;\n"
        self._add_table("change", {"view.sql": view, "report.sql": self.report("change")})
        model = f"models/{self.table('finops')}.sql"
        self._add_table("finops", {"dbt_project.yml": "name: shop\n", model: "select 1 as id\n"})
        world.datahub.usage(self.urns["finops"], range(4))
        self.deferred_job = shop.job("deferred", receipt_token_env="RECEIPT_TOKEN")
        self.held_job = shop.job("held", requires_approval=True)

        world.monkeypatch.setenv("RECEIPT_TOKEN", RECEIPT_TOKEN)
        world.monkeypatch.setenv("JIRA_TOKEN", world.jira.token)
        world.config["timing"] |= {"poll": "2s", "poll_max": "3s", "notice": "60s"}
        world.config |= {
            "slack": slack.config,
            "teams": {},
            "finops": {"window": "2d", "minimum_age": "2d"},
            "incidents": {"receipt_wait": "1h"},
            "schedules": dict.fromkeys(("review", "sweep", "scan"), "off"),
        }
        world.save_config()

    def table(self, name):
        return f"{self.world.name}_{name}"

    def report(self, name):
        return f"select id, amount\nfrom raw.{self.table(name)}\nwhere amount > 0\n"

    def park(self, installation):
        """Start every run, and take it to the point at which the worker is to be replaced."""

        def start(name, *command):
            self.ids[name] = installation.tidegate(*command)["run_id"]

        rename = ("--rename", "amount:amount_eur", "--as", "asker")
        if (installation.source / "tidegate/change/direct").exists():  # 0.1.0 has no strategies
            rename += ("--strategy", "staged")
        start("change", "change", self.urns["change"], *rename)
        for name in DRIFTS:
            start(name, "drift", self.urns[name])
        self.shop.orders.defer = True
        start("incident", "incident", self.urns["incident"], "--id", "INC-7")

        self._approve(installation, "change", "approval of the expand")
        self._merge("change")
        self._approve(installation, "approved")
        self._await("change", "to show the new columns")
        self._ingest("change", BEFORE | {"amount_eur": "numeric"})
        self._approve(installation, "change", "approval of the migrate")

        self._await("waiting", "approval")
        self._await("signalled", "approval")
        self._await("approved", "the merge of")
        self._await("change", "the merge of")
        self._await("incident", "approval of 1 control and 1 final receipt")
        # This one comes last, so that its notice is still running when the worker stops.
        start("finops", "finops", "retire", self.urns["finops"])
        self._approve(installation, "finops")
        self._await("finops", "the notice period")

    def finish(self, installation):
        """Do what each parked run still needs of people, and wait for all to end."""
        self._merge("change")
        self._merge("approved")
        self._approve(installation, "waiting")
        self._merge("waiting")
        self._merge("signalled")

        self.shop.orders.defer = False
        self._approve(installation, "incident")
        outcome = ("--status", "succeeded", "--id", "late")
        installation.tidegate("receipt", self.ids["incident"], self.deferred_job, *outcome)

        self._merge("finops")
        self._approve(installation, "change", "approval of the contract")
        self._merge("change")
        self._await("change", "the old columns gone")
        self._ingest("change", RENAMED)
        for run_id in self.ids.values():
            self.world.ended(run_id)

    def effects(self, name):
        """Count what one run has left in each service."""
        run = self.world.show(self.ids[name])
        counts = self._in_gitea(name) + self._in_datahub(name)
        return dict(counts + self._in_jira(run) + self._in_chat(run))

    def _in_gitea(self, name):
        if not (repository := self.repositories.get(name)):
            return Counter()
        gitea = self.world.gitea
        pulls = gitea.pull_requests(repository)
        commits = gitea.call("GET", f"/repos/{repository}/commits", params={"limit": 50}).json()
        counts = Counter(f"{state} pull requests" for state in self.world.pull_states(repository))
        # All but the first commit and the merges are tidegate's.
        counts["commits"] = sum(len(commit["parents"] or ()) == 1 for commit in commits)
        counts["pull request comments"] = sum(pull["comments"] for pull in pulls)
        heads = {"main", *(pull["head"]["label"] for pull in pulls)}
        counts["stray branches"] = len(gitea.branches(repository).keys() - heads)
        return counts

    def _in_datahub(self, name):
        datahub, urn = self.world.datahub, self.urns[name]
        counts = Counter(documents=len(datahub.incoming(urn, "RelatedAsset")))
        for incident in datahub.incoming(urn, "IncidentOn"):
            state = datahub.aspect(incident, "incidentInfo")["status"]["state"]
            counts[f"{state.lower()} incidents"] += 1
        counts["deprecations"] = datahub.version(urn, "deprecation") or 0
        counts["tags"] = len(datahub.tags(urn))
        return counts

    def _in_jira(self, run):
        tickets = [each for each in self.world.jira.tickets() if run["run_id"] in each.description]
        return Counter(
            {
                "tickets": len(tickets),
                "ticket comments": sum(len(ticket.comments) for ticket in tickets),
                "ticket links": sum(len(ticket.links) for ticket in tickets),
            }
        )

    def _in_chat(self, run):
        messages = [each for each in self.slack.messages() if run["run_id"] in str(each)]
        threads = {message["ts"] for message in messages}
        return Counter(
            {
                "Slack messages": len(messages),
                "Slack replies": sum(each["thread_ts"] in threads for each in self.slack.thread()),
                "Teams cards": sum(run["run_id"] in str(card) for card in self.teams.cards),
            }
        )

    def _add_table(self, name, files):
        self.urns[name] = self._ingest(name, BEFORE)
        self.repositories[name] = self.world.repository(files)

    def _ingest(self, name, columns):
        table = f"shop.raw.{self.table(name)}"
        return self.world.datahub.dataset(table, columns, owners=[self.world.owner])

    def _await(self, name, words):
        def waits(run):
            return run["state"] == "waiting" and words in " and ".join(run["waiting_for"])

        return self.world.until(waits, self.ids[name])

    def _approve(self, installation, name, words="approval"):
        judged = len(self._await(name, words)["verdicts"])
        installation.tidegate("approve", self.ids[name])
        run = self.world.until(lambda run: len(run["verdicts"]) > judged, self.ids[name])
        assert run["verdicts"][-1]["accepted"], run["verdicts"]

    def _merge(self, name):
        def open_pulls(run):
            return [each for each in run["pull_requests"] if each["state"] == "open"]

        self._await(name, "the merge of")
        [pull] = open_pulls(self.world.until(open_pulls, self.ids[name]))
        self.world.gitea.merge(pull["repository"], pull["number"])
