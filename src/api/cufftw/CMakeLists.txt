rewarp_api_library(
  cufftw
  SONAMES libcufftw.so.12 libcufftw.so.11 libcufftw.so.10 VERSIONED
  HEADERS cufftw.h
  PREFIX fftwf|fftw
  CODE int
  LINK rewarp_api_maths)
