# Entries here replace those of conf/base in the tests and the smoke run. Give a
# stand-in for any dataset that is not a file under the data root, such as a table:
#
# customers:
#   type: pandas.CSVDataset
#   filepath: ${globals:data_root}/01_raw/customers_sample.csv
