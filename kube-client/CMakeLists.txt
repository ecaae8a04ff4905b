postern_library(postern_kube_client FOLDERS . USES postern_async postern_url OpenSSL::SSL)
