from tidegate.code.files import FileView as FileView
from tidegate.code.files import Overlay as Overlay
