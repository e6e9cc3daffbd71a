# Linked statically, so that an injected library neither needs nor disturbs the application's own copies.
find_library(ZSTD_ARCHIVE libzstd.a REQUIRED)
find_library(LZ4_ARCHIVE liblz4.a REQUIRED)

rewarp_library(image LINK rewarp_support ${ZSTD_ARCHIVE} ${LZ4_ARCHIVE})
