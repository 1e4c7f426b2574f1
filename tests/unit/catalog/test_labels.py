from types import SimpleNamespace

from tidegate.catalog import labels


def test_a_look_up_in_a_wide_table_reads_only_that_columns_fields(monkeypatch):
    paths = ["Address", "Address.zip", "Address.zip.plus", *(f"c{n}" for n in range(500))]
    schema = {"fields": [{"fieldPath": path, "nativeDataType": "text"} for path in paths]}
    fields = labels.SchemaFields("urn", {"schemaMetadata": SimpleNamespace(value=schema)})
    read = set()
    monkeypatch.setattr(labels, "column_name", lambda path: read.add(path) or path)

    assert (fields.path_of("address"), fields.path_of("addr")) == ("Address", None)
    assert fields.inside("address") == [".zip", ".zip.plus"]
    assert fields.inside("address.zip") == [".plus"]
    assert read == set(paths[:3])
