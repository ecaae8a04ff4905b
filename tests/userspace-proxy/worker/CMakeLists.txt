postern_suite(proxy_tests LABEL proxy USES postern_proxy_rig)
