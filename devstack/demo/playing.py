"""Sets the stage, plays one story on it, and clears up."""

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from devstack.demo import change, drift, finops, incident, scenes
from devstack.demo.stage import CommandLine, Json, Narrator, Stage, Story, expect
from devstack.demo.warehouse import Rows, Shop
from devstack.stack import Stack
from devstack.tools import ending_signals_as_interrupts
from tidegate.core.errors import BadInput, did_you_mean

STORIES = {
    "drift": drift.STORY,
    "change": change.STORY,
    "finops": finops.STORY,
    "incident": incident.STORY,
}
_PREFIX = "tidegate-demo-"


def play(
    name: str, narrator: Narrator, command_line: CommandLine, *, keep: bool
) -> tuple[Json, Stack]:
    """With `keep`, it stops at the approval and leaves the stack running."""
    if name not in STORIES:
        choices = f"Choose from: {', '.join(STORIES)}."
        raise BadInput(f"There is no demo {name!r}.", did_you_mean(name, STORIES, choices))
    story = STORIES[name]
    with ending_signals_as_interrupts():
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
        stack = Stack(folder / "stack", lambda text: narrator.tell(text, "dim"))
        kept, failed = False, False
        try:
            # Leaving the pool waits for its work, so nothing starts after the stack is stopped.
            with ThreadPoolExecutor() as background, ExitStack() as leaving:
                leaving.callback(stack.abandon)
                stage = Stage(stack, Shop(folder / "shop"), narrator, background, command_line)
                before = _set(stage, story)
                run = story.until_approval(stage)
                if not keep:
                    run = story.after_approval(stage, run, before)
            kept = keep
        except Exception:
            failed = True
            raise
        finally:
            if not kept:
                stack.down()
                if failed:
                    narrator.tell(f"The stack is stopped. Its files and logs are in {folder}.")
                else:
                    shutil.rmtree(folder, ignore_errors=True)
    return run, stack


def deploy(stack_folder: Path, narrator: Narrator, command_line: CommandLine) -> None:
    """Plays the deployment for somebody who took over a kept demo."""
    stack = Stack(stack_folder)
    shop = Shop(stack.folder.with_name("shop"))
    if not (stack.folder.parent.name.startswith(_PREFIX) and shop.warehouse_file.is_file()):
        raise BadInput(
            f"{stack_folder} is not the stack of a demo.", "Give the folder that --keep printed."
        )
    with stack.in_use(), ThreadPoolExecutor() as background:
        stage = Stage(stack, shop, narrator, background, command_line)
        with narrator.step("Deploy what is merged, and describe it to DataHub"):
            scenes.build(stage)
            narrator.tell("$ dbt docs generate && datahub ingest", "cyan")
            stage.ingest(stage.describe_shop())


def _set(stage: Stage, story: Story) -> dict[str, Rows]:
    """Returns the shop's results while all is well."""
    tell = stage.narrator.tell
    if not story.needs_shop:
        with stage.narrator.step("Start the local stack"):
            tell("Temporal is real. DataHub is a stand-in.")
            stage.shop.folder.mkdir()
            stage.start_stack(story)
        return {}
    with stage.narrator.step("Build a small shop with dbt, and start the local stack"):
        tell("Temporal, Gitea, dbt and DuckDB are real. DataHub and Jira are stand-ins.")
        stage.shop.create()
        started = stage.background.submit(stage.start_stack, story)
        tell("$ dbt build", "cyan")
        build = stage.shop.build()
        expect(not build.failed, f"the shop does not build. {build.complaint}")
        tell(f"{len(build.passed)} models and tests passed.", "green")
        before = stage.shop.results()
    with stage.narrator.step("Describe the shop to DataHub"):
        tell("$ dbt docs generate && datahub ingest", "cyan")
        metadata = stage.describe_shop()
        started.result()
        stage.ingest(metadata)
        tell(f"{len(metadata.tables)} tables, with their columns, lineage and owners.")
    return before
