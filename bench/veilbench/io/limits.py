from veilbench.io.dataframe import check_shape as check_shape
