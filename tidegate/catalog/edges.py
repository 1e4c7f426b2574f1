from tidegate.catalog.lineage import DECLARED_IN as DECLARED_IN
from tidegate.catalog.lineage import FEEDS as FEEDS
from tidegate.catalog.lineage import READS as READS
from tidegate.catalog.lineage import Direction as Direction
from tidegate.catalog.lineage import declared as declared
from tidegate.catalog.lineage import is_lineage as is_lineage
