from tidegate.catalog.snapshot import FORMAT as FORMAT
from tidegate.catalog.snapshot import FORMAT_VERSION as FORMAT_VERSION
from tidegate.catalog.snapshot import MAX_BYTES as MAX_BYTES
from tidegate.catalog.snapshot import dump_snapshot as dump_snapshot
from tidegate.catalog.snapshot import load_snapshot as load_snapshot
from tidegate.catalog.snapshot import require_recorded as require_recorded
