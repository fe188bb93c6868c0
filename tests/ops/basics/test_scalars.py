from tests.support.table import Case, table_test

CASES = [Case("scalar_tensor", 3).using(dtypes=("float32",), variants=())]

test_against_pytorch = table_test(CASES)
