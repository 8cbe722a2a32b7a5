from veilbench.io.readers.text import files_in as files_in
from veilbench.io.readers.text import members as members
from veilbench.io.readers.text import plain_path as plain_path
from veilbench.io.readers.text import text_members as text_members
