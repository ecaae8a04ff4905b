postern_library(postern_common FOLDERS . minting policy worker USES Boost::json OpenSSL::Crypto fmt::fmt Threads::Threads)
