netgraft_library(formats/tensorflow USES backend EXTERNAL protobuf::libprotobuf Snappy::snappy Crc32c::crc32c)
