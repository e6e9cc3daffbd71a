rewarp_library(monitor LINK rewarp_runtime)
