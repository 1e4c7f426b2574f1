from tidegate.code.embedded.masking import holds_query as holds_query
from tidegate.code.embedded.masking import is_fragment as is_fragment
from tidegate.code.embedded.masking import is_statement as is_statement
