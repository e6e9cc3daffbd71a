if(WIN32)
  add_subdirectory(windows)
  return()
endif()

add_library(rewarp_audit MODULE audit.c compilers.c entries.c static_tls.c)
add_library(rewarp_nodes MODULE nodes.c cupti.c)
foreach(name audit nodes)
  rewarp_source_target(rewarp_${name})
  set_target_properties(rewarp_${name} PROPERTIES OUTPUT_NAME rewarp-${name})
  # They enter every program, with or without a sanitizer's runtime.
  target_compile_options(rewarp_${name} PRIVATE -fno-sanitize=all)
  target_link_options(rewarp_${name} PRIVATE -fno-sanitize=all LINKER:--no-undefined)
endforeach()
