"""Types of Avro and JSON Schema fields, as the SDK's own conversions write them."""

import json

import pytest
from datahub.ingestion.extractor.json_schema_util import JsonSchemaTranslator
from datahub.ingestion.extractor.schema_util import avro_schema_to_mce_fields
from datahub.utilities.hive_schema_to_avro import get_schema_fields_for_hive_column

from tidegate.catalog.assets import columns_of
from tidegate.catalog.fingerprints.computing import compare
from tidegate.catalog.fingerprints.model import CatalogFingerprint, Fact, FactItem
from tidegate.catalog.model import Column, SchemaVersion
from tidegate.drift.detection import find_drifts
from tidegate.drift.origin import with_versions

MILLIS = {"type": "long", "logicalType": "timestamp-millis"}
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
TYPES = [
    ("int", "int"),
    (MILLIS, "timestamp-millis"),
    (MONEY, "decimal(9,2)"),
    ({"type": "array", "items": "string"}, "array<string>"),
    ({"type": "map", "values": "int"}, "map<int>"),
    ({"type": "enum", "name": "Colour", "symbols": ["RED"]}, "enum"),
    ({"type": "record", "name": "Address", "fields": [{"name": "zip", "type": "int"}]}, "Address"),
    (["string", "int"], "union<int,string>"),
]


def avro(**types):
    fields = [{"name": name, "type": each} for name, each in types.items()]
    return avro_schema_to_mce_fields(json.dumps({"type": "record", "name": "T", "fields": fields}))


def read(fields, number=1):
    columns = columns_of({"fields": [each.to_obj() for each in fields]})
    return SchemaVersion(version=number, columns=columns)


def changes(before, after):
    drifts = find_drifts([read(before), read(after, 2)])
    return [(each.kind, each.argument) for drift in drifts for each in drift.changes]


def optional(avro_type):
    return ["null", *avro_type] if isinstance(avro_type, list) else ["null", avro_type]


@pytest.mark.parametrize(("avro_type", "expected"), TYPES)
def test_a_type_depends_on_neither_the_name_nor_nullability(avro_type, expected):
    for each in (avro_type, optional(avro_type)):
        assert read(avro(amount=each)).columns[0].type == expected


def test_a_retype_is_found_and_a_rename_invents_none():
    before = avro(id="long", amount="int")
    assert changes(before, avro(id="long", amount="string")) == [("retype", "amount:string")]
    assert changes(before, avro(id="long", amount_eur="int")) == [("rename", "amount:amount_eur")]


def test_json_schema_nullability_is_no_retype():
    def fields(json_type):
        schema = {"type": "object", "properties": {"day": {"type": json_type, "format": "date"}}}
        return list(JsonSchemaTranslator.get_fields_from_schema(schema))

    assert changes(fields("string"), fields(["string", "null"])) == []


def test_a_repeated_protobuf_field_is_an_array():
    path = "[version=2.0].[type=shop_Order].[type=array].[type=int].sizes"
    [column] = columns_of({"fields": [{"fieldPath": path, "nativeDataType": "int32"}]})
    assert column.type == "array<int32>"


@pytest.mark.parametrize("native", ["timestamp", "array<bigint>", "struct<timestamp:timestamp>"])
def test_a_warehouses_native_types_stay(native):
    fields = get_schema_fields_for_hive_column("timestamp", native)
    assert [e.type for e in read(fields).columns] == [each.nativeDataType for each in fields]


@pytest.mark.parametrize("avro_type", [form for e, _ in TYPES for form in (e, optional(e))])
def test_native_types_that_a_run_has_stored_show_no_change(avro_type):
    fields = avro(amount=avro_type)
    now = read(fields, 2)
    old = now.replace(
        columns=(Column(name="amount", type=fields[0].nativeDataType), *now.columns[1:])
    )
    assert with_versions([old.replace(version=1), old], [now]) == (now.replace(version=1), now)

    def facts(schema, **more):
        column = FactItem(key="amount", state=schema.columns[0].type)
        fact = Fact(fingerprint=column.state, count=1, items=(column,), **more)
        return CatalogFingerprint(dataset="topic", by_name={"schema": fact})

    assert compare(facts(old), facts(now, has_full_types=True))[0].outcome == "same"
