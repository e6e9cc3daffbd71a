rewarp_api_library(
  cudnn
  SONAMES libcudnn.so.9 libcudnn.so.8 VERSIONED
  HEADERS cudnn.h version8.h
  PREFIX cudnn
  CODE cudnnStatus_t
  LINK rewarp_api_maths)
