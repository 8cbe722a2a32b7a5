from veilbench.io.in_memory import TITLE as TITLE
from veilbench.io.in_memory import aligned as aligned
from veilbench.io.in_memory import columns_of as columns_of
from veilbench.io.in_memory import flat_columns as flat_columns
from veilbench.io.in_memory import framed as framed
from veilbench.io.in_memory import is_table as is_table
from veilbench.io.in_memory import unsure_match as unsure_match
