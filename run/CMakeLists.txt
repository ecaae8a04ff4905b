postern_library(postern_run FOLDERS . workspace
                USES postern_evidence postern_git PkgConfig::seccomp postern_control)
