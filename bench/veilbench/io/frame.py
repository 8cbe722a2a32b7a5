from veilbench.io.dataframe import Column as Column
from veilbench.io.dataframe import Frame as Frame
from veilbench.io.dataframe import text_array as text_array
