postern_library(postern_proxy_rig FOLDERS . USES postern_proxy)
