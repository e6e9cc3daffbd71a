rewarp_library(ir LINK rewarp_support)
# evaluate.cpp switches the rounding mode around its arithmetic.
set_source_files_properties(evaluate.cpp PROPERTIES COMPILE_OPTIONS -frounding-math)
