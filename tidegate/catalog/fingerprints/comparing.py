from tidegate.catalog.fingerprints.building import compare as compare
from tidegate.catalog.fingerprints.building import describe_differences as describe_differences
