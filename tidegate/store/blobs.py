from tidegate.store.journal import Blobs as Blobs
from tidegate.store.journal import V as V
