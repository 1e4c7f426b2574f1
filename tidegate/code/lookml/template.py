from tidegate.code.lookml.syntax import MAX_RENDERINGS as MAX_RENDERINGS
from tidegate.code.lookml.syntax import TABLE as TABLE
from tidegate.code.lookml.syntax import UNKNOWN as UNKNOWN
from tidegate.code.lookml.syntax import Substitute as Substitute
from tidegate.code.lookml.syntax import render as render
