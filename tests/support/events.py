"""Events of the change log, and incidents, as DataHub writes them."""

import json
import time

from tests.support.datahub import dataset_urn

URN = dataset_urn("shop.raw.orders")


def event(aspect_name, after, before=None, *, urn=URN, actor="ana", version=2, **fields):
    def aspect(value):
        text = json.dumps(value, ensure_ascii=False).encode().decode("latin-1")
        held = {"value": text, "contentType": "application/json"}
        return value and {"com.linkedin.pegasus2avro.mxe.GenericAspect": held}

    stamp = {"time": 1, "actor": f"urn:li:corpuser:{actor}"}
    built = {
        "entityUrn": {"string": urn},
        "changeType": "UPSERT",
        "aspectName": {"string": aspect_name},
        "aspect": aspect(after),
        "previousAspectValue": aspect(before),
        "systemMetadata": {
            "com.linkedin.pegasus2avro.mxe.SystemMetadata": {"version": {"string": str(version)}}
        },
        "created": {"com.linkedin.pegasus2avro.common.AuditStamp": stamp},
    }
    return json.dumps(built | fields)


def incident(*entities, priority=0, state="ACTIVE", by="ana", days_ago=0):
    stamp = {"time": int((time.time() - days_ago * 86400) * 1000), "actor": f"urn:li:corpuser:{by}"}
    return {
        "type": "FIELD",
        "entities": list(entities or [URN]),
        "priority": priority,
        "status": {"state": state, "lastUpdated": stamp},
        "created": stamp,
    }
