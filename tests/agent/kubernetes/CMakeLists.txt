postern_suite(kubernetes_tests LABEL unit USES postern_kubernetes)
