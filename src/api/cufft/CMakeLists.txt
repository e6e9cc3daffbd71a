rewarp_api_library(
  cufft
  SONAMES libcufft.so.12 libcufft.so.11 libcufft.so.10 VERSIONED
  HEADERS cufftXt.h version11.h
  PREFIX cufft|__cufft
  CODE cufftResult
  LINK rewarp_api_maths)
