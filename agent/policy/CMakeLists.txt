postern_library(postern_policy_loader FOLDERS . USES postern_common PkgConfig::re2 PkgConfig::yaml)
