rewarp_library(device LINK rewarp_codegen)
