postern_suite(evidence_unit_tests LABEL unit USES postern_run)
