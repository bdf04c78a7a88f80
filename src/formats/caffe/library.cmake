netgraft_library(formats/caffe USES backend EXTERNAL protobuf::libprotobuf)
