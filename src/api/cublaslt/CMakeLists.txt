rewarp_api_library(
  cublaslt
  SONAMES libcublasLt.so.13 libcublasLt.so.12 libcublasLt.so.11 VERSIONED
  HEADERS cublasLt.h
  PREFIX cublasLt
  CODE cublasStatus_t
  LINK rewarp_api_maths)
