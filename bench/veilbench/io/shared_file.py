from veilbench.io.recipient_view import SharedFile as SharedFile
from veilbench.io.recipient_view import as_audited as as_audited
from veilbench.io.recipient_view import encode_as_written as encode_as_written
from veilbench.io.recipient_view import side_columns as side_columns
