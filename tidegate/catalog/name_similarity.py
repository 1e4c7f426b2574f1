from tidegate.catalog.schemas import alike as alike
from tidegate.catalog.schemas import share_a_word as share_a_word
