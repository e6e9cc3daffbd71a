rewarp_library(codegen LINK rewarp_ir)
