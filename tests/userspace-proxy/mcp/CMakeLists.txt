postern_suite(mcp_guard_tests LABEL proxy USES postern_proxy_rig)
