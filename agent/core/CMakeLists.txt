postern_library(postern_core FOLDERS audit credentials datapath/socket leases lifecycle survey workers
                USES postern_async postern_host postern_policy_loader postern_bpf)
