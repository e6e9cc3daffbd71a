rewarp_api_library(
  cusparse
  SONAMES libcusparse.so.12 libcusparse.so.11 VERSIONED
  HEADERS cusparse.h LANGUAGE c++
  DEFINES DISABLE_CUSPARSE_DEPRECATED
  PREFIX cusparse
  CODE cusparseStatus_t
  LINK rewarp_api_maths)
