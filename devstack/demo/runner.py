"""Sets up the shop and the stack, plays one story, and cleans up."""

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from devstack.demo import change, drift, finops, incident
from devstack.demo.harness import CommandLine, Demo, Json, Narrator, Story, expect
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
    """Play a story. With `keep`, stop at the approval and leave the stack running."""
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
                demo = Demo(stack, Shop(folder / "shop"), narrator, background, command_line)
                before = _set_up(demo, story)
                run = story.until_approval(demo)
                if keep:
                    with demo.step("Start the review page"):
                        stack.up(service=True)
                else:
                    run = story.after_approval(demo, run, before)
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
    """Build and ingest what is merged, for somebody who took over a kept demo."""
    stack = Stack(stack_folder)
    shop = Shop(stack.folder.with_name("shop"))
    if not (stack.folder.parent.name.startswith(_PREFIX) and shop.warehouse_file.is_file()):
        raise BadInput(
            f"{stack_folder} is not the stack of a demo.", "Give the folder that --keep printed."
        )
    with stack.in_use(), ThreadPoolExecutor() as background:
        demo = Demo(stack, shop, narrator, background, command_line)
        with narrator.step("Deploy what is merged, and describe it to DataHub"):
            demo.build()
            narrator.tell("$ dbt docs generate && datahub ingest", "cyan")
            demo.ingest(demo.describe_shop())


def _set_up(demo: Demo, story: Story) -> dict[str, Rows]:
    """Start the stack and build the shop, and return the shop's results while all is well."""
    if not story.needs_shop:
        with demo.step("Start the local stack"):
            demo.tell("Temporal is real. DataHub is a stand-in.")
            demo.shop.folder.mkdir()
            demo.start_stack(story)
        return {}
    with demo.step("Build a small shop with dbt, and start the local stack"):
        demo.tell("Temporal, Gitea, dbt and DuckDB are real. DataHub and Jira are stand-ins.")
        demo.shop.create()
        started = demo.background.submit(demo.start_stack, story)
        demo.tell("$ dbt build", "cyan")
        build = demo.shop.build()
        expect(not build.failed, f"the shop does not build. {build.complaint}")
        demo.tell(f"{len(build.passed)} models and tests passed.", "green")
        before = demo.shop.results()
    with demo.step("Describe the shop to DataHub"):
        demo.tell("$ dbt docs generate && datahub ingest", "cyan")
        metadata = demo.describe_shop()
        started.result()
        demo.ingest(metadata)
        demo.tell(f"{len(metadata.tables)} tables, with their columns, lineage and owners.")
    return before
