from veilbench.io.readers.delimited import NamedColumns as NamedColumns
from veilbench.io.readers.delimited import TextColumns as TextColumns
from veilbench.io.readers.delimited import likely_separator as likely_separator
from veilbench.io.readers.delimited import read_columns as read_columns
from veilbench.io.readers.delimited import records as records
