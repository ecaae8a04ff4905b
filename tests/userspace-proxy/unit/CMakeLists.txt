pkg_check_modules(brotlienc REQUIRED IMPORTED_TARGET libbrotlienc)
postern_suite(proxy_unit_tests LABEL unit USES postern_proxy_rig PkgConfig::brotlienc)
