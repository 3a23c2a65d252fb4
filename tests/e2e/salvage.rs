use rove_tests::*;
