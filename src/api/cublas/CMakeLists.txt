rewarp_api_library(
  cublas
  SONAMES libcublas.so.13 libcublas.so.12 libcublas.so.11 VERSIONED
  HEADERS cublas_api.h cublasXt.h LANGUAGE c++
  DEFINES CUBLASAPI=
  PREFIX cublas
  CODE cublasStatus_t
  LINK rewarp_api_maths)
