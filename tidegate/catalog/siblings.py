from tidegate.catalog.assets import as_dataset as as_dataset
from tidegate.catalog.assets import by_asset as by_asset
from tidegate.catalog.assets import dataset_name_parts as dataset_name_parts
from tidegate.catalog.assets import name_ends_in as name_ends_in
from tidegate.catalog.assets import owners_of as owners_of
from tidegate.catalog.assets import sibling_groups as sibling_groups
