rewarp_library(sim_launch SOURCES gpu.cpp launch.cpp LINK rewarp_support)
