rewarp_api_library(
  cusolver
  SONAMES libcusolver.so.12 libcusolver.so.11 VERSIONED
  HEADERS cusolverDn.h cusolverSp.h cusolverRf.h cusolverSp_LOWLEVEL_PREVIEW.h
  PREFIX cusolver
  CODE cusolverStatus_t
  LINK rewarp_api_maths)
