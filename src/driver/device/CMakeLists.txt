rewarp_library(device LINK rewarp_codegen rewarp_ptx)
# These view one scratch buffer as lanes of whichever width an instruction has.
set_source_files_properties(cpu/accesses.cpp cpu/collectives.cpp cpu/execute.cpp cpu/handover.cpp cpu/mma.cpp
                            PROPERTIES COMPILE_OPTIONS -fno-strict-aliasing)
