postern_suite(cli_tests LABEL unit USES postern_manifest)
