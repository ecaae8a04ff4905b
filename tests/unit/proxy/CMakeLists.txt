postern_suite(proxy_unit_tests LABEL unit USES postern_proxy_rig)
