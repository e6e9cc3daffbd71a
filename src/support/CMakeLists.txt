find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

rewarp_library(support LINK Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(rewarp_support SYSTEM PUBLIC ${FMT_INCLUDE_DIR} PRIVATE ${XXHASH_INCLUDE_DIR})
