"""Finds out, without writing, whether the account can make and close our kind of ticket."""

from typing import Any

from tidegate.clients.jira.api import JiraApi
from tidegate.core.errors import Refused, SetupError, did_you_mean

_PERMISSIONS = {
    "CREATE_ISSUES": "Create issues",
    "EDIT_ISSUES": "Edit issues",
    "ADD_COMMENTS": "Add comments",
    "EDIT_OWN_COMMENTS": "Edit own comments",
    "LINK_ISSUES": "Link issues",
    "TRANSITION_ISSUES": "Transition issues",
}
_FIELDS_WE_SET = ("summary", "description", "labels")
_FIELDS_ALWAYS_SET = ("project", "issuetype", "reporter")


async def check_readiness(api: JiraApi) -> str:
    """Check the project, permissions, issue type and statuses, and say what works."""
    account = await api.account()
    try:
        issue_types = await api.get(f"/project/{api.project}/statuses")
    except Refused:
        raise SetupError(
            f"Jira has no project {api.project} that {account['displayName']} may see.",
            "Set `project` to the project's key, and let the account browse it.",
        ) from None
    await _check_permissions(api)
    issue_type = _named(api.settings.issue_type, issue_types, "issue_type", api.project)
    for key in ("done_status", "approve_status", "reject_status"):
        if status := getattr(api.settings, key):
            _named(status, issue_type["statuses"], key, api.project)
    await _check_fields(api, issue_type)
    return (
        f"{account['displayName']} may file tickets of type {issue_type['name']} in {api.project}"
    )


async def _check_permissions(api: JiraApi) -> None:
    asked = ",".join(_PERMISSIONS)
    held = (await api.get("/mypermissions", projectKey=api.project, permissions=asked))[
        "permissions"
    ]
    if lacking := [name for key, name in _PERMISSIONS.items() if not held[key]["havePermission"]]:
        raise SetupError(
            f"The Jira account lacks permissions in {api.project}: {', '.join(lacking)}.",
            "Grant them in the project's permission scheme.",
        )


async def _check_fields(api: JiraApi, issue_type: Any) -> None:
    path = f"/issue/createmeta/{api.project}/issuetypes/{issue_type['id']}"
    fields = {field["fieldId"]: field for field in await api.listing(path, "fields", "values")}
    screen = f"The create screen of {issue_type['name']} in {api.project}"
    if absent := [name for name in _FIELDS_WE_SET if name not in fields]:
        raise SetupError(
            f"{screen} lacks {', '.join(absent)}.",
            "Add that to the screen, or choose another `issue_type`.",
        )
    if demanded := [
        field["name"]
        for key, field in fields.items()
        if field["required"]
        and not field.get("hasDefaultValue")
        and key not in (*_FIELDS_WE_SET, *_FIELDS_ALWAYS_SET)
    ]:
        raise SetupError(
            f"{screen} requires {', '.join(demanded)}, which tidegate cannot fill in.",
            "Give that a default value, or choose another `issue_type`.",
        )


def _named(wanted: str, choices: list[Any], key: str, project: str) -> Any:
    by_name = {choice["name"]: choice for choice in choices}
    if wanted not in by_name:
        raise SetupError(
            f"The Jira project {project} has no {wanted!r}, which `{key}` names.",
            did_you_mean(wanted, by_name, f"It has {', '.join(by_name)}."),
        )
    return by_name[wanted]
