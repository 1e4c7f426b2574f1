from tidegate.checking.folder import check_folder

PROJECT = {
    "dbt_project.yml": "name: shop\nprofile: shop\n",
    "profiles.yml": "shop:\n  target: ci\n  outputs:\n    ci: {type: duckdb}\n",
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            (root / name).unlink()
        else:
            (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def check(root, base, edits, dialect=None):
    write(root, base)
    write(root, edits)
    before = {root / name: base[name].encode() if name in base else None for name in edits}
    return check_folder(root, before, dialect)


def verdicts(report):
    """Each consumer's verdict and lines, by its file's name."""
    return {
        each.path.rpartition("/")[2].partition(".")[0]: (
            each.verdict,
            *sorted({finding.line for finding in each.findings}),
        )
        for each in report.consumers
    }


def changes(report):
    return {each.table: list(each.descriptions) for each in report.tables}
